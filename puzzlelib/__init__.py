"""Train neural networks on any OpenCL device. Importing the package opens no device."""

from . import costs, data, errors, functional, kernels, models, modules, optim, vision
from .autograd import Context, Function, autocast, backward, checkpoint, grad
from .checks import first_use as _first_use  # noqa: F401, as it fills driver.OPENING_CHECKS
from .compiler import compile
from .errors import PuzzleError
from .kernels.pointwise.random import manual_seed
from .kernels.pointwise.ranges import arange, one_hot
from .kernels.pointwise.sampling import rand, randint, randn, randperm
from .modules.gradcheck import gradcheck
from .modules.summary import summary
from .onnx import from_onnx, to_onnx
from .opencl import (
    Driver,
    Tensor,
    default_driver,
    empty,
    enable_grad,
    from_pyopencl,
    full,
    no_grad,
    ones,
    profile,
    synchronize,
    to_device,
    zeros,
)
from .opencl.dtypes import bfloat16
from .ops.cumulative import cumprod, cumsum
from .ops.einsum.contraction import einsum
from .ops.movement.arranging import broadcast_to, expand_dims, flip, repeat, roll, squeeze, tril, triu
from .ops.movement.gathering import gather
from .ops.movement.joining import cat, split, stack, tile
from .ops.movement.scattering import gather_nd, scatter, scatter_nd
from .ops.movement.sorting import argsort, nonzero, searchsorted, sort, topk, unique
from .ops.pointwise.arithmetic import clip
from .ops.pointwise.elementary import isnan, reciprocal, square
from .ops.public import abs as abs
from .ops.public import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    cos,
    cosh,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    isfinite,
    isinf,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
    where,
)
from .ops.public import round as round
from .ops.sampling import multinomial
from .ops.statistics import logsumexp, norm, prod, std, var
from .storage import load, save
from .training import Trainer
from .tuner import tune

__version__ = "0.1.0"

# Public too, but `from puzzlelib import *` must leave Python's own alone.
_ALSO_BUILT_IN = "abs", "round"
__all__ = [
    "Context",
    "Driver",
    "Function",
    "PuzzleError",
    "Tensor",
    "Trainer",
    "acos",
    "acosh",
    "arange",
    "argsort",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "autocast",
    "backward",
    "bfloat16",
    "broadcast_to",
    "cat",
    "ceil",
    "checkpoint",
    "clip",
    "compile",
    "cos",
    "cosh",
    "costs",
    "cumprod",
    "cumsum",
    "data",
    "default_driver",
    "einsum",
    "empty",
    "enable_grad",
    "erf",
    "errors",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "flip",
    "floor",
    "from_onnx",
    "from_pyopencl",
    "full",
    "functional",
    "gather",
    "gather_nd",
    "grad",
    "gradcheck",
    "isfinite",
    "isinf",
    "isnan",
    "kernels",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "logsumexp",
    "manual_seed",
    "maximum",
    "minimum",
    "models",
    "modules",
    "multinomial",
    "no_grad",
    "nonzero",
    "norm",
    "one_hot",
    "ones",
    "optim",
    "prod",
    "profile",
    "rand",
    "randint",
    "randn",
    "randperm",
    "reciprocal",
    "repeat",
    "roll",
    "rsqrt",
    "save",
    "scatter",
    "scatter_nd",
    "searchsorted",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "summary",
    "synchronize",
    "tan",
    "tanh",
    "tile",
    "to_device",
    "to_onnx",
    "topk",
    "tril",
    "triu",
    "trunc",
    "tune",
    "unique",
    "var",
    "vision",
    "where",
    "zeros",
]
