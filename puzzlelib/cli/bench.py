"""Measure this device's peaks, then each kernel's time and share of its ceiling.

The ceiling is the shortest time that the peak arithmetic or the peak bandwidth allows.
"""

import argparse

import numpy as np

from ..checks.dry_run import bytes_needed
from ..checks.record import LARGE, Case, Check
from ..checks.selftest import select_checks
from ..checks.verify import host_arguments
from ..errors import OutOfMemoryError
from ..kernels.probes.timing import Timing, device_seconds, peaks_of
from ..opencl import FLOAT32, Driver, to_device
from .common import announce_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checks", nargs="*", metavar="KERNEL", help="only these (default: all)")


def run(options: argparse.Namespace) -> int:
    checks, driver = select_checks(options.checks), announce_device()
    peaks = peaks_of(driver)
    print(f"Peak: {peaks.flops / 1e9:,.0f} GFLOP/s in float32, {peaks.bandwidth / 1e9:,.1f} GB/s copying\n")
    print(f"{'kernel':<28} {'ms':>9} {'rate':>15}  of ceiling  arguments")
    for check in checks:
        if check.scaled:
            case = check.scaled(LARGE)
            try:
                timing = _measure(driver, check, case)
                figures = f"{timing.seconds * 1e3:9.3f} {timing.rate:>15}  {timing.share_of_ceiling:10.0%}"
            except OutOfMemoryError:
                figures = f"{'does not fit in memory':>37}"
            print(f"{check.name:<28} {figures}  {case!r:.48}", flush=True)
            driver.pool.release()
    return 0


def _measure(driver: Driver, check: Check, case: Case) -> Timing:
    arguments = host_arguments(case, FLOAT32).map(lambda array: to_device(array, driver=driver), np.ndarray)
    seconds = device_seconds(driver, lambda: arguments.into(check.run))
    moved = bytes_needed(check, case, FLOAT32)
    return Timing(seconds, case.into(check.flops) if check.flops else 0, moved, peaks_of(driver))
