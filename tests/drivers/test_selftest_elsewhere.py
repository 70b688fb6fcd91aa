"""The selftest and a training run, with other compilers than the embedded PoCL."""

import csv
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drivers.installs import python_on

ROOT = Path(__file__).parents[2]
MESAS = "mesa-25.0", "mesa-backports"
OTHERS = ["pocl-6", *(("pocl-7", "intel-cpu") if platform.machine() == "x86_64" else ())]


def run(python, *arguments, **variables):
    environ = os.environ | variables
    done = subprocess.run([python, *arguments], cwd=ROOT, env=environ, capture_output=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-6000:]
    return done.stdout


def selftest(name, schedule, *arguments):
    command = "-m", "puzzlelib", "selftest", "--json", *arguments
    done = subprocess.run(
        [python_on(name), *command], env=os.environ | {"PUZZLELIB_SCHEDULE": schedule}, capture_output=True
    )
    assert done.stdout, done.stderr.decode()[-6000:]
    report = json.loads(done.stdout)
    assert [failure for check in report["checks"] for failure in check["failures"]] == []
    assert report["passed"] and report["device"]["schedule"] == schedule
    return report


@pytest.mark.full
def test_every_kernel_on_debian_13s_mesa():
    report = selftest("mesa-25.0", "gpu", "--all-dtypes")
    assert report["device"]["driver"].startswith("25.0.7")
    assert {"float32", "float16", "int32"} <= {check["dtype"] for check in report["checks"]}


@pytest.mark.matrix
def test_every_kernel_on_its_backport():
    assert not selftest("mesa-backports", "gpu", "--all-dtypes")["device"]["driver"].startswith("25.0")


@pytest.mark.matrix
@pytest.mark.parametrize("schedule", ["gpu", "cpu"])
@pytest.mark.parametrize("name", OTHERS)
def test_every_kernel_on_a_cpu_driver(request, name, schedule):
    if (name, schedule) == ("pocl-6", "gpu"):
        request.applymarker(pytest.mark.xfail(reason="its compiler aborts on attention: pocl/pocl#1608"))
    selftest(name, schedule, "--all-dtypes")


@pytest.mark.matrix
@pytest.mark.parametrize("name", MESAS)
def test_the_cpu_schedules_workers_on_mesa(name):
    """No device gets this schedule on Mesa unasked, and building all of it there takes an hour."""
    report = selftest(name, "cpu", "matmul", "conv", "mul_tensor_batch", "direct", "sum", "batch_norm")
    assert report["device"]["compute_units"] > 1


@pytest.mark.matrix
@pytest.mark.parametrize("name", MESAS)
def test_hard_inputs_on_mesa(name):
    """Its optimizer is freer with infinities and with the order of additions than Clang's."""
    run(python_on(name), "-m", "pytest", "-k", "gpu", *ROOT.glob("tests/kernels/*/test_hard_inputs.py"))


@pytest.mark.matrix
def test_training_on_mesa_learns_what_it_does_on_pocl(tmp_path):
    def accuracy(python, folder):
        run(python, "-m", "puzzlelib", "train", "--epochs", "1", "--out", folder)
        with (folder / "metrics.csv").open() as file:
            return float(next(csv.DictReader(file))["val_accuracy"])

    on_pocl = accuracy(sys.executable, tmp_path / "pocl")
    assert on_pocl > 0.8
    assert accuracy(python_on("mesa-25.0"), tmp_path / "mesa") == pytest.approx(on_pocl, abs=0.02)
