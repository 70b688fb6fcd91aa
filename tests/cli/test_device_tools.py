"""selftest, bench and tune, as commands."""

import dataclasses
import json
import re

import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.checks import all_checks, selftest
from puzzlelib.cli import main
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl import driver as driver_module


@pytest.fixture
def broken_relu(monkeypatch):
    monkeypatch.setitem(
        all_checks(), "relu", dataclasses.replace(all_checks()["relu"], run=lambda x: kernels.relu(x) * 2)
    )


@pytest.fixture
def small_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        driver_module, "_default", pz.Driver(schedule="cpu", memory_limit=64 << 20, debug=False)
    )


def test_selftest_prints_a_row_for_each_check(capsys):
    assert main(["selftest", "relu", "softmax"]) == 0
    output = capsys.readouterr().out
    assert re.search(r"^relu +float32 +2 +0\.000 +ok$", output, re.M)
    assert "2 passed, 0 failed" in output


def test_selftest_fails_and_names_the_case(broken_relu, capsys):
    assert main(["selftest", "relu", "relu_backward"]) == 1
    output = capsys.readouterr().out
    assert re.search(r"FAILED\n +relu\(\[7×151\]\): result 0 is", output)
    assert "1 passed, 1 failed" in output


def test_the_json_report_is_all_that_is_printed(broken_relu, capsys):
    assert main(["selftest", "--json", "relu", "relu_backward"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["version"], report["passed"], report["software"]["puzzlelib"]) == (
        1,
        False,
        pz.__version__,
    )
    assert [(check["name"], check["passed"]) for check in report["checks"]] == [
        ("relu", False),
        ("relu_backward", True),
    ]
    assert report["device"]["driver"]


def test_a_whole_selftest_has_every_check_and_on_the_gpu_schedule_every_tile(driver):
    steps = list(selftest.plan(driver, [], thorough=False))
    checks = [check for check in all_checks().values() if driver.schedule == "gpu" or not check.gpu_only]
    assert len(steps) == len(checks) + len(TILES) * (driver.schedule == "gpu")


@pytest.mark.parametrize("command", ["selftest", "bench"])
def test_an_unknown_name_lists_the_known_ones(command, capsys):
    assert main([command, "rellu"]) == 1
    assert re.search("no check named 'rellu'.* relu,", capsys.readouterr().err)


def test_bench_prints_peaks_and_shares_and_passes_over_what_does_not_fit(small_driver, capsys):
    assert main(["bench", "max", "relu"]) == 0
    output = capsys.readouterr().out
    assert re.search(r"Peak: [\d,]+ GFLOP/s in float32, [\d,.]+ GB/s", output)
    assert re.search(r"^max +[\d.]+ +[\d.]+ GB/s +\d+% +\[4096×1000\]", output, re.M)
    assert re.search(r"^relu +does not fit in memory", output, re.M)


@pytest.mark.full
def test_tune_takes_a_precision(small_driver, tmp_path):
    assert main(["tune", "--model", "mlp", "--image", "1", "4", "4", "--precision", "bf16"]) == 0
    (choices,) = json.loads((tmp_path / "tuning.json").read_text())["devices"].values()
    assert choices and all("bfloat16" in key for key in choices)


@pytest.mark.full
def test_tune_stores_a_table_for_the_model(small_driver, tmp_path, capsys):
    assert main(["tune", "--batch-size", "2", "--image", "1", "4", "4", "--budget", "1e6"]) == 0
    (choices,) = json.loads((tmp_path / "tuning.json").read_text())["devices"].values()
    assert "cpu conv float32 2x1x1x32 4/3/1/1/1+1 4/3/1/1/1+1 algorithm" in choices
    assert f"Stored {len(choices)} choices" in capsys.readouterr().out
