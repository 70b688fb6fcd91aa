"""The subprocess that talks to OpenCL. It reports after each step, so a crash loses only what follows."""

import json
import os
import sys
from contextlib import suppress

import numpy as np
import pyopencl as cl

from ...checks import verdicts
from ...checks.unchecked import UncheckedDriver
from ...errors import DeviceError, PuzzleError
from ...miopen.library import NotInstalled, find
from ...miopen.session import session_of
from ...miopen.softmax import softmax
from ...opencl import Driver, Kernel, devices, pocl, to_device
from .facts import Device

MARK = "puzzlelib-probe: "  # drivers write to the same stream

_VECTOR_BITS = """
kernel void vector_bits(global int *bits, long offset) {
#if defined(__AVX512F__)
    bits[offset] = 512;
#elif defined(__AVX__)
    bits[offset] = 256;
#elif defined(__SSE2__)
    bits[offset] = 128;
#endif
}
"""


def main(compute: bool) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crashing driver leaves no core file
    try:
        found = _list_devices()
        if compute:
            _compute(found)
    except (PuzzleError, cl.Error) as error:
        _report(error=str(error))


def _list_devices() -> tuple[cl.Device, ...]:
    found, platforms = devices.all_devices(), []
    with suppress(cl.Error):  # raised if there is none
        platforms = [platform.name for platform in cl.get_platforms()]
    _report(platforms=platforms, devices=[describe(device) for device in found])
    with suppress(DeviceError):
        _report(default=found.index(devices.choose_device(found, None)))
    return found


def describe(device: cl.Device) -> Device:
    return Device(
        devices.name_of(device),
        devices.kind_of(device),
        device.platform.name,
        device.vendor_id,
        too_old=devices.is_too_old(device),
        emulated=devices.is_emulated(device),
        is_pocl=pocl.is_pocl(device),
        lacks_linker=pocl.lacks_linker(device),
        version=device.version,
        driver_version=device.driver_version,
    )


def _compute(found: tuple[cl.Device, ...]) -> None:
    from ...checks.cores import check_cores  # every command imports this module

    device = devices.choose_device(found, os.environ.get("PUZZLELIB_DEVICE"))
    _report(chosen=found.index(device))
    _report(processor=pocl.name_unknown_processor(device))
    driver = UncheckedDriver(device)
    _report(verdict_name=verdicts.path_for(driver).name)
    verdict = check_cores(driver, lambda name: _report(checking=name))
    if verdict.state == "failed":
        _report(checking=None, wrong=verdict.detail)
        return
    _report(checking=None, computes=True, vector_bits=_vector_bits(driver) if pocl.is_pocl(device) else None)
    if driver.backend != "opencl":
        _try_miopen(driver)


def _vector_bits(driver: Driver) -> int | None:
    bits = to_device(np.zeros(1, np.int32), driver=driver)
    driver.runtime.launch(Kernel(_VECTOR_BITS, "vector_bits", 1, "vector_bits"), 1, [bits], [bits])
    return int(bits.get()[0]) or None


def _try_miopen(driver: Driver) -> None:
    values = np.linspace(-2, 2, 64, dtype=np.float32)
    try:
        _report(miopen_path=find())
        _report(miopen=str(session_of(driver)))
        shares = softmax(to_device(values, driver=driver)).get()
        if not np.allclose(shares, np.exp(values) / np.exp(values).sum(), rtol=1e-4, atol=0):
            raise DeviceError("its softmax gives wrong results")
        _report(miopen_computes=True)
    except DeviceError as error:
        if driver.backend == "miopen" or not isinstance(error, NotInstalled):
            _report(miopen_error=str(error))


def _report(**fields: object) -> None:
    print(f"\n{MARK}{json.dumps(fields)}", flush=True)
