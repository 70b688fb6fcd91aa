"""Prefix sums, which turn counts into places."""

from ...errors import DTypeError
from ...opencl import INT32, Target, Tensor
from ..launch import Launch, ceil_div, groups_to_fill, make_kernel, pack, planned, round_up, vec_size_for

_SMALLEST_BLOCK = {"gpu": 4096, "cpu": 16384}  # less does not pay for a second kernel


def exclusive_scan(counts: Tensor) -> Tensor:
    """For each int32 element, in flat order, the sum of those before it; and then the sum of all."""
    if counts.dtype != INT32:
        raise DTypeError(f"a scan takes int32, got {counts.dtype}")
    sum_blocks, scan_blocks = _plan(counts.driver.runtime.target, counts.size)
    places, sums = counts._new((counts.size + 1,)), None
    if sum_blocks.groups:
        sums = counts._new((sum_blocks.groups,))
        sum_blocks(counts, sums, writes=(sums,))
    scan_blocks(counts, sums, places, writes=(places,))
    return places


@planned
def _plan(target: Target, size: int) -> tuple[Launch, Launch]:
    vec_size = vec_size_for(target, INT32, on_gpu=4)
    summing, scanning = (
        make_kernel(target, ("cores/scan.cl",), name, INT32, vec_size=vec_size)
        for name in ("sum_blocks", "scan_blocks")
    )
    block = max(_SMALLEST_BLOCK[target.schedule], ceil_div(size, 2 * groups_to_fill(target)))
    block = round_up(block, vec_size * scanning.group_size)
    blocks, parameters = max(1, ceil_div(size, block)), pack(scanning, "Scan", size=size, block=block)
    return Launch(summing, blocks if blocks > 1 else 0, parameters), Launch(scanning, blocks, parameters)
