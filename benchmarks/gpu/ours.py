"""puzzlelib's side."""

import contextlib
import gc
import pickle
import platform
from pathlib import Path

import numpy as np
import pyopencl as cl

import puzzlelib as pz
from benchmarks import gpu_workloads, timing
from benchmarks.gpu.cards import Card
from benchmarks.gpu.comparing import first_results
from benchmarks.launches import posing_as
from puzzlelib import modules as nn
from puzzlelib.kernels.gemm.choice import forget_tiles
from puzzlelib.opencl.devices import kind_of
from puzzlelib.opencl.dry_run import DryRun
from puzzlelib.opencl.profiler import recording_launches
from puzzlelib.opencl.programs import Kernel

_WARM_CALLS = 3  # after which a step is replayed, and a launcher cached


def describe():
    driver = pz.default_driver()
    device, target = driver.device, driver.runtime.target
    twins = sum(each.name == device.name for each in device.platform.get_devices())
    matrix = target.matrix + " (imitated)" * target.matrix_stand_in
    facts = {
        "Card": f"{driver.name} ({kind_of(device)}), {device.max_compute_units} compute units, "
        f"{device.global_mem_size / 2**30:.1f} GiB",
        "Driver": f"{device.platform.name} {device.driver_version}",
        "Paths": f"matrix {matrix}, shuffles {target.shuffles}, {target.schedule} schedule, "
        f"backend {driver.backend}{', debug mode' * driver.runtime.debug}",
        "Versions": f"puzzlelib {pz.__version__}, PyOpenCL {cl.VERSION_TEXT}, NumPy {np.__version__}, "
        f"Python {platform.python_version()}",
    }
    return Card(driver.name, *_place_of(device)), twins, facts


def _place_of(device):
    """Its PCI bus and domain, as far as the driver tells."""
    bus = domain = None
    with contextlib.suppress(cl.Error, AttributeError):
        if "cl_nv_device_attribute_query" in device.extensions:
            bus = device.pci_bus_id_nv
            domain = device.pci_domain_id_nv
        elif "cl_amd_device_attribute_query" in device.extensions:
            bus = device.topology_amd.bus & 0xFF  # a signed char
    return bus, domain


def _made(row):
    forget_tiles(pz.default_driver())  # or a small batch would keep those of an earlier row
    pz.manual_seed(0)
    options = {} if row.precision == "fp32" else {"precision": row.precision}
    work = getattr(gpu_workloads, row.kind)(*row.sizes, **options)
    for layer in work.net.modules() if work.net else ():
        if isinstance(layer, nn.Dropout):
            layer.p = 0  # the two libraries would draw different masks
    return work


def plan(rows):
    """The kernels of all rows, of which none is built or run."""
    target, dry = pz.default_driver().runtime.target, DryRun()
    with posing_as(target) as planner, planner.runtime.intercepting(dry):
        for row in rows:
            with contextlib.suppress(Exception):  # its own turn meets the error again, and reports it
                _call_twice(_made(row))
            tidy()
    return list(map(tuple, dict.fromkeys(launch.kernel for launch in dry.launches)))


def _call_twice(work):
    for _ in range(2):  # a first step is unlike the later ones
        work()


def build(kernels):
    """Side by side. Returns the number of programs."""
    kernels = [Kernel(*each) for each in kernels]
    pz.default_driver().runtime.programs.build_all(kernels)
    return len({each.source for each in kernels})


def measure(row, file, seconds):
    """Leaves the weights, the inputs and the first results in `file`, if there is one."""
    work, driver = _made(row), pz.default_driver()
    given = file and (work.net.state_dict() if work.net else None, list(map(_on_host, work.inputs)))
    results = first_results(work, work.optimizer, _on_host)
    if not all(np.isfinite(each).all() for each in results):
        raise FloatingPointError("a result is not finite")
    if file:
        with Path(file).open("wb") as stream:
            pickle.dump((*given, results), stream, pickle.HIGHEST_PROTOCOL)
    for _ in range(_WARM_CALLS - 1 - bool(work.optimizer)):
        work()
    streamed = timing.in_a_stream(work, driver.synchronize, 0.7 * seconds)
    host = timing.to_queue(work, driver.synchronize, int(0.2 * seconds / streamed))
    with recording_launches(driver) as profile:
        work()
    device = None if profile._clock_is_stuck else sum(each.seconds for each in profile.launches)
    return {"ours": streamed, "device": device, "host": host, "launches": len(profile.launches)}


def _on_host(x):
    """PyTorch takes no bfloat16 from NumPy."""
    array = x.get()
    return array.astype(np.float32) if array.dtype == pz.bfloat16 else array


def tidy():
    gc.collect()
    pz.default_driver().pool.release()
