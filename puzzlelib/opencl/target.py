"""What kernels need to know about a device in order to plan a launch."""

import os
from typing import NamedTuple

import pyopencl as cl

from ..errors import ArgumentError
from .devices import is_emulated, kind_of
from .families import Family, family_of


class Target(NamedTuple):
    """Plans depend on this alone, so they can be cached, and made for a device that is not present."""

    schedule: str  # "gpu" or "cpu"
    compute_units: int  # each runs whole work-groups
    max_group: int  # work-items in a group: a power of two, at most 256
    vector_bytes: int  # of one vector in the CPU schedule
    family: Family
    has_float64: bool = True

    @property
    def is_gpu(self) -> bool:
        return self.schedule == "gpu"


def target_of(device: cl.Device, schedule: str | None) -> Target:
    by_kind = "cpu" if kind_of(device) == "CPU" and not is_emulated(device) else "gpu"
    schedule = schedule or os.environ.get("PUZZLELIB_SCHEDULE", "").strip().lower() or by_kind
    if schedule not in ("gpu", "cpu"):
        raise ArgumentError(f"the schedule (PUZZLELIB_SCHEDULE) is 'gpu' or 'cpu', got {schedule!r}")
    max_group = min(256, device.max_work_group_size, device.max_work_item_sizes[0])
    family = family_of(f"{device.vendor} {device.name}" if by_kind == "gpu" else "")
    return Target(
        schedule,
        compute_units=max(1, device.max_compute_units // family.units_per_core),
        max_group=1 << (max_group.bit_length() - 1),
        vector_bytes=64 if device.native_vector_width_float >= 16 else 32,
        family=family,
        has_float64="cl_khr_fp64" in device.extensions,
    )
