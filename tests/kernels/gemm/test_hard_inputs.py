"""Inputs that toolkits get wrong and that a check record cannot express."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, dry_run, gpu_target
from puzzlelib.checks.record import Case, normal
from puzzlelib.checks.tables import Overrides, overriding
from puzzlelib.errors import ArgumentError
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl.dtypes import FLOAT32

random = np.random.default_rng


def floats(values):
    return pz.to_device(np.array(values, np.float32))


def test_matmul_refuses_to_overwrite_its_operand(any_driver):
    a = pz.ones((3, 3))
    with pytest.raises(ArgumentError, match="shares memory"):
        kernels.matmul(a, pz.ones((3, 3)), out=a)


@pytest.mark.parametrize("driver", ["gpu"], indirect=True)
def test_the_tile_does_not_change_the_bits(driver):
    a, b = (floats(random(seed).standard_normal((75, 75))) for seed in (1, 2))
    with overriding(driver, table := Overrides()):
        kernels.matmul(a, b)
    results = []
    for tile in TILES[5], TILES[6]:
        with overriding(driver, Overrides(dict.fromkeys(table.asked, (*tile, 48)))):
            results.append(kernels.matmul(a, b).get().tobytes())
    assert results[0] == results[1]


def test_a_small_batch_that_keeps_coming_gets_its_own_tile():
    def run(driver, rows):
        driver.run(all_checks()["matmul"], Case(normal(rows, 4096), normal(4096, 4096)), FLOAT32)
        return next(each.kernel for each in reversed(driver.launches) if each.kernel.function == "gemm")

    driver = DryDriver(gpu_target("rdna"))
    epochs = {run(driver, rows) for _ in range(100) for rows in (512, 9)}
    serving = [run(driver, 9) for _ in range(100)]
    assert len(epochs) == 1
    assert serving[-1] == run(DryDriver(gpu_target("rdna")), 9) != serving[0]


def test_the_workspace_for_splits_stays_small_beside_a_large_result():
    case = Case(normal(65536, 4096), normal(65536, 16384), transpose_a=True)
    assert len(dry_run(all_checks()["matmul"], case, FLOAT32, gpu_target("rdna"))) == 1
