"""Train neural networks on any OpenCL device. Importing the package opens no device."""

from . import costs, data, errors, functional, kernels, models, modules, optim
from .autograd import Context, Function, autocast, backward
from .checks import first_use as _first_use  # noqa: F401, as it fills driver.OPENING_CHECKS
from .compiler import compile
from .errors import PuzzleError
from .kernels.pointwise.random import manual_seed
from .kernels.pointwise.ranges import arange, one_hot
from .modules.gradcheck import gradcheck
from .modules.summary import summary
from .onnx import from_onnx, to_onnx
from .opencl import (
    Driver,
    Tensor,
    default_driver,
    empty,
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
from .ops.movement.gathering import gather
from .ops.movement.joining import cat, split, stack, tile
from .ops.movement.scattering import gather_nd, scatter_nd
from .ops.pointwise.arithmetic import clip
from .ops.public import cos, exp, isfinite, log, maximum, minimum, rsqrt, sigmoid, sin, sqrt, tanh, where
from .storage import load, save
from .training import Trainer
from .tuner import tune

__version__ = "0.1.0"

__all__ = [
    "Context",
    "Driver",
    "Function",
    "PuzzleError",
    "Tensor",
    "Trainer",
    "arange",
    "autocast",
    "backward",
    "bfloat16",
    "cat",
    "clip",
    "compile",
    "cos",
    "costs",
    "data",
    "default_driver",
    "empty",
    "errors",
    "exp",
    "from_onnx",
    "from_pyopencl",
    "full",
    "functional",
    "gather",
    "gather_nd",
    "gradcheck",
    "isfinite",
    "kernels",
    "load",
    "log",
    "manual_seed",
    "maximum",
    "minimum",
    "models",
    "modules",
    "no_grad",
    "one_hot",
    "ones",
    "optim",
    "profile",
    "rsqrt",
    "save",
    "scatter_nd",
    "sigmoid",
    "sin",
    "split",
    "sqrt",
    "stack",
    "summary",
    "synchronize",
    "tanh",
    "tile",
    "to_device",
    "to_onnx",
    "tune",
    "where",
    "zeros",
]
