"""The diagonals of square matrices."""

import math

from ...errors import ArgumentError
from ...opencl import Tensor, View
from ...opencl.shapes import as_integers
from ..cores.map_reduce import add_up
from ..launch import expect_floats, unrecorded
from ..pointwise.elementwise import convert


def as_stack(name: str, matrices: Tensor) -> Tensor:
    """A view with three axes."""
    expect_floats(**{name: matrices})
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise ArgumentError(f"{name} must be square in its last two axes, got shape {matrices.shape}")
    return matrices._view((math.prod(matrices.shape[:-2]), *matrices.shape[-2:]))


@unrecorded
def trace(a: Tensor) -> Tensor:
    """The sum of each matrix's diagonal."""
    count, size, _ = as_stack("a", a).shape
    result = a._new(a.shape[:-2])
    add_up(View(a, (count, size), (size * size, size + 1)), (1,), result, a.dtype)
    return result


@unrecorded
def diagonal_blocks(a: Tensor, block_size: int) -> tuple[Tensor, Tensor]:
    """The whole blocks on the diagonal, as (..., blocks, block_size, block_size), and the ragged last one.

    That one is 0×0 if `block_size` divides the size.
    """
    count, size, _ = as_stack("a", a).shape
    (side,) = as_integers([block_size], "block_size")
    if side < 1:
        raise ArgumentError(f"block_size must be 1 or more, got {side}")
    blocks, rest = divmod(size, side)
    step = side * (size + 1) if blocks else 0
    full = convert(View(a, (count, blocks, side, side), (size * size, step, size, 1)))
    last = convert(
        View(a._view((0,), blocks * step if rest else 0), (count, rest, rest), (size * size, size, 1))
    )
    return full._view(a.shape[:-2] + full.shape[1:]), last._view(a.shape[:-2] + last.shape[1:])
