"""The launcher of collectives.cl, by which a device's shuffles are judged."""

from ...errors import ArgumentError
from ...opencl.tensor import Tensor
from ..launch import Launch, ceil_div, make_kernel, pack


def collectives(x: Tensor, members: int, spacing: int) -> Tensor:
    """A row each for the reduction, the all-reduction, the scan and its total, always on the GPU schedule.

    A result is 10 times the sum of its elements, plus the index of the last of them.
    """
    target, span = x.driver.runtime.target._replace(schedule="gpu"), members * spacing
    if span.bit_count() != 1 or span > target.max_group:
        raise ArgumentError(f"{members} members that are {spacing} apart do not divide a work-group")
    kernel = make_kernel(target, ("probes/collectives.cl",), "collectives", x.dtype, vec_size=4)
    segments = pack(kernel, "Segments", size=x.size, members=members, spacing=spacing)
    y = x._new((4, x.size))
    Launch(kernel, ceil_div(x.size, kernel.group_size), segments)(x, y, writes=(y,))
    return y
