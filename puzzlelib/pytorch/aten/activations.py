"""Activations and their gradients."""

from typing import Any

import torch

from ...errors import DTypeError
from ...ops.pointwise.record import Pointwise
from ...ops.record import records
from ..elementwise import apply, pointwise
from ..fallback import KERNELS
from ..formulas import ELEMENTWISE, Formula, Term, call, where
from ..registry import on_their_tensors, operator
from ..schemas import is_composite
from . import pointwise as _  # noqa: F401, as its operators come before the records'

_ACTIVATIONS = "pointwise/activations.cl"


def _of_floats(function: Any) -> Formula:
    return Formula(function, "only float")


def _elu_backward(
    dy: Term, x: Term, alpha: Any = 1, scale: Any = 1, rate: Any = 1, is_result: Any = 0
) -> Term:
    slope = where(is_result, x + alpha * scale, alpha * scale * call("exp", x * rate)) * rate
    return dy * where(x <= 0, slope, scale)


_GELU = {"none": _of_floats(lambda x: call("gelu", x)), "tanh": _of_floats(lambda x: call("tanh_gelu", x))}
_GELU_BACKWARD = {
    "none": _of_floats(lambda dy, x: call("gelu_backward", dy, x)),
    "tanh": _of_floats(lambda dy, x: call("tanh_gelu_backward", dy, x)),
}
_ELU_BACKWARD = _of_floats(_elu_backward)
_RELU_BACKWARD = Formula(lambda dy, y: call("relu_backward", dy, y, file=ELEMENTWISE))
_THRESHOLD_BACKWARD = Formula(lambda dy, x, limit=0: where(x <= limit, 0, dy))
_LEAKY_BACKWARD = _of_floats(lambda dy, x, slope=0: call("leaky_relu_backward", dy, x, slope))


def _gelu(formulas: dict[str, Formula], *operands: Any, approximate: str = "none") -> Any:
    if approximate not in formulas:
        raise RuntimeError("approximate argument must be either none or tanh.")
    return formulas[approximate](*operands)


_CLIPPED = Formula(lambda x, low=-1, high=1: where(x < low, low, where(x > high, high, x)))
_SHRUNK = _of_floats(lambda x, limit=0: where(abs(x) <= limit, 0, x - call("copysign", limit, x)))
_LOG_SIGMOID = _of_floats(lambda x: -call("log_one_plus_exp", -x))
_LOG_SIGMOID_BACKWARD = _of_floats(lambda dy, x: dy * call("sigmoid", -x))
_SLOPE_BACKWARD = _of_floats(lambda dy, x: where(x > 0, 0, dy * x))
_GATED = _of_floats(lambda x, gate: x * call("sigmoid", gate))
_GATE_BACKWARD = _of_floats(lambda dy, x, gate: call("sigmoid_backward", dy * x, call("sigmoid", gate)))


def _hardtanh(x: Any, low: Any = -1, high: Any = 1) -> Any:
    if not x.is_floating_point():
        low, high = int(low), int(high)
        if x.dtype == torch.bool or (min(low, high) < 0 and not x.is_signed()):
            raise DTypeError(f"{x.dtype} cannot hold the limits")
    return _CLIPPED(x, low, high)


def _softshrink(x: Any, limit: float = 0.5) -> Any:
    if x.is_floating_point() and not 0 <= limit <= torch.finfo(x.dtype).max:
        raise RuntimeError(f"softshrink takes a lambda from 0 to the largest {x.dtype}, got {limit}")
    return _SHRUNK(x, limit)


@on_their_tensors("log_sigmoid_forward")
def log_sigmoid(x: torch.Tensor) -> Any:
    return apply(*_LOG_SIGMOID(x)), x.new_empty(0)


@on_their_tensors("_prelu_kernel_backward")
def prelu_backward(dy: torch.Tensor, x: torch.Tensor, slope: torch.Tensor) -> Any:
    return apply(*_LEAKY_BACKWARD(dy, x, slope)), apply(*_SLOPE_BACKWARD(dy, x))


def _halves(x: torch.Tensor, dim: int) -> Any:
    if not x.ndim or x.shape[dim] % 2:
        raise RuntimeError(f"glu halves an axis of even size, got axis {dim} of shape {list(x.shape)}")
    return x.tensor_split(2, dim)


