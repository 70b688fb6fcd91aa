"""Scatters that reduce the rows of a matrix onto those of another, and their gradients."""

from typing import NamedTuple

from ...opencl import Tensor, compute_dtype
from ..cores.segments import segment_reduce
from ..cores.sort import sort_keys
from ..pointwise.elementwise import convert, elementwise
from .gather import take
from .indices import IndexRule


class Destinations(NamedTuple):
    """The row that each row of a source goes to, as int32, or −1 for none. Then what `sort_keys` gives."""

    keys: Tensor
    sorted_keys: Tensor
    positions: Tensor

    @classmethod
    def of(cls, keys: Tensor, rows: int) -> "Destinations":
        return cls(keys, *sort_keys(keys, rows))

    def reduce(self, reduction: str, source: Tensor, onto: Tensor) -> Tensor:
        """In place."""
        return segment_reduce(reduction, source, self.sorted_keys, self.positions, onto)

    def look_up(self, rows: Tensor) -> Tensor:
        return take(rows, 0, self.keys, IndexRule(rows.shape[0], ignored=-1))


def extreme_backward(
    dy: Tensor, x: Tensor, source: Tensor, y: Tensor, to: Destinations
) -> tuple[Tensor, Tensor]:
    """The gradients of x and of the source. Equal extremes share it."""
    real = compute_dtype(dy.dtype)
    own, others = (
        elementwise("is_extreme", each, extreme, out=each._new(dtype=real))
        for each, extreme in ((x, y), (source, to.look_up(y)))
    )
    share = elementwise("divide", dy, to.reduce("sum", others, convert(own)))
    return elementwise("multiply", share, own), elementwise("multiply", to.look_up(share), others)


def product_backward(dy: Tensor, x: Tensor, source: Tensor, to: Destinations) -> tuple[Tensor, Tensor]:
    """The gradients of x and of the source. Zeros are counted, and left out of the product to divide."""
    real = compute_dtype(dy.dtype)
    source = source if source.dtype == real else convert(source, real)
    is_zero, divisors = (
        elementwise("if_equal", source, 0, 1, 0),
        elementwise("if_equal", source, 0, 1, source),
    )
    zeros = to.look_up(to.reduce("sum", is_zero, x._new(dtype=real).fill(0)))
    scaled = to.reduce("prod", divisors, elementwise("multiply", dy, x, out=x._new(dtype=real)))
    quotients = elementwise("divide", to.look_up(scaled), divisors)
    return to.reduce("prod", source, convert(dy, real)), elementwise("if_equal", zeros, is_zero, quotients, 0)
