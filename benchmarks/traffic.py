"""The bytes that memory-bound kernels move on the GPU schedule, as Oclgrind counts them, and their bounds."""

import re
from enum import Enum, auto
from typing import NamedTuple

import puzzlelib as pz
from benchmarks.simulation import bytes_in, run_case, simulate
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, DryRun, bytes_needed
from puzzlelib.checks.record import SMALL
from puzzlelib.kernels.gemm.choice import forget_tiles
from puzzlelib.opencl.dtypes import FLOAT32

MEMORY_BOUND = [name for name, check in all_checks().items() if check.scaled and not check.flops]
_SLACK = 1.1  # for partial sums and the edges of tiles
_MOST = 7  # times the needed bytes, whatever the cause


class Cause(Enum):
    """Why a kernel moves more than it needs."""

    BROADCAST = auto()  # a small operand is read again, from the cache, for each vector of the large one
    BILINEAR = auto()  # each sample reads four pixels, which its neighbours have brought into the cache
    PASSES = auto()  # several launches, which hand their results on through global memory


# Bytes moved over bytes needed, as measured. An entry keeps its kernel from getting worse, and permits
# nothing: the ceiling follows from the sizes of the Tensors.
EXCESS = {
    "adaptive_max_pool_backward": (1.5, Cause.BROADCAST),
    "add_vec_to_mat": (1.49, Cause.BROADCAST),
    "few_rows": (1.24, Cause.BROADCAST),
    "matrix_vector": (1.24, Cause.BROADCAST),
    "one_hot": (2.03, Cause.BROADCAST),
    "outer_batch": (1.9, Cause.BROADCAST),
    "search_sorted": (1.67, Cause.BROADCAST),
    "sparse_avg_pool": (1.6, Cause.BROADCAST),
    "tile": (1.33, Cause.BROADCAST),
    "affine_sample": (1.96, Cause.BILINEAR),
    "affine_backward_theta": (2.49, Cause.BILINEAR),
    "grid_sample": (2.41, Cause.BILINEAR),
    "grid_sample_backward_grid": (2.33, Cause.BILINEAR),
    "affine_backward_data": (5.83, Cause.PASSES),
    "grid_sample_backward_data": (6.51, Cause.PASSES),
    "gather_backward": (2.54, Cause.PASSES),
    "lcn_backward": (3.01, Cause.PASSES),
    "max_unpool": (2.67, Cause.PASSES),
    "sort_keys": (3.02, Cause.PASSES),
}


class Traffic(NamedTuple):
    """In bytes."""

    moved: int
    needed: int
    largest: int  # of the arguments and results
    launched: int  # the Tensors of all launches, each once a launch

    @property
    def ratio(self):
        return self.moved / self.needed

    def ceiling(self, cause):
        if cause is Cause.PASSES:
            return min(_SLACK * self.launched + self.largest, _MOST * self.needed)
        return _SLACK * self.needed + self.largest * (3 if cause is Cause.BILINEAR else 1)


def is_within_bounds(name, traffic):
    """Too little is wrong as well: a bound that is far away holds nothing."""
    if name not in EXCESS:
        return 0.95 <= traffic.ratio <= _SLACK
    known, cause = EXCESS[name]
    return 0.95 <= traffic.ratio / known <= 1.05 and traffic.moved <= traffic.ceiling(cause)


def measure(names, runs=1):
    calls = [f"run_small({name!r}, {runs})" for name in names]
    output = simulate("\n".join(["from benchmarks.traffic import run_small", *calls]), "--inst-counts")
    parts = re.split(r"^sizes: (.*)$", output, flags=re.M)
    return {
        name: Traffic(sum(bytes_in(counts)), *map(int, sizes.split()))
        for name, counts, sizes in zip(names, parts[:-1:2], parts[1::2], strict=True)
    }


class _Sizing(DryRun):
    launched = 0

    def launch(self, runtime, launch, arguments, writes):
        self.launched += sum(tensor.nbytes for tensor in tensors_in(tuple(arguments)))
        return True


def run_small(name, runs):
    """Inside the simulator, on a GPU that is scaled down with the problem: so it plans as for a large one."""
    check, driver = all_checks()[name], pz.default_driver()
    family = driver.runtime.target.family._replace(resident_items=128)
    driver.runtime.target = driver.runtime.target._replace(compute_units=1, family=family)
    forget_tiles(driver)
    case, sizing = check.scaled(SMALL), _Sizing()
    for _ in range(runs):
        run_case(check, case)
    largest = max(
        tensor.nbytes for tensor in DryDriver(driver.runtime.target, dry=sizing).run(check, case, FLOAT32)
    )
    print("sizes:", bytes_needed(check, case, FLOAT32), largest, sizing.launched, flush=True)
