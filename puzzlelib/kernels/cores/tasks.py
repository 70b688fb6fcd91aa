"""Cutting the rows of a matrix into the tasks of tasks.cl."""

from typing import NamedTuple

from ...opencl.target import Target
from ..launch import COALESCED_SLOTS, ceil_div, divisor, group_size, groups_to_fill, pack_in_order

_MOST_HOPS, _CPU_RUN = 8, 64  # as in tasks.cl


class Rows(NamedTuple):
    groups: int
    packed: bytes


def groups_for(target: Target, tasks: int) -> int:
    """The groups of a kernel that goes through its tasks with EACH_TASK."""
    return ceil_div(tasks, group_size(target) if target.is_gpu else _CPU_RUN)


def cut_rows(target: Target, count: int, width: int, vec_size: int) -> Rows:
    """A GPU hops only as far as leaves its accesses coalesced and all of it busy."""
    vectors = ceil_div(width, vec_size)
    if target.is_gpu:
        spare = count * vectors // (target.max_group * groups_to_fill(target))
        slots = ceil_div(vectors, max(1, min(_MOST_HOPS, vectors // COALESCED_SLOTS, spare)))
        spacing, hop = vec_size, min(slots * vec_size, width)
    else:
        slots, spacing, hop = ceil_div(vectors, _MOST_HOPS), _MOST_HOPS * vec_size, vec_size
    return Rows(
        groups_for(target, count * slots), pack_in_order(count * slots, width, spacing, hop, divisor(slots))
    )
