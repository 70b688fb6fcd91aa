"""The functions of `puzzlelib` that are one call of a record."""

from collections.abc import Callable

from ..opencl.tensor import Operand, Tensor
from .pointwise import arithmetic, comparisons, functions
from .record import Op


def _of_one(op: Op, doc: str) -> Callable[[Tensor], Tensor]:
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


def maximum(a: Operand, b: Operand) -> Tensor:
    """The larger of each pair, or NaN if either is. Equal ones share the gradient."""
    return arithmetic.maximum(a, b)


def minimum(a: Operand, b: Operand) -> Tensor:
    """The smaller of each pair, or NaN if either is. Equal ones share the gradient."""
    return arithmetic.minimum(a, b)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """`a` where the bool Tensor `condition` is true, else `b`."""
    return arithmetic.where(condition, a, b)
