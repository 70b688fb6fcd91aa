"""The plans of kernels on rows.cl, which caches each short row in the registers of some work-items."""

from typing import Any

from ...opencl import DType, Kernel, Target
from ...opencl.symbols import greatest, least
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
_MOST_GROUPS = 4096  # one launch of a reduction can add up a number from each
_MOST_CHUNKS = 512  # bounds the chains of additions along a row
_ITERATIONS_OF_A_LAUNCH = 2  # that take no longer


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
    return _launch(kernel, count, length, segments, bits, ceil_div(vectors, 1 << bits))


def suits_chunks(target: Target, count: int, length: int) -> bool:
    """A row has one group at most there, so long rows must be many."""
    if not target.is_gpu or count == 0 or length == 0:
        return False
    return length <= longest_row(target) * (_MOST_CHUNKS if count >= target.compute_units else 2)


@planned
def plan_chunks(
    target: Target,
    file: str,
    function: str,
    dtype: DType,
    count: int,
    length: int,
    *,
    keeps_rows: bool,
    **definitions: Any,
) -> Launch:
    """For a kernel on row_chunks.cl. If it `keeps_rows`, a row is one chunk wherever it can be.

    Otherwise a few rows go to a single group, which can then sum over them.
    """
    kernel = make_kernel(
        target, (file,), function, dtype, vec_size=_GPU_VEC_SIZE, MAX_CACHED=_GPU_CACHED, **definitions
    )
    group, vectors = kernel.group_size, ceil_div(length, _GPU_VEC_SIZE)
    # With two chunks, half as many work-items repeat what is done once for a row.
    holding = ceil_div(vectors, _GPU_CACHED * (1 if keeps_rows else 2))
    bits = (least(greatest(holding, least(vectors, COALESCED_SLOTS)), group) - 1).bit_length()
    groups = least(ceil_div(count << bits, group), _MOST_GROUPS)
    if not keeps_rows and groups <= _ITERATIONS_OF_A_LAUNCH and length <= longest_row(target):
        groups = 1
    segments = least(count, greatest(groups * group >> bits, ceil_div(count, _MOST_ITERATIONS)))
    return _launch(kernel, count, length, segments, bits, least(ceil_div(vectors, 1 << bits), _GPU_CACHED))


def _launch(kernel: Kernel, count: int, length: int, segments: int, bits: int, cached: int) -> Launch:
    iterations = ceil_div(count, segments or 1)
    sizes = {"count": count, "length": length, "segments": segments, "segment_bits": bits}
    parameters = pack(kernel, "Rows", cached=cached, iterations=iterations, **sizes)
    return Launch(kernel, ceil_div(segments << bits, kernel.group_size), parameters)
