"""What kernels need to know about a device in order to plan a launch."""

import os
import re
from typing import Literal, NamedTuple, TypeAlias

import pyopencl as cl

from ..errors import ArgumentError
from .devices import is_emulated, kind_of
from .families import Family, family_of, matrix_of_amd
from .pocl import is_pocl

Shuffles: TypeAlias = Literal["none", "khr", "intel", "nvidia", "amd", "stand_in"]  # see include/shuffles.cl

MATRICES = "nvidia", "rdna3", "rdna4", "cdna", "dot2"  # see include/matrix.cl and dot2.cl


class Target(NamedTuple):
    """Plans depend on this alone, so they can be cached, and made for a device that is not present."""

    schedule: str  # "gpu" or "cpu"
    compute_units: int  # each runs whole work-groups
    max_group: int  # work-items in a group: a power of two, at most 256
    vector_bytes: int  # of one vector in the CPU schedule
    family: Family
    has_float64: bool
    has_float16: bool  # arithmetic in half. Every device can store it
    local_bytes: int  # for one work-group
    cache_bytes: int  # as reported: the last level on most CPUs, but the first on most GPUs, or 0
    memory_bytes: int
    sub_group: int  # the fewest lanes that any kernel gets: a power of two, and 1 where that is unknown
    matrix: str  # one of MATRICES; or "none", also until the device's own has passed checks/cores.py
    shuffles: Shuffles = "none"  # until those that the device offers have passed checks/cores.py
    memory_limit: int = 0  # that the user gave the Driver, if any
    matrix_stand_in: bool = False  # whether `matrix` is another device's, and imitated

    @property
    def is_gpu(self) -> bool:
        return self.schedule == "gpu"


def target_of(device: cl.Device, schedule: str | None, memory_limit: int = 0) -> Target:
    by_kind = "cpu" if kind_of(device) == "CPU" and not is_emulated(device) else "gpu"
    schedule = schedule or os.environ.get("PUZZLELIB_SCHEDULE", "").strip().lower() or by_kind
    if schedule not in ("gpu", "cpu"):
        raise ArgumentError(f"the schedule (PUZZLELIB_SCHEDULE) is 'gpu' or 'cpu', got {schedule!r}")
    family = family_of(f"{device.vendor} {device.name}" if by_kind == "gpu" else "")
    wanted = wanted_matrix()
    is_imitated = schedule == "gpu" and wanted in MATRICES and wanted != matrix_of(device)
    return Target(
        schedule,
        compute_units=max(1, device.max_compute_units // family.units_per_core),
        max_group=_power_of_two_in(min(256, device.max_work_group_size, device.max_work_item_sizes[0])),
        vector_bytes=64 if device.native_vector_width_float >= 16 else 32,
        family=family,
        has_float64=_has(device, "cl_khr_fp64"),
        has_float16=_has(device, "cl_khr_fp16"),
        local_bytes=device.local_mem_size,
        cache_bytes=device.global_mem_cache_size,
        memory_bytes=device.global_mem_size,
        sub_group=sub_group_of(device),
        matrix=wanted if is_imitated else "none",
        memory_limit=memory_limit,
        matrix_stand_in=is_imitated,
    )


def wanted_matrix() -> str:
    wanted = os.environ.get("PUZZLELIB_MATRIX", "").strip().lower() or "auto"
    if wanted not in ("auto", "off", *MATRICES):
        raise ArgumentError(f"PUZZLELIB_MATRIX is one of auto, off, {', '.join(MATRICES)}, got {wanted!r}")
    return wanted


def sub_group_of(device: cl.Device) -> int:
    """Compilers for RDNA and for Intel's GPUs choose a width for each kernel. This is the smallest."""
    if chip := _amd_chip(device):
        return 32 if chip.startswith("gfx1") else 64
    if _has(device, "cl_nv_device_attribute_query"):
        return _ask(device, "warp_size_nv") or 1
    if most := _ask(device, "max_num_sub_groups"):  # of the largest work-group, from OpenCL 2.1 on
        return _power_of_two_in(device.max_work_group_size // most)
    return 8 if _has(device, "cl_intel_subgroups") else 1


def offered_shuffles(device: cl.Device) -> Shuffles:
    """The kind that is worth trying there."""
    # On a CPU, PoCL makes each shuffle of barriers, and takes far too long to compile them.
    if sub_group_of(device) < 4 or (is_pocl(device) and kind_of(device) == "CPU"):
        return "none"
    if _amd_chip(device):
        return "amd"
    if _has(device, "cl_nv_device_attribute_query"):
        return "nvidia"
    if _has(device, "cl_intel_subgroups"):  # unlike the next, it is specified for OpenCL C 1.2
        return "intel"
    return "khr" if _has(device, "cl_khr_subgroup_shuffle") else "none"


def matrix_of(device: cl.Device) -> str:
    """Only what the driver's compiler can reach: Mesa's reaches none."""
    if _has(device, "cl_nv_device_attribute_query"):
        return "nvidia" if _ask(device, "compute_capability_major_nv") >= 8 else "none"
    matrix = matrix_of_amd(_amd_chip(device))
    is_wave64 = _ask(device, "wavefront_width_amd") == 64  # which RDNA can be told to use
    return "none" if is_wave64 and matrix.startswith("rdna") else matrix


def _amd_chip(device: cl.Device) -> str:
    """Such as "gfx1030", if AMD's own runtime drives it and it has `ds_bpermute`."""
    chip = re.match(r"gfx([89]\w\w|1\d\d\w)\b", device.name)
    return chip[0] if chip and _has(device, "cl_amd_device_attribute_query") else ""


def _has(device: cl.Device, extension: str) -> bool:
    return extension in device.extensions.split()


def _ask(device: cl.Device, query: str) -> int:
    """0 if the driver, or this build of PyOpenCL, does not know the query."""
    try:
        return int(getattr(device, query, 0))
    except cl.Error:
        return 0


def _power_of_two_in(count: int) -> int:
    return 1 << (max(count, 1).bit_length() - 1)
