"""The tuning table on disk."""

import json
import shutil
from pathlib import Path

import pytest

from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, dry_run, gpu_target
from puzzlelib.checks.record import Case, normal
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.errors import FileError
from puzzlelib.kernels.gemm import cpu_schedule
from puzzlelib.opencl.dtypes import FLOAT32
from puzzlelib.opencl.tuning import TuningTable

VERSION_1 = Path(__file__).with_name("tuning-version-1.json")
DEVICE = "A GPU | A platform | 1.0"
MATMUL = Case(normal(256, 512), normal(512, 128))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path))
    return tmp_path / "tuning.json"


def groups(name, case, table, schedule="gpu"):
    target = gpu_target("rdna")._replace(schedule=schedule)
    return dry_run(all_checks()[name], case, FLOAT32, target, table)[0].groups


def test_a_version_1_table_still_steers_the_kernels(path, monkeypatch):
    shutil.copy(VERSION_1, path)
    table = TuningTable(DEVICE)
    assert groups("matmul", MATMUL, table) == (256 // 128) * (128 // 64) * (512 // 48 + 1)
    monkeypatch.setattr(cpu_schedule, "_WORKER_COST", 1)  # a worker for each task
    assert groups("matmul", MATMUL, table, "cpu") == (256 // 64) * (128 // 48 + 1) * (512 // 256)
    assert groups("conv", Layer((2, 8, 8, 8), (16, 8, 3, 3), padding=1).forward(), table) == (16 // 4) * (
        128 // 64
    )


def test_another_driver_version_does_not_use_it(path):
    shutil.copy(VERSION_1, path)
    assert TuningTable(DEVICE.replace("1.0", "1.1")).choices == {}


def test_storing_keeps_what_others_stored_meanwhile(path):
    first, second, other = TuningTable("a"), TuningTable("a"), TuningTable("b")
    first.store("x", (1,))
    other.store("x", (2,))
    second.store("y", (3, 4))
    assert json.loads(path.read_text()) == {
        "version": 1,
        "devices": {"a": {"x": [1], "y": [3, 4]}, "b": {"x": [2]}},
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (VERSION_1.read_bytes()[:90], "damaged"),
        (b"\xff\xfe\x00junk", "damaged"),
        (b"[]", "damaged"),
        (b'{"version": 1, "devices": {"a": {"x": [1.5]}}}', "damaged"),
        (b'{"version": 1, "devices": {"a": []}}', "damaged"),
        (b'{"version": 2, "devices": {}}', "newer puzzlelib"),
    ],
)
def test_an_unreadable_table_is_reported_ignored_and_not_lost(path, content, cause):
    path.write_bytes(content)
    with pytest.warns(UserWarning, match=f"tuning.json .*{cause}"):
        table = TuningTable("a")
    assert table.choices == {}
    table.store("x", (1,))
    assert TuningTable("a").choices == {"x": (1,)}
    assert path.with_suffix(".unreadable-1.json").read_bytes() == content


@pytest.mark.parametrize("schedule", ["gpu", "cpu"])
@pytest.mark.parametrize(
    "choice", [(), (0, 0, 0), (4096, 48, 128), (128, 128, 8, 8, 8, 7), (96, 96, 6, 6, 8, 16)]
)
def test_an_invalid_entry_is_reported_once_and_ignored(path, schedule, choice):
    shutil.copy(VERSION_1, path)
    table = TuningTable(DEVICE)
    table.choices = dict.fromkeys(table.choices, choice)
    with pytest.warns(UserWarning, match="invalid entry"):
        assert groups("matmul", MATMUL, table, schedule) == groups("matmul", MATMUL, None, schedule)
    groups("matmul", MATMUL, table, schedule)


def test_a_short_batch_keeps_the_tuned_program(path):
    shutil.copy(VERSION_1, path)
    driver = DryDriver(gpu_target("rdna"), TuningTable(DEVICE))
    for case in MATMUL, Case(normal(9, 512), normal(512, 128)):
        driver.run(all_checks()["matmul"], case, FLOAT32)
    assert len({launch.kernel.source for launch in driver.launches}) == 1


def test_an_unwritable_folder_is_named(path, monkeypatch):
    path.write_text("a file")
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(path / "below"))
    with pytest.raises(FileError, match="cannot write the tuning table"):
        TuningTable("a").store("x", (1,))
