"""Variances, norms, products and log-sum-exp."""

import math
from numbers import Real
from typing import Any

from ..autograd.precision import at_least_float32, widened
from ..errors import ArgumentError, DTypeError
from ..kernels.reducing import statistics as launchers
from ..kernels.reducing.reductions import reduced_shape
from ..opencl import FLOAT32, Tensor, is_float
from ..opencl.shapes import Axes, resolve_axes
from .operands import as_tensor
from .pointwise.arithmetic import where
from .record import Op, composite
from .reducing import ReductionOp


def _spread(name: str, root: bool, derivative: Any, recorded: Any) -> Op:
    def launcher(x: Tensor, axis: Axes, keepdims: bool, ddof: float) -> Any:
        return launchers.spread(x, axis, keepdims, ddof, root)

    op = Op(name, launcher, {"x": derivative}, extras=["mean"], create_graph=recorded, in_json=False)

    @op.entry
    def _(x: Tensor, axis: Axes, keepdims: bool, ddof: float) -> Any:
        if isinstance(axis, bool):  # PyTorch's `unbiased`
            raise DTypeError(f"{name} takes an axis, got {axis}: use ddof=0 or ddof=1")
        return op.apply(as_tensor("x", x), axis, keepdims, _number("ddof", ddof))

    return op


def _lined_up(reduced: Tensor, x: Tensor, axis: Axes) -> Tensor:
    return at_least_float32(reduced).reshape(reduced_shape(x.shape, resolve_axes(axis, x.shape), True))


def _over(a: Tensor, b: Tensor) -> Tensor:
    """a / b, and 0 where b is."""
    return a * (b != 0) / (b + (b == 0))


def _recorded_variance_backward(dy: Tensor, x: Tensor, axis: Axes, ddof: float) -> Tensor:
    x, count = at_least_float32(x), math.prod(x.shape[each] for each in resolve_axes(axis, x.shape))
    return (x - x.mean(axis, keepdims=True)) * (2 * _lined_up(dy, x, axis) / max(count - ddof, 0))


def _recorded_deviation_backward(dy: Tensor, x: Tensor, axis: Axes, ddof: float, y: Tensor) -> Tensor:
    return _recorded_variance_backward(_over(dy, 2 * at_least_float32(y)), x, axis, ddof)


def _recorded_norm_backward(dy: Tensor, x: Tensor, y: Tensor, axis: Axes, p: float) -> Tensor:
    shares = _over(x, _lined_up(y, x, axis))
    slopes = shares if p == 2 else shares.sign() * (abs(shares) + (shares == 0)) ** (p - 1)
    return _lined_up(dy, x, axis) * slopes


def _recorded_log_sum_exp_backward(dy: Tensor, x: Tensor, peak: Tensor) -> Tensor:
    axes = tuple(axis for axis, size in enumerate(peak.shape) if size == 1)
    is_infinite = x.isinf()  # they count as constants
    gaps = where(is_infinite, 0, x) - peak
    powers = where(is_infinite, where(x > 0, 0, -math.inf), gaps).exp()
    return dy.reshape(peak.shape) * _over(powers, powers.sum(axes, keepdims=True))


variance = _spread(
    "var",
    False,
    lambda dy, x, mean, axis, ddof: launchers.spread_backward(dy, x, mean, axis, ddof),
    _recorded_variance_backward,
)
deviation = _spread(
    "std",
    True,
    lambda dy, x, mean, axis, ddof, y: launchers.spread_backward(dy, x, mean, axis, ddof, y),
    _recorded_deviation_backward,
)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise DTypeError(f"{name} must be a number, got {value!r}")
    if math.isnan(value):
        raise ArgumentError(f"{name} must not be NaN")
    return float(value)


def var(x: Tensor, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The sum of squared deviations from the mean, divided by their count less `ddof`.

    The default is NumPy's; PyTorch's is `ddof=1`. Integers give float32.
    """
    return variance(x, axis, keepdims, ddof)


def std(x: Tensor, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The square root of `var`. Where it is 0, so is its gradient."""
    return deviation(x, axis, keepdims, ddof)


p_norm = Op(
    "p_norm",
    launchers.norm,
    {"x": launchers.norm_backward},
    widens=True,
    in_half="wide",
    create_graph=_recorded_norm_backward,
    in_json=False,
)


@composite(method=True, in_json=False)
def norm(x: Tensor, ord: float = 2, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """sum(|x|^ord)^(1 / ord) over `axis`, as numpy.linalg.vector_norm: a matrix counts as one vector.

    An `ord` of ±inf gives the largest or the least |x|, and 0 counts the elements that are not 0. Where the
    norm is 0, so is its gradient. Integers give float32.
    """
    x, p = as_tensor("x", x), _number("ord", ord)
    if p and math.isfinite(p):
        return p_norm(x, axis, keepdims, p)
    sizes = abs(widened(x) if is_float(x.dtype) else x.astype(FLOAT32))
    if not p:
        return where(sizes == 0, sizes, 1).sum(axis, keepdims)
    return (sizes.max if p > 0 else sizes.min)(axis, keepdims)


product = ReductionOp(
    "prod",
    launchers.product,
    launchers.product_backward,
    extras=["rest", "least"],
    dtype_rule="promoted",
    widens=True,
    in_half="wide",
    onnx="ReduceProd",
    method=True,
)
log_sum_exp = ReductionOp(
    "logsumexp",
    launchers.log_sum_exp,
    launchers.log_sum_exp_backward,
    extras=["peak", "sums"],
    widens=True,
    create_graph=_recorded_log_sum_exp_backward,
    onnx="ReduceLogSumExp",
    method=True,
)


def prod(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The product of the elements. Integers and bool give int64. The gradient is right for zeros too."""
    return product(x, axis, keepdims)


def logsumexp(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow.

    Elements of −inf get no gradient, also where all are and the result is −inf. Those of +inf share it.
    """
    return log_sum_exp(x, axis, keepdims)
