"""Running the GPU schedule in Oclgrind, which sees every memory access.

The functions from `run_check` on run inside the simulator, through `simulate`.
"""

import dataclasses
import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyopencl as cl

import puzzlelib as pz
from puzzlelib.checks import all_checks, selftest, verify
from puzzlelib.checks.record import Case, normal
from puzzlelib.checks.tables import overriding
from puzzlelib.checks.tiles import OneTile, edge_cases
from puzzlelib.checks.verify import host_arguments
from puzzlelib.kernels.gemm.choice import forget_tiles
from puzzlelib.kernels.gemm.tiles import TILES, tiles_of
from puzzlelib.kernels.launch import matrix_for
from puzzlelib.opencl.dtypes import FLOAT32

_ELEMENT_BYTES = {"c": 1, "h": 1, "Dh": 2, "t": 2, "f": 4, "i": 4, "j": 4, "d": 8, "l": 8, "m": 8}
_LARGEST_TILE_CASE = Case(normal(128, 64), normal(64, 128))


class Reported(Exception):
    """Oclgrind reported something, or the program failed."""


def simulate(code, *options):
    """Run Python code, which sees this module's names, and return what it prints."""
    script = f"from benchmarks.simulation import *\n{code}"
    command = [
        "oclgrind",
        "--max-wgsize",
        "256",
        "--local-mem-size",
        "32768",
        "--compute-units",
        "3",
        *options,
    ]
    with tempfile.TemporaryDirectory() as cache:
        settings = {name: value for name, value in os.environ.items() if not name.startswith("PUZZLELIB_")}
        settings |= {"PUZZLELIB_DEVICE": "Oclgrind", "PUZZLELIB_CACHE_DIR": cache}
        settings["PUZZLELIB_TRUST_DRIVER"] = "1"  # the kernels of its check would be counted too
        result = subprocess.run(
            [*command, sys.executable, "-c", script],
            cwd=Path(__file__).parents[1],
            env=settings,
            capture_output=True,
            text=True,
            check=False,
        )
    # Its compiler counts the loops that it could not unroll, whatever the options.
    report = re.sub(r"(?m)^\d+ warnings? generated\.\n", "", result.stderr)
    if result.returncode or report:  # a report does not change the exit status
        raise Reported(report[:4000])
    return result.stdout


def global_bytes(code):
    """What the kernels that `code` launches load from global memory, and what they store."""
    return bytes_in(simulate(code, "--inst-counts"))


def bytes_in(counts):
    moved = {"load": 0, "store": 0}
    for line in counts.replace(",", "").splitlines():
        if plain := re.search(r"- (load|store) global \((\d+) bytes\)", line):
            moved[plain[1]] += int(plain[2])
        elif call := re.search(r"(\d+) - call _Z\d+v(load|store)(?:_half)?(\d*)\w*PU3AS1K?(\w+)\(", line):
            moved[call[2]] += int(call[1]) * int(call[3] or 1) * _ELEMENT_BYTES[call[4]]
        elif atomic := re.search(r"(\d+) - call _Z\d+atomic_\w*PU3AS1", line):
            moved = {kind: count + 4 * int(atomic[1]) for kind, count in moved.items()}
        elif re.search(r"llvm\.mem(cpy|set|move)\S*\.p1", line):
            raise Reported(f"global memory is accessed in a way that is not counted: {line}")
    return moved["load"], moved["store"]


def largest_tile_intensity():
    """FLOP for each byte loaded from global memory."""
    return _LARGEST_TILE_CASE.into(all_checks()["matmul"].flops) / global_bytes("run_largest_tile()")[0]


class ExactDriver(pz.Driver):
    """Its buffers end where their Tensors do. The pool's rounding and a margin would hide short overruns."""

    def __init__(self, schedule):
        super().__init__(schedule=schedule, debug=True)
        self.pool._allocate = lambda size: cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
        verify.MARGINS[1] = 0


exact_driver = functools.cache(ExactDriver)


def _require(outcome):
    if outcome.failures:
        sys.exit("\n".join(outcome.failures))
    print(outcome.cases, "cases passed")


def run_check(name, dtype, schedule="gpu"):
    forget_tiles(exact_driver(schedule))
    _require(selftest.run_check(exact_driver(schedule), all_checks()[name], np.dtype(dtype)))


def use_stand_in_shuffles(lanes):
    runtime = exact_driver("gpu").runtime
    runtime.target = runtime.target._replace(shuffles="stand_in", sub_group=lanes)


def use_stand_in_matrix(family):
    runtime = exact_driver("gpu").runtime
    runtime.target = runtime.target._replace(matrix=family, matrix_stand_in=True)


def run_first_sample(name, dtype):
    check = all_checks()[name]
    forget_tiles(exact_driver("gpu"))
    first = dataclasses.replace(check, samples=check.samples[:1])
    _require(selftest.run_check(exact_driver("gpu"), first, np.dtype(dtype)))


def run_tile(index, dtype="float32"):
    driver, dtype = exact_driver("gpu"), np.dtype(dtype)
    _require(selftest.run_tile(driver, tiles_of(matrix_for(driver.runtime.target, dtype))[index], dtype))


def run_edge_case(index, case, dtype="float32"):
    """One of a tile's, which is enough to show a planted fault."""
    with overriding(exact_driver("gpu"), OneTile(TILES[index])):
        verify.verify(*list(edge_cases(TILES[index]))[case], np.dtype(dtype), exact_driver("gpu"))


def run_case(check, case):
    host_arguments(case, FLOAT32).map(pz.to_device, np.ndarray).into(check.run)
    pz.synchronize()


def run_largest_tile():
    with overriding(pz.default_driver(), OneTile(TILES[0], k_per_split=64)):
        run_case(all_checks()["matmul"], _LARGEST_TILE_CASE)