pointwise("glu")(lambda x, dim=-1: _GATED(*_halves(x, dim)))


@on_their_tensors("glu_backward")
def glu_backward(dy: torch.Tensor, x: torch.Tensor, dim: int) -> torch.Tensor:
    (values, gates), dx = _halves(x, dim), x.new_empty(x.shape)
    dvalues, dgates = _halves(dx, dim)
    apply(*_GATED(dy, gates), dvalues)
    apply(*_GATE_BACKWARD(dy, values, gates), dgates)
    return dx


_TABLE: dict[str, Any] = {
    "relu": Formula(lambda x: call("relu", x, file=ELEMENTWISE), "only number"),
    "threshold": Formula(lambda x, limit=0, value=0: where(x <= limit, value, x)),
    "threshold_backward": lambda dy, x, limit: (
        _THRESHOLD_BACKWARD(dy, x, limit) if limit else _RELU_BACKWARD(dy, x)
    ),
    "gelu": lambda x, **how: _gelu(_GELU, x, **how),
    "gelu_backward": lambda dy, x, **how: _gelu(_GELU_BACKWARD, dy, x, **how),
    "silu": _of_floats(lambda x: call("silu", x)),
    "silu_backward.default": _of_floats(lambda dy, x: call("silu_backward", dy, x)),
    "sigmoid_backward": _of_floats(lambda dy, y: call("sigmoid_backward", dy, y)),
    "tanh_backward": _of_floats(lambda dy, y: call("tanh_backward", dy, y)),
    "leaky_relu": _of_floats(lambda x, slope=0.01: call("leaky_relu", x, slope)),
    "leaky_relu_backward": lambda dy, x, slope, is_result: _LEAKY_BACKWARD(dy, x, slope),
    "hardtanh": _hardtanh,
    "hardtanh_backward": _of_floats(lambda dy, x, low=0, high=0: call("hardtanh_backward", dy, x, low, high)),
    "elu": _of_floats(
        lambda x, alpha=1, scale=1, rate=1: scale * where(x > 0, x, alpha * call("expm1", x * rate))
    ),
    "elu_backward": lambda dy, *settings: _ELU_BACKWARD(dy, settings[-1], *settings[:-1]),
    "softplus": _of_floats(lambda x, beta=1, limit=20: call("softplus", x, beta, limit)),
    "softplus_backward": _of_floats(
        lambda dy, x, beta=1, limit=20: call("softplus_backward", dy, x, beta, limit)
    ),
    "hardsigmoid": _of_floats(lambda x: call("hardsigmoid", x, 1 / 6, 0.5, file=_ACTIVATIONS)),
    "hardsigmoid_backward": _of_floats(lambda dy, x: where((x > -3) & (x < 3), dy / 6, 0)),
    "hardswish_backward": _of_floats(lambda dy, x: call("hardswish_backward", dy, x, file=_ACTIVATIONS)),
    "hardswish": _of_floats(lambda x: call("hardswish", x, file=_ACTIVATIONS)),
    "mish_backward.default": _of_floats(lambda dy, x: call("mish_backward", dy, x, file=_ACTIVATIONS)),
    "hardshrink": _of_floats(lambda x, limit=0.5: where(abs(x) <= limit, 0, x)),
    "hardshrink_backward softshrink_backward": _of_floats(
        lambda dy, x, limit=0: where(abs(x) <= limit, 0, dy)
    ),
    "softshrink": _softshrink,
    "log_sigmoid_backward": lambda dy, x, buffer: _LOG_SIGMOID_BACKWARD(dy, x),
    "_prelu_kernel": _of_floats(lambda x, slope: call("leaky_relu", x, slope)),
}
for _names, _formula in _TABLE.items():
    pointwise(*_names.split())(_formula)

# A function of one Tensor that has the name of an operator needs no entry.
for _record in records():
    _op = getattr(getattr(torch.ops.aten, _record.name, None), "default", None)
    if _op and isinstance(_record, Pointwise) and _record.dtype_rule == "float":
        _is_unary = len(_record.parameters) == len(_op._schema.arguments) == 1
        if _is_unary and _op not in KERNELS and not is_composite(_op):
            operator(_record.name)(_record)
