"""Sums of an expression's outputs, on the reduction core."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..opencl.dtypes import DType, compute_dtype
from ..opencl.tensor import Tensor
from .expression import Expression, one_call
from .operation import perform
from .reduce import Reduction
from .walk import Array

_IDENTITY = Expression(1, (), (0,))


class Sums(NamedTuple):
    """The Operation that reads an expression's operands, all broadcast to the first array among them.

    It writes the sums of the first `summed` outputs over `axes`, divided by `divisor`, then the others whole.
    """

    expression: Expression
    real: DType
    summed: int
    axes: tuple[int, ...]
    divisor: float = 1

    def run(self, reads: Sequence[Any], writes: Sequence[Any]) -> None:
        sums, stored = writes[: self.summed], writes[self.summed :]
        reduction = Reduction("", "terms", self.summed, terms=self.expression)
        reduction(reads, self.axes, *sums, dtype=self.real, number=self.divisor, stored=stored)


def add_up(x: Array, axes: tuple[int, ...], out: Tensor, dtype: DType, divisor: float = 1) -> None:
    perform(Sums(_IDENTITY, compute_dtype(dtype), 1, axes, divisor), (x,), (out,))


def add_up_terms(
    file: str,
    function: str,
    inputs: Sequence[Array],
    axes: tuple[int, ...],
    *sums: Tensor,
    divisor: float = 1,
) -> None:
    """`function` is one for map.cl, with a result for each of `sums`."""
    expression = one_call(file, function, len(inputs), len(sums))
    perform(Sums(expression, compute_dtype(sums[0].dtype), len(sums), axes, divisor), inputs, sums)
