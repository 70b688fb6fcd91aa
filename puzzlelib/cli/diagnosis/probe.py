"""The subprocess that talks to OpenCL. It reports after each step, so a crash loses only what follows."""

import json
import os
import sys
from contextlib import suppress

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...errors import DeviceError, PuzzleError
from ...miopen.library import NotInstalled, find
from ...miopen.session import session_of
from ...miopen.softmax import softmax
from ...opencl import Driver, devices, pocl, to_device
from ...opencl.programs import Kernel
from .facts import Device

MARK = "puzzlelib-probe: "  # drivers write to the same stream

_VECTORS, _WIDTH = 4, 16
# A built-in function on the widest vector shows whether a CPU compiler agrees with its own library.
_SOURCE = """
kernel void trial(global float *x, long offset) {
    const size_t i = get_global_id(0);
    vstore16(exp(vload16(i, x + offset)), i, x + offset);
    if (i != 0) return;
    global float *vector_bits = x + offset + 16 * get_global_size(0);
#if defined(__AVX512F__)
    *vector_bits = 512;
#elif defined(__AVX__)
    *vector_bits = 256;
#elif defined(__SSE2__)
    *vector_bits = 128;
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
    )


def _compute(found: tuple[cl.Device, ...]) -> None:
    device = devices.choose_device(found, os.environ.get("PUZZLELIB_DEVICE"))
    _report(chosen=found.index(device))
    _report(processor=pocl.name_unknown_processor(device))
    driver = Driver(device)
    values = np.linspace(-2, 2, _VECTORS * _WIDTH, dtype=np.float32)
    x = to_device(np.append(values, np.float32(0)), driver=driver)
    driver._launch(Kernel(_SOURCE, "trial", 1, "the test kernel"), _VECTORS, [x], [x])
    result = x.get()
    if np.allclose(result[:-1], np.exp(values), rtol=1e-4, atol=0):
        _report(computes=True, vector_bits=int(result[-1]) or None)
    else:
        _report(error="the test kernel ran, but its results are wrong")
        return
    if driver.backend != "opencl":
        _try_miopen(driver, values)


def _try_miopen(driver: Driver, values: NDArray[np.float32]) -> None:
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
