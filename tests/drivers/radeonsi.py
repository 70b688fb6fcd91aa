"""What Mesa makes of our kernels for a Radeon that is not there."""

import json
import pickle
import subprocess

from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import LARGE
from puzzlelib.checks.tiles import OneTile, edge_cases, tiles_for
from puzzlelib.kernels.gemm.gpu_schedule import suits
from puzzlelib.kernels.gemm.tiles import Operands
from puzzlelib.opencl.dtypes import FLOAT32, FLOAT64
from puzzlelib.opencl.families import family_of
from tests.drivers.installs import CHIPS, python_on

# Products, convolutions and attention.
HOT = [name for name, check in all_checks().items() if check.flops]
HOT += ["conv_tail", "conv_tallies", "matrix_vector", "sparse_conv_in_int8"]
_NARROW = Operands(FLOAT32, None, (1, 1), (False, False))


def _target(chip):
    return gpu_target(CHIPS[chip])._replace(shuffles="khr", family=family_of(f"AMD (radeonsi, {chip})"))


def kernels_of(name, chip, samples=True):
    """Of the large case and of the samples, in each dtype but float64, which rusticl does not offer."""
    check, target = all_checks()[name], _target(chip)
    cases = [check.scaled(LARGE)] if check.scaled else []
    cases += check.samples if samples or not cases else []
    dtypes = [dtype for dtype in check.dtypes if dtype != FLOAT64]
    return [each.kernel for dtype in dtypes for case in cases for each in dry_run(check, case, dtype, target)]


def kernels_of_tiles(chip, tiles=None):
    target = _target(chip)
    return [
        launch.kernel
        for tile in tiles or [tile for tile in tiles_for(target, FLOAT32) if suits(target, _NARROW, tile)]
        for check, case in edge_cases(tile)
        for launch in dry_run(check, case, FLOAT32, target, OneTile(tile))
    ]


def scratch_of(kernels, mesa, chip):
    """The bytes of scratch memory that each work-item of each kernel needs."""
    kernels = list(dict.fromkeys(kernels))
    command = [python_on(mesa, chip), "-m", "tests.drivers.builder"]
    done = subprocess.run(command, input=pickle.dumps(kernels), capture_output=True, check=False)
    outcomes = dict(zip(kernels, map(json.loads, done.stdout.splitlines()), strict=False))
    if len(outcomes) < len(kernels):
        raise RuntimeError(f"Mesa aborted in {kernels[len(outcomes)].label}:\n{done.stderr.decode()[-2000:]}")
    if errors := [outcome for outcome in outcomes.values() if isinstance(outcome, str)]:
        raise RuntimeError("\n".join(errors))
    return outcomes
