"""Finding the OpenCL devices of all platforms, and choosing one."""

import functools
import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress

import pyopencl as cl

from .. import ranks
from ..errors import DeviceError
from . import pocl
from .families import family_of, is_amd_apu

_ASK_DOCTOR = "`puzzlelib doctor` says more"

_opened_by: int | None = None


def claim_process() -> None:
    """Note that this process uses OpenCL. A forked child inherits the runtime without its threads."""
    global _opened_by
    if _opened_by is None:
        _opened_by = os.getpid()
    elif _opened_by != os.getpid():
        raise DeviceError(
            "this process was forked after its parent opened the device, and OpenCL does not survive a "
            "fork. Start processes with multiprocessing.get_context('spawn'), or fork before the first use"
        )


def all_devices() -> tuple[cl.Device, ...]:
    """Every available device that has a compiler, in the order that `puzzlelib devices` numbers them."""
    claim_process()
    return _discover()


@functools.cache
def _discover() -> tuple[cl.Device, ...]:
    pocl.provide_cache_folder()
    pocl.share_cores(ranks.local_size())
    pocl.require_memory_for_threads()
    found: list[cl.Device] = []
    with suppress(cl.Error):
        for each in cl.get_platforms():
            with suppress(cl.Error):  # one broken platform must not hide the others
                found += [d for d in each.get_devices() if d.available and d.compiler_available]
    return tuple(found)


def kind_of(device: cl.Device) -> str:
    if device.type & cl.device_type.GPU:
        if is_amd_apu(device.name):  # Mesa reports no unified memory for these
            return "integrated GPU"
        with suppress(cl.Error):  # the query is deprecated, and a driver may refuse it
            if device.host_unified_memory:
                return "integrated GPU"
        return "GPU"
    return "CPU" if device.type & cl.device_type.CPU else "accelerator"


def is_too_old(device: cl.Device) -> bool:
    """Whether the compiler is below OpenCL C 1.2, as Mesa's Clover is, and so builds none of our programs."""
    try:
        version = re.search(r"(\d+)\.(\d+)", getattr(device, "opencl_c_version", ""))
    except cl.Error:  # OpenCL 1.0 has no such query
        return True
    return version is not None and (int(version[1]), int(version[2])) < (1, 2)


def is_emulated(device: cl.Device) -> bool:
    """Whether this imitates a GPU in software, which is far slower than a CPU device."""
    return bool(device.name.startswith(("Oclgrind", "llvmpipe")))


def _tier(device: cl.Device) -> tuple[bool, bool, int]:
    rank = ("CPU", "accelerator", "integrated GPU", "GPU").index(kind_of(device))
    return not is_too_old(device), not is_emulated(device), rank


def _size(device: cl.Device) -> tuple[str, int]:
    """The family and the compute units, alike under every driver for one AMD card."""
    family = family_of(f"{device.vendor} {device.name}")
    counts_pairs = family.name == "rdna" and family.units_per_core == 1
    return family.name, device.max_compute_units * (2 if counts_pairs else 1)


def _strength(device: cl.Device) -> tuple[tuple[bool, bool, int], int]:
    return _tier(device), _size(device)[1] * device.max_clock_frequency


def _alike(best: cl.Device, devices: Sequence[cl.Device]) -> list[cl.Device]:
    """The devices for the ranks of this machine, strongest first: one driver's, of the tier of `best`.

    Of the drivers that list `best`, the one that gives most ranks a card of their own wins, and then AMD's.
    """
    peers = sorted((d for d in devices if _tier(d) == _tier(best)), key=_strength, reverse=True)
    offers = [
        [d for d in peers if d.platform == same.platform] for same in peers if _size(same) == _size(best)
    ]
    return max(
        offers,
        key=lambda offer: (min(len(offer), ranks.local_size()), offer[0].platform.name.startswith("AMD ")),
    )


def name_of(device: cl.Device) -> str:
    """The device's name. AMD reports the chip there (gfx1030) and the product separately."""
    name: str = device.name.strip()
    if "cl_amd_device_attribute_query" in device.extensions:
        with suppress(cl.Error):
            if board := device.board_name_amd.strip():
                return f"{board} ({name})"
    return name


def choose_device(devices: Sequence[cl.Device], wanted: int | str | None) -> cl.Device:
    """The device with this index or this part of a name; with no wish, the strongest."""
    if not devices:
        raise DeviceError(
            f"no OpenCL device was found. {installation_hint(platform.system())}. {_ASK_DOCTOR}"
        )
    text = "" if wanted is None else str(wanted).strip()
    if text.isdecimal() and int(text) < len(devices):
        return devices[int(text)]
    if not text.isdecimal() or len(text) > 2:  # "6600" is part of a name, "6" a wrong index
        named = [d for d in devices if text.lower() in f"{name_of(d)} {d.platform.name} {kind_of(d)}".lower()]
        if named:
            best = max(named, key=_strength)
            if not text and is_too_old(best):
                raise DeviceError(
                    f"no device has OpenCL C 1.2, which puzzlelib needs: the driver of {name_of(best)} "
                    f"({best.platform.name}) is too old. {_ASK_DOCTOR}"
                )
            alike = _alike(best, named)
            return alike[(ranks.local_rank() or ranks.other_local_rank) % len(alike)]
    listing = "; ".join(f"{index}: {name_of(device)}" for index, device in enumerate(devices))
    raise DeviceError(f"no device matches {wanted!r}. The devices are {listing}")


def installation_hint(system: str) -> str:
    """How to get a device on this `platform.system()`."""
    if system == "Linux":
        return (
            "Install your GPU's OpenCL driver, or PoCL for the CPU (`apt install pocl-opencl-icd`). "
            "On Alpine, run `apk add mesa-rusticl` and set RUSTICL_ENABLE as docs/install.md says"
        )
    if system == "Darwin":
        return "Install PoCL for the CPU (`conda install -c conda-forge pyopencl pocl`)"
    return "Install your GPU's driver from its maker, or Intel's OpenCL runtime for the CPU"
