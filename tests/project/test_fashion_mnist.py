"""The main job, on the full data set."""

from pathlib import Path

import pytest

import puzzlelib as pz
from benchmarks.precision import accuracy
from puzzlelib.cli import main
from puzzlelib.opencl import driver as driver_module

DEBIAN = Path("/usr/share/datasets/fashion-mnist")

pytestmark = pytest.mark.skipif(not DEBIAN.is_dir(), reason="needs Debian's dataset-fashion-mnist")


@pytest.mark.full
def test_three_epochs_reach_ninety_percent(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(driver_module, "_default", pz.Driver(debug=False))
    assert main(["train", "--data", "fashion-mnist", "--epochs", "3", "--out", str(tmp_path)]) == 0
    assert "10,000 validation images" in capsys.readouterr().out
    assert float((tmp_path / "metrics.csv").read_text().splitlines()[-1].split(",")[3]) >= 0.9


@pytest.mark.sweep
def test_half_and_bfloat16_end_within_half_a_point_of_float32(monkeypatch):
    monkeypatch.setattr(driver_module, "_default", pz.Driver(debug=False))
    single, *narrow = map(accuracy, ("fp32", "fp16", "bf16"))
    assert narrow == pytest.approx([single] * 2, abs=0.005)
