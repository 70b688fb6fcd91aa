"""The `out` argument of kernels that can accumulate."""

from ...errors import ArgumentError
from ...opencl import Shape, Tensor
from ..pointwise.elementwise import overlaps
from . import expect_shape


def output_for(
    out: Tensor | None, shape: Shape, beta: float, first: Tensor, *others: Tensor | None
) -> Tensor:
    """`out` once it is checked against the inputs, or a new Tensor like the first of them."""
    expect_shape("out", out, shape)
    if out is None:
        if beta != 0:
            raise ArgumentError(f"a factor of {beta} scales `out`, and no `out` was given")
        return first._new(shape)
    if any(each is not None and overlaps(out, each) for each in (first, *others)):
        raise ArgumentError("`out` shares memory with another argument, which it would overwrite")
    return out
