"""Cutting the rows of a matrix into the tasks of tasks.cl."""

from typing import NamedTuple

from ...opencl import FLOAT32, Kernel, Target
from ..launch import COALESCED_SLOTS, ceil_div, group_size, groups_to_fill, make_kernel, pack, planned
from ..launch.structs import macro_value


class Rows(NamedTuple):
    groups: int
    packed: bytes  # the Rows of tasks.cl


def groups_for(target: Target, tasks: int) -> int:
    """The groups of a kernel that goes through its tasks with EACH_TASK."""
    return ceil_div(tasks, group_size(target) if target.is_gpu else _constant(target, "CPU_TASK_RUN"))


@planned
def cut_rows(target: Target, count: int, width: int, vec_size: int) -> Rows:
    """On a GPU, a task has only as many vectors as leave the accesses coalesced and the device busy."""
    vectors, most = ceil_div(width, vec_size), _constant(target, "TASK_VECTORS")
    if target.is_gpu:
        spare = count * vectors // (target.max_group * groups_to_fill(target))
        per_row = ceil_div(vectors, max(1, min(most, vectors // COALESCED_SLOTS, spare)))
        spacing, stride = vec_size, min(per_row * vec_size, width)
    else:
        per_row, spacing, stride = ceil_div(vectors, most), most * vec_size, vec_size
    tasks, header = count * per_row, _header(target)
    packed = pack(header, "Rows", tasks=tasks, width=width, spacing=spacing, stride=stride, per_row=per_row)
    return Rows(groups_for(target, tasks), packed)


@planned
def _header(target: Target) -> Kernel:
    return make_kernel(target, ("cores/tasks.cl",), "", FLOAT32, vec_size=1)


@planned
def _constant(target: Target, name: str) -> int:
    return macro_value(_header(target), name)
