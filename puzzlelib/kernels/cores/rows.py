"""The plan of a kernel on rows.cl, which caches each short row in the registers of some work-items."""

from ...opencl import DType, Target
from ..launch import (
    COALESCED_SLOTS,
    Launch,
    ceil_div,
    group_size,
    groups_to_fill,
    make_kernel,
    pack,
    planned,
    round_up,
    vec_size_for,
)

_GPU_VEC_SIZE, _GPU_CACHED = 4, 4  # a backward pass holds five such arrays, in 80 registers
_CPU_LONGEST = 4096
_MOST_ITERATIONS = 256  # bounds the chains of additions over rows


def longest_row(target: Target) -> int:
    return target.max_group * _GPU_CACHED * _GPU_VEC_SIZE if target.is_gpu else _CPU_LONGEST


@planned
def plan_rows(
    target: Target, file: str, function: str, dtype: DType, count: int, length: int, period: int = 1
) -> Launch:
    """On a GPU, the rows of one segment are a multiple of `period` apart."""
    vec_size, group = vec_size_for(target, dtype, on_gpu=_GPU_VEC_SIZE), group_size(target)
    capacity = longest_row(target) // (group * vec_size)
    files = "cores/rows.cl", file
    kernel = make_kernel(target, files, function, dtype, vec_size=vec_size, MAX_CACHED=capacity)
    # On a GPU, only as many as run at once: more would only repeat the work that a segment does once.
    items = group * ceil_div(groups_to_fill(target), 2 if target.is_gpu else 1)

    # Enough work-items to hold the row and, if it is long enough, to read it coalesced and fill the device.
    vectors = ceil_div(length, vec_size)
    wanted = max(ceil_div(vectors, capacity), min(vectors, max(COALESCED_SLOTS, items // max(count, 1))), 1)
    bits = (min(wanted, group) - 1).bit_length()

    segments = min(count, max(items >> bits, ceil_div(count, _MOST_ITERATIONS)))
    segments = round_up(segments, period if target.is_gpu else 1)
    cached, iterations = ceil_div(vectors, 1 << bits), ceil_div(count, segments or 1)
    sizes = {"count": count, "length": length, "segments": segments, "segment_bits": bits}
    parameters = pack(kernel, "Rows", cached=cached, iterations=iterations, **sizes)
    return Launch(kernel, ceil_div(segments << bits, group), parameters)
