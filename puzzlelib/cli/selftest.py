"""Check every kernel on this device against NumPy.

Fresh memory is filled with NaN, and arguments are views at odd offsets. The exit status is 1 if any fails.
Where MIOpen is installed, it gets the same checks.
"""

import argparse
import json
import platform
import sys
from typing import Any

import numpy as np
import pyopencl as cl
from tqdm import tqdm

from .. import __version__
from ..checks import selftest
from ..dispatch.choice import optional_session
from ..opencl import Driver
from ..opencl.devices import kind_of
from .common import announce_device

_REPORT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="only these (default: all)")
    parser.add_argument(
        "--all-dtypes", action="store_true", help="also half, bfloat16, double and integers; takes longer"
    )
    parser.add_argument(
        "--json", action="store_true", help="print a report for a bug ticket instead of the table"
    )


def run(options: argparse.Namespace) -> int:
    driver = selftest.open_driver()
    steps = list(selftest.plan(driver, options.checks, options.all_dtypes))
    miopen = optional_session(driver)
    steps += selftest.plan_miopen(driver, options.checks) if miopen else ()
    if options.json:
        outcomes = [step() for step in tqdm(steps, file=sys.stderr, leave=False, disable=None)]
        print(json.dumps(_report(driver, outcomes, miopen), indent=2))
        return int(any(outcome.failures for outcome in outcomes))

    announce_device(driver)
    if miopen and driver.backend != "miopen":
        print(f"Also checking {miopen}")
    print(f"\n{'check':<33} {'dtype':<8} cases  error/tolerance")
    failed = 0
    for step in steps:
        name, dtype, cases, worst, failures, declined = step()
        verdict = ("FAILED" if failures else "ok") + (f", {declined} left to our kernels" if declined else "")
        print(f"{name:<33} {dtype:<8} {cases:5}  {worst:15.3f}  {verdict}", flush=True)
        for failure in failures:
            print(f"    {failure}")
        failed += bool(failures)
    advice = " `puzzlelib selftest --json` gives a report for a bug ticket." if failed else ""
    print(f"\n{len(steps) - failed} passed, {failed} failed.{advice}")
    return int(failed > 0)


def _report(driver: Driver, outcomes: list[selftest.Outcome], miopen: object) -> dict[str, Any]:
    device = driver.device
    return {
        "version": _REPORT_VERSION,
        "passed": not any(outcome.failures for outcome in outcomes),
        "software": {
            "puzzlelib": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "pyopencl": cl.VERSION_TEXT,
            "miopen": miopen and str(miopen),
            "system": platform.platform(),
        },
        "device": {
            "name": driver.name,
            "kind": kind_of(device),
            "family": driver.runtime.target.family.name,
            "schedule": driver.schedule,
            "platform": f"{device.platform.name}, {device.platform.version}",
            "driver": device.driver_version,
            "opencl_c": device.opencl_c_version,
            "compute_units": device.max_compute_units,
            "max_work_group_size": device.max_work_group_size,
            "local_memory": device.local_mem_size,
            "extensions": device.extensions.split(),
        },
        "checks": [outcome._asdict() | {"passed": not outcome.failures} for outcome in outcomes],
    }
