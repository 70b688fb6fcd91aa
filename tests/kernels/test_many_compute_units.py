"""Plans for devices as wide as an H100 and an MI300X, or a CPU with as many cores, on this device."""

import weakref

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, DryRun, dry_run, gpu_target
from puzzlelib.checks.record import LARGE, SMALL, Case, normal
from puzzlelib.checks.verify import verify
from puzzlelib.opencl import driver as driver_module
from puzzlelib.opencl.dtypes import FLOAT32

CHECKS = all_checks()
MIB = 1 << 20
# Few results and long sums, on programs that the records' samples build.
SPLIT = {
    "attention": Case(normal(1, 1, 70, 19), normal(1, 1, 5000, 19), normal(1, 1, 5000, 6)),
    "attention_backward": Case(
        *(normal(1, 2, *shape) for shape in [(600, 6), (600, 19), (530, 19), (530, 6)]), is_causal=True
    ),
    "matmul": Case(normal(9, 40_001), normal(40_001, 19)),
    "sum": Case(normal(3, 400_001), 1),
}

each_width = pytest.mark.parametrize("units", [132, 304])
each_schedule = pytest.mark.parametrize("schedule", ["cpu", "gpu"])


def widen(driver, units, monkeypatch):
    """The Driver keeps its programs, and forgets the tiles that it chose for its own width."""
    monkeypatch.setattr(driver.runtime, "target", driver.runtime.target._replace(compute_units=units))
    monkeypatch.setattr(driver.runtime, "memo", {})


def target_of(schedule, units):
    return gpu_target("cdna" if schedule == "gpu" else "other", units)._replace(schedule=schedule)


class Meter(DryRun):
    """Finds the most bytes that are in use at once."""

    live = peak = 0

    def allocate(self, runtime, size):
        self.live += size
        self.peak = max(self.peak, self.live)
        weakref.finalize(storage := super().allocate(runtime, size), self._free, size)
        return storage

    def _free(self, size):
        self.live -= size


def peak(check, case, schedule, units):
    DryDriver(target_of(schedule, units), dry=(meter := Meter())).run(check, case, check.dtypes[0])
    return meter.peak


def heads(count, length, depth=64):
    """The arguments of attention_backward."""
    return Case(*(normal(1, count, length, depth) for _ in range(4)))


@pytest.mark.full
@each_width
@pytest.mark.parametrize("name", CHECKS)
def test_samples_match_numpy(driver, name, units, monkeypatch):
    widen(driver, units, monkeypatch)
    check = CHECKS[name]
    cases = [*check.samples, *([check.scaled(SMALL)] if check.scaled else [])]
    assert max(verify(check, case, check.dtypes[0], driver) for case in cases) <= 1


@each_width
@pytest.mark.parametrize("name", SPLIT)
def test_problems_that_are_split_for_many_units_match_numpy(driver, name, units, monkeypatch):
    check, case = CHECKS[name], SPLIT[name]
    narrow, wide = (
        sum(
            each.groups
            for each in dry_run(check, case, FLOAT32, driver.runtime.target._replace(compute_units=n))
        )
        for n in (2, units)
    )
    assert wide > narrow
    widen(driver, units, monkeypatch)
    assert verify(check, case, FLOAT32, driver) <= 1


@each_schedule
def test_small_problems_take_no_workspace_for_units_that_they_cannot_use(schedule):
    growth = {
        name: peak(check, case, schedule, 304) - peak(check, case, schedule, 2)
        for name, check in CHECKS.items()
        for case in [check.scaled(SMALL) if check.scaled else check.samples[0]]
    }
    assert {name: size for name, size in growth.items() if size > 12 * MIB} == {}


@pytest.mark.full
@each_width
@each_schedule
def test_large_problems_take_a_bounded_workspace_for_each_unit(schedule, units):
    growth = {
        name: peak(check, case, schedule, units) - peak(check, case, schedule, 2)
        for name, check in CHECKS.items()
        if check.scaled
        for case in [check.scaled(LARGE)]
    }
    assert {name: size for name, size in growth.items() if size > 1.5 * MIB * units} == {}


@pytest.mark.parametrize("units", [8, 20, 36, 60, 132, 304])
@pytest.mark.parametrize("count", [1, 2, 12])
def test_the_memory_of_attention_is_linear_in_the_length(count, units):
    lengths = np.array([512, 2048, 65536])
    peaks = [peak(CHECKS["attention_backward"], heads(count, int(n)), "gpu", units) for n in lengths]
    copies = peaks / (lengths * count * 64 * FLOAT32.itemsize)  # of the query
    assert copies.max() < 33
    assert copies.max() < 1.01 * copies[0]


@each_width
@pytest.mark.parametrize("length", [512, 8192])
def test_attention_still_has_a_task_for_each_unit(length, units):
    launches = dry_run(CHECKS["attention_backward"], heads(5, length), FLOAT32, target_of("gpu", units))
    (backward,) = (launch for launch in launches if launch.kernel.function == "attention_backward")
    assert backward.groups >= units


@each_width
def test_a_large_product_still_has_a_worker_for_each_core(units):
    case = Case(normal(1024, 1024), normal(1024, 1024))
    assert dry_run(CHECKS["matmul"], case, FLOAT32, target_of("cpu", units))[0].groups > 0.8 * units


def test_tuning_a_small_net_on_a_large_cpu_needs_little_memory(monkeypatch, tmp_path):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(driver_module, "_default", driver := pz.Driver(schedule="cpu", memory_limit=8 * MIB))
    widen(driver, 132, monkeypatch)
    report = pz.tune(nn.Linear(128, 512).eval(), pz.ones((8, 128)), budget=1e6, progress=False)
    assert [(each.tried > 1, each.discarded) for each in report.results] == [(True, [])]
