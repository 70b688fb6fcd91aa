"""The functions of `puzzlelib` that are one call of a record."""

from collections.abc import Callable

from ..opencl.tensor import OPERATIONS, Operand, Operation, Tensor
from .pointwise import arithmetic, comparisons, elementary, functions


def _of_one(op: Operation, doc: str) -> Callable[[Tensor], Tensor]:
    def function(x: Tensor) -> Tensor:
        return op(x)

    function.__name__, function.__qualname__, function.__doc__ = op.name, op.name, doc
    return function


exp = _of_one(functions.exp, "e to the power of x.")
log = _of_one(functions.log, "The natural logarithm.")
sqrt = _of_one(functions.sqrt, "The square root.")
rsqrt = _of_one(functions.rsqrt, "1 / sqrt(x).")
sin = _of_one(functions.sin, "The sine of x, in radians.")
cos = _of_one(functions.cos, "The cosine of x, in radians.")
tanh = _of_one(functions.tanh, "The hyperbolic tangent.")
sigmoid = _of_one(functions.sigmoid, "1 / (1 + exp(−x)).")
isfinite = _of_one(comparisons.isfinite, "A bool Tensor that is false for NaN and the infinities.")
isinf = _of_one(elementary.isinf, "A bool Tensor that is true for the two infinities.")
abs = _of_one(arithmetic.absolute, "The absolute value.")
sign = _of_one(elementary.sign, "−1, 0 or 1, in the type of x. NaN stays NaN.")
floor = _of_one(OPERATIONS["floor"], "Rounded down, in the type of x.")
ceil = _of_one(OPERATIONS["ceil"], "Rounded up, in the type of x.")
round = _of_one(OPERATIONS["round"], "The nearest whole number, or the even one of two, in the type of x.")
trunc = _of_one(elementary.trunc, "Rounded towards zero, in the type of x.")
exp2 = _of_one(elementary.exp2, "2 to the power of x.")
expm1 = _of_one(elementary.expm1, "exp(x) − 1, with all its digits for a small x.")
log1p = _of_one(elementary.log1p, "log(1 + x), with all its digits for a small x.")
log2 = _of_one(elementary.log2, "The logarithm to base 2.")
log10 = _of_one(elementary.log10, "The logarithm to base 10.")
tan = _of_one(OPERATIONS["tan"], "The tangent of x, in radians.")
asin = _of_one(OPERATIONS["asin"], "The inverse of the sine.")
acos = _of_one(OPERATIONS["acos"], "The inverse of the cosine.")
atan = _of_one(OPERATIONS["atan"], "The inverse of the tangent.")
sinh = _of_one(OPERATIONS["sinh"], "The hyperbolic sine.")
cosh = _of_one(OPERATIONS["cosh"], "The hyperbolic cosine.")
asinh = _of_one(OPERATIONS["asinh"], "The inverse of the hyperbolic sine.")
acosh = _of_one(OPERATIONS["acosh"], "The inverse of the hyperbolic cosine.")
atanh = _of_one(OPERATIONS["atanh"], "The inverse of the hyperbolic tangent.")
erf = _of_one(OPERATIONS["erf"], "The error function.")


def atan2(y: Operand, x: Operand) -> Tensor:
    """The angle of the point (x, y), from −pi to pi. At the origin its gradient is 0."""
    return elementary.atan2(y, x)


def maximum(a: Operand, b: Operand) -> Tensor:
    """The larger of each pair, or NaN if either is. Equal ones share the gradient."""
    return arithmetic.maximum(a, b)


def minimum(a: Operand, b: Operand) -> Tensor:
    """The smaller of each pair, or NaN if either is. Equal ones share the gradient."""
    return arithmetic.minimum(a, b)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """`a` where the bool Tensor `condition` is true, else `b`."""
    return arithmetic.where(condition, a, b)
