"""Running the kernels of channels-last images, which only a plan uses, on a record's ordinary arguments."""

import math

from ..kernels.movement.transposes import Transposes
from ..opencl import Shape, Tensor


def transposed(x: Tensor, stack: Shape | None) -> Tensor:
    """As that stack of matrices, if there is one. The result keeps the shape of `x`."""
    if stack is None:
        return x
    result = x._new()
    Transposes(x.dtype).run((x._view(stack),), (result,))
    return result


def to_last(x: Tensor, is_last: bool) -> Tensor:
    return transposed(x, (x.shape[0], x.shape[1], math.prod(x.shape[2:])) if is_last else None)


def from_last(x: Tensor, is_last: bool) -> Tensor:
    return transposed(x, (x.shape[0], math.prod(x.shape[2:]), x.shape[1]) if is_last else None)
