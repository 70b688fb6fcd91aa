"""Sparse nets with the Trainer and the tuner."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.opencl import driver as driver_module
from puzzlelib.opencl import pool
from tests.autograd.oracle import assert_close, normal
from tests.modules.sparse.dense import cloud

pytestmark = pytest.mark.full


def trainer_of(compile=False, **options):
    pz.manual_seed(0)
    net = nn.SparseSequential(
        nn.SparseConv3d(8, 8, 2, 2, bias=False, indice_key="down"),
        nn.BatchNorm1d(8),
        nn.Tanh(),
        nn.SparseInverseConv3d(8, 8, 2, "down"),
        nn.Linear(8, 3),
    )

    def cost(y, target):
        return costs.MSELoss()(y.features, target)

    return pz.Trainer(
        pz.compile(net) if compile else net, cost, optim.SGD(net.parameters(), 0.2, 0.9), **options
    )


def step(trainer, count):
    return float(trainer.step(cloud(count, (16, 16, 16), channels=8), normal(2 * count, 3) / 9 + 1))


def test_compiled_and_in_half_it_learns_alike(any_driver):
    def losses(**options):
        trainer = trainer_of(**options)
        return [step(trainer, count) for count in (90, 70, 90, 80)]

    expected = losses()
    assert expected[-1] < expected[0] / 2
    assert_close(losses(compile=True), expected)
    assert_close(losses(precision="fp16"), expected, 3e-3)
    assert_close(losses(precision="bf16"), expected, 2e-2)
    assert trainer_of().predict(cloud(9, channels=8)).shape == (18, 3)


@pytest.mark.parametrize("compile", [False, True])
def test_new_voxel_counts_build_no_program_and_grow_no_memory(driver, monkeypatch, compile):
    driver = pz.Driver(schedule=driver.schedule)
    monkeypatch.setattr(pool, "_MOST_EXACT_SIZES", 8)  # to get there soon
    monkeypatch.setattr(pool, "_SMALLEST_ROUNDED", 64)
    monkeypatch.setattr(driver_module, "_default", driver)
    trainer, counts = (
        trainer_of(compile=compile),
        iter(np.random.default_rng(0).permutation(np.arange(1000, 1500))),
    )

    def after(steps):
        for _ in range(steps):
            step(trainer, int(next(counts)))
        return len(driver.runtime.programs), driver.pool.live + driver.pool.held

    (programs, _), (_, memory), (final_programs, final_memory) = after(2), after(30), after(20)
    assert final_programs == programs
    assert final_memory <= 1.05 * memory


def test_the_tuner_picks_among_the_algorithms(monkeypatch, tmp_path):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(driver_module, "_default", pz.Driver())
    net, x = nn.SparseSequential(*(nn.SubMConv3d(10, 10, 3, groups=2) for _ in "12")), cloud(channels=10)
    report = pz.tune(net, x, progress=False)
    assert report.sound
    assert sorted((each.problem.split()[1], each.tried) for each in report.results) == [
        ("sparse_conv", 3),
        ("sparse_conv_backward_data", 3),
    ]
    pz.default_driver().runtime.tuning.store(
        next(each.problem for each in report.results if "data" not in each.problem), (2,)
    )
    with pz.profile() as profile:
        net[0](cloud(20, channels=10))
    assert [launch.kernel for launch in profile.launches].count("sparse_conv") == 2
