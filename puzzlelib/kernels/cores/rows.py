"""The plan of a kernel on rows.cl, which holds each short row in the registers of a team of work-items."""

from ...opencl.dtypes import DType
from ...opencl.target import Target
from ..launch import (
    COALESCED_SLOTS,
    Launch,
    ceil_div,
    group_size,
    groups_to_fill,
    make_kernel,
    pack_in_order,
    planned,
    round_up,
    vec_size_for,
)

_GPU_VEC_SIZE, _GPU_HELD = 4, 4  # a backward pass holds five such arrays, in 80 registers
_CPU_LONGEST = 4096
_MOST_TURNS = 256  # bounds the chains of additions over rows


def longest_row(target: Target) -> int:
    return target.max_group * _GPU_HELD * _GPU_VEC_SIZE if target.is_gpu else _CPU_LONGEST


@planned
def plan_rows(
    target: Target, file: str, function: str, dtype: DType, count: int, length: int, period: int = 1
) -> Launch:
    """On a GPU, the rows of one team are a multiple of `period` apart."""
    vec_size, group = vec_size_for(target, dtype, on_gpu=_GPU_VEC_SIZE), group_size(target)
    capacity = longest_row(target) // (group * vec_size)
    kernel = make_kernel(target, ("cores/rows.cl", file), function, dtype, vec_size=vec_size, HELD=capacity)
    # On a GPU, only as many as run at once: more would only repeat the work that a team does once.
    items = group * ceil_div(groups_to_fill(target), 2 if target.is_gpu else 1)

    # Enough members to hold the row, and if it is long enough, to read it coalesced and to fill the device.
    vectors = ceil_div(length, vec_size)
    members = max(ceil_div(vectors, capacity), min(vectors, max(COALESCED_SLOTS, items // max(count, 1))), 1)
    bits = (min(members, group) - 1).bit_length()

    teams = min(count, max(items >> bits, ceil_div(count, _MOST_TURNS)))
    teams = round_up(teams, period if target.is_gpu else 1)
    parameters = pack_in_order(
        count, length, bits, ceil_div(vectors, 1 << bits), teams, ceil_div(count, teams or 1)
    )
    return Launch(kernel, ceil_div(teams << bits, group), parameters)
