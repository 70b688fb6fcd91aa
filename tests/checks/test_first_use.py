"""The check that a driver gets at its first use, and its cached verdict."""

import json
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib.checks import cores, first_use, selftest, verdicts
from puzzlelib.checks.unchecked import UncheckedDriver
from puzzlelib.cli import main
from puzzlelib.cli.diagnosis import trial
from puzzlelib.errors import BuildError, DeviceError, OutOfMemoryError
from puzzlelib.files import holding
from puzzlelib.kernels.pointwise.random import upcoming_stream
from puzzlelib.opencl import recording
from puzzlelib.opencl import target as target_module
from puzzlelib.opencl.intercept import Interceptor
from puzzlelib.opencl.programs import Programs
from tests.checks.planting import WRONG_MAP, plant, planting

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def first_time(monkeypatch, tmp_path):
    monkeypatch.delenv("PUZZLELIB_TRUST_DRIVER")
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PUZZLELIB_SCHEDULE", "cpu")
    monkeypatch.setattr(first_use, "_unwritten", {})


@pytest.fixture
def checks(monkeypatch):
    """Gains an entry for each check, which has only its first case."""
    runs, first = [], cores._cases()[:1]
    monkeypatch.setattr(cores, "_cases", lambda: runs.append(1) or first)
    return runs


def cached():
    return [json.loads(path.read_bytes())["state"] for path in verdicts.folder().glob("*.json")]


def fail_once():
    with pytest.MonkeyPatch.context() as patch:
        plant(*WRONG_MAP, patch.setattr)
        with pytest.raises(DeviceError, match="wrong results") as refusal:
            pz.Driver()
    return str(refusal.value)


def python(*lines):
    command = [sys.executable, "-c", "\n".join(lines)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("schedule", ["cpu", pytest.param("gpu", marks=pytest.mark.full)])
def test_todays_kernels_pass(schedule):
    pz.Driver(schedule=schedule)
    assert cached() == ["passed"]


@pytest.mark.parametrize(
    ("core", "kernel", "right", "wrong"),
    [
        ("map", "add", *WRONG_MAP),
        ("map", "add", "(count < x)", "(count < x) & (count < 65535)"),
        ("reduction", "sum", "MERGE(four[2], four[3])", "MERGE(four[2], four[2])"),
        ("GEMM", "matmul", "k = 0; k < k_count; k++", "k = 1; k < k_count; k++"),
        ("implicit convolution", "conv", "+ m->axis[a].origin;", ";"),
        ("direct convolution", "direct_forward", "sums.of[i][v] + shift[v]", "sums.of[i][v]"),
        ("direct convolution", "direct_weights", "d + i] += sums.of[i][v]", "d + i] -= sums.of[i][v]"),
        ("multi-tensor", "adam", "chunk.partner += chunk.entry->offset[OWN - 1] +", "chunk.partner += 1 +"),
        ("multi-tensor", "find_overflow", "PICK_SLOT(115)", "case 115: chunk.own = tensor0; break;"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_a_wrong_kernel_is_named(monkeypatch, core, kernel, right, wrong):
    own = [case for case in cores._cases() if case[0] == core]
    monkeypatch.setattr(cores, "_cases", lambda: own)
    plant(right, wrong, monkeypatch.setattr)
    with pytest.raises(DeviceError, match=f"wrong results.* in the {core} kernel {kernel}"):
        pz.Driver()


def test_a_failure_says_what_to_do_and_outlasts_a_lucky_run(checks):
    message, device = fail_once(), UncheckedDriver().device
    for part in device.platform.name, device.driver_version, device.name, "Update", "TRUST_DRIVER=1":
        assert part in message
    with pytest.raises(DeviceError) as again:
        pz.Driver()
    assert (str(again.value), len(checks)) == (message, 1)


def test_the_override_neither_checks_nor_clears(checks, monkeypatch):
    monkeypatch.setenv("PUZZLELIB_TRUST_DRIVER", "1")
    pz.Driver()
    assert not checks
    monkeypatch.setenv("PUZZLELIB_TRUST_DRIVER", "false")
    fail_once()
    monkeypatch.setenv("PUZZLELIB_TRUST_DRIVER", "1")
    pz.Driver()
    assert cached() == ["failed"]


@pytest.fixture
def offer(monkeypatch):
    """Makes the device offer some shuffles. Only the collectives are checked."""

    def offer(kind):
        for module in cores, first_use:
            monkeypatch.setattr(module, "offered_shuffles", lambda device: kind)

    monkeypatch.setenv("PUZZLELIB_SCHEDULE", "gpu")
    monkeypatch.setattr("puzzlelib.opencl.target.sub_group_of", lambda device: 32)
    monkeypatch.setattr(cores, "_cases", list)
    return offer


def test_shuffles_are_used_once_they_have_passed(offer, monkeypatch):
    def shuffles(trusted):
        monkeypatch.setenv("PUZZLELIB_TRUST_DRIVER", trusted)
        return pz.Driver().runtime.target.shuffles

    offer("stand_in")
    assert [shuffles("1"), shuffles(""), selftest.open_driver().runtime.target.shuffles] == [
        "none",
        "stand_in",
        "stand_in",
    ]
    monkeypatch.setattr(Programs, "_obtain", lambda *_: pytest.fail("it built something"))
    assert [shuffles(""), shuffles("1")] == ["stand_in", "stand_in"]


@pytest.mark.parametrize(
    "kind", ["amd", pytest.param("stand_in", marks=pytest.mark.full)], ids=["no build", "narrower sub-groups"]
)
def test_shuffles_that_fail_are_left_out(offer, monkeypatch, kind):
    offer(kind)
    plant("(mask) & (SUB_GROUP - 1)", "(mask) & 15", monkeypatch.setattr)
    assert (pz.Driver().runtime.target.shuffles, cached()) == ("none", ["passed"])


def test_shuffles_are_not_tried_after_a_crash(offer):
    offer("stand_in")
    verdicts.write(verdicts.path_for(UncheckedDriver()), verdicts.Verdict("running", "the shuffle kernels"))
    with pytest.warns(UserWarning, match="ended while it checked the shuffle kernels"):
        assert pz.Driver().runtime.target.shuffles == "none"


@pytest.fixture
def rdna4(monkeypatch):
    """Makes the device offer that instruction. Gives a function that opens a Driver and tells its path."""
    for module in cores, first_use, selftest, target_module:
        monkeypatch.setattr(module, "matrix_of", lambda device: "rdna4")
    monkeypatch.setenv("PUZZLELIB_SCHEDULE", "gpu")
    first = cores._matrix_cases("rdna4")[:1]
    monkeypatch.setattr(cores, "_cases", list)
    monkeypatch.setattr(cores, "_matrix_cases", lambda family: first)

    def path(wanted="auto", trusted=""):
        monkeypatch.setenv("PUZZLELIB_MATRIX", wanted)
        monkeypatch.setenv("PUZZLELIB_TRUST_DRIVER", trusted)
        target = pz.Driver().runtime.target
        return target.matrix + "?" * target.matrix_stand_in

    return path


WORKING_MATRIX = "#ifdef MATRIX_STAND_IN", "#if 1"


def test_matrix_instructions_are_used_once_they_have_passed(rdna4, monkeypatch):
    plant(*WORKING_MATRIX, monkeypatch.setattr)
    assert [rdna4("off"), rdna4("cdna"), rdna4(trusted="1"), rdna4("rdna4", "1")] == [
        "none",
        "cdna?",
        "none",
        "rdna4",
    ]
    assert cached() == ["passed"]
    assert (rdna4(), selftest.open_driver().runtime.target.matrix) == ("rdna4", "rdna4")
    monkeypatch.setattr(Programs, "_obtain", lambda *_: pytest.fail("it built something"))
    assert [rdna4(), rdna4("rdna4"), rdna4(trusted="1"), rdna4("off")] == ["rdna4", "rdna4", "rdna4", "none"]


def test_matrix_instructions_that_do_not_build_are_left_out(rdna4):
    for wanted in "auto", "rdna4":
        with pytest.warns(UserWarning, match="rdna4 matrix instructions failed.*matmul_mma did not build"):
            assert rdna4(wanted) == "none"
    assert sorted(cached()) == ["failed", "passed"]


def test_the_selftest_fails_where_matrix_instructions_do(rdna4):
    with pytest.warns(UserWarning, match="matrix instructions failed"):
        driver = selftest.open_driver()
    outcome = next(selftest.plan(driver, [], thorough=False))()
    assert outcome.name == "rdna4 matrix instructions" and "did not build" in outcome.failures[0]


@pytest.mark.full
def test_matrix_instructions_with_other_lanes_are_left_out(rdna4, monkeypatch):
    plant(*WORKING_MATRIX, monkeypatch.setattr)
    plant("exchange + SUM_ROW(i) * 8", "exchange + (2 * i + LANE / 16) * 8", monkeypatch.setattr)
    with pytest.warns(UserWarning, match="in the matrix kernel matmul_mma"):
        assert rdna4() == "none"


def test_matrix_instructions_are_not_tried_after_a_crash(rdna4, monkeypatch):
    path = verdicts.matrix_path(verdicts.path_for(UncheckedDriver()))
    verdicts.write(path, verdicts.Verdict("running", "the matrix kernels"))
    monkeypatch.setattr(cores, "check_matrix", lambda *_: pytest.fail("they were tried"))
    for _ in range(2):
        with pytest.warns(UserWarning, match="a process ended while it checked the matrix kernels"):
            assert rdna4() == "none"


def test_threads_and_later_drivers_share_one_check(checks):
    threads = [threading.Thread(target=pz.Driver) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    pz.Driver()
    assert (len(checks), cached()) == (1, ["passed"])


def test_each_device_driver_and_schedule_has_its_own_verdict():
    def path(schedule="cpu", platform="rusticl", release="3.0", **changes):
        device = {"name": "RX 580", "version": "3.0", "driver_version": "25.0.7"} | changes
        device = SimpleNamespace(platform=SimpleNamespace(name=platform, version=release), **device)
        return verdicts.path_for(
            SimpleNamespace(device=device, runtime=SimpleNamespace(target=target._replace(schedule=schedule)))
        )

    target = UncheckedDriver().runtime.target
    others = [{"schedule": "gpu"}, {"platform": "AMD"}, {"release": "2.1"}, {"name": "RX 570"}]
    paths = [path(**each) for each in [{}, {"driver_version": "25.1"}, *others]]
    target = target._replace(shuffles="khr", memory_bytes=1)
    assert len(set(paths)) == len(paths) and path() == paths[0]


def test_an_upgrade_of_our_kernels_checks_again(checks, monkeypatch, tmp_path):
    (source := tmp_path / "kernels/include/vector.cl").parent.mkdir(parents=True)
    source.write_text("before")
    monkeypatch.setattr(verdicts, "_PACKAGE", str(tmp_path))
    fail_once()
    source.write_text("afterwards")
    pz.Driver()
    assert (len(checks), cached()) == (2, ["passed"])


def test_a_damaged_or_newer_verdict_is_replaced(checks):
    path = verdicts.path_for(pz.Driver())
    good = json.loads(path.read_bytes())
    changes = {"version": 2}, {"state": "fine"}, {"files": None}, {"files": {"\0": 1}}
    contents = [b"", b"\xff{", b"[" * 50_000, *(json.dumps(good | each).encode() for each in changes)]
    for content in contents:
        path.write_bytes(content)
        pz.Driver()
        assert json.loads(path.read_bytes()) == good
    assert len(checks) == 1 + len(contents)


def test_without_a_cache_a_process_checks_once(checks, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path / "file/cache"))
    pz.Driver(), pz.Driver()
    assert len(checks) == 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, OutOfMemoryError, BuildError])
def test_other_errors_are_no_verdict(checks, error):
    def stop(self, kernel):
        raise error("the cause")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Programs, "_obtain", stop)
        with pytest.raises(error, match="the cause") as caught:
            pz.Driver()
    assert ("puzzlelib doctor" in str(caught.value)) == (error is BuildError)
    assert cached() == []
    pz.Driver()
    assert cached() == ["passed"]


def test_a_process_that_dies_in_the_check_tells_the_next(checks):
    dying = "import os, puzzlelib as pz; pz.opencl.programs.Programs._obtain = lambda *_: os._exit(9)"
    assert python(dying, "pz.Driver()").returncode == 9
    with pytest.warns(UserWarning, match="ended while it checked the map kernels"):
        pz.Driver()
    assert cached() == ["passed"]


def test_a_rank_that_is_checking_is_not_taken_for_dead(checks):
    verdicts.write(verdicts.path_for(UncheckedDriver()), verdicts.Verdict("running", "the map kernels"))
    with holding(verdicts.folder()), warnings.catch_warnings(action="error"):
        pz.Driver()
    assert cached() == ["passed"]


def test_the_check_leaves_no_trace():
    class Watcher(Interceptor):
        call = launch = read = lambda *_: pytest.fail("it was shown something")

    watcher = Watcher()
    queue, stream = cl.CommandQueue(UncheckedDriver().context), upcoming_stream()
    with pz.no_grad(), recording.intercepting(watcher), np.errstate(all="raise"):
        driver = pz.Driver(queue, memory_limit=0)
        assert (recording.state.enabled, recording.state.interceptors.members) == (False, (watcher,))
    assert cached() == ["passed"] and upcoming_stream() == stream and recording.state.enabled
    assert (driver.pool.peak, driver.pool.held, len(driver.runtime.programs)) == (0, 0, 0)


def test_the_users_memory_limit_is_not_the_checks(monkeypatch):
    monkeypatch.setenv("PUZZLELIB_MEMORY_LIMIT", "6")
    assert pz.Driver().pool.limit == 6
    assert cached() == ["passed"]


def test_a_cached_verdict_imports_no_records(checks):
    pz.Driver()
    result = python(
        "import sys, puzzlelib as pz; pz.Driver()",
        "print([name for name in sys.modules if 'checks.records.' in name or 'checks.cores' in name])",
    )
    assert result.stdout == "[]\n", result.stderr


@pytest.mark.full
def test_commands_on_a_failing_driver():
    def command(*arguments):
        run = f"from puzzlelib.cli import main; raise SystemExit(main({arguments!r}))"
        return python(planting(*WRONG_MAP), run)

    refused = command("train", "--epochs", "1")
    assert refused.returncode == 1 and "Traceback" not in refused.stderr
    assert "wrong results, so puzzlelib does not use it: in the map kernel" in refused.stderr
    assert command("devices").returncode == 0
    assert "0 passed, 1 failed" in command("selftest", "relu").stdout


@pytest.mark.full
def test_doctor_finds_a_wrong_kernel_whatever_is_cached(checks, monkeypatch, capsys):
    pz.Driver()
    monkeypatch.setenv("PUZZLELIB_TRUST_DRIVER", "1")
    monkeypatch.setattr(trial, "_PROBE", f"{planting(*WRONG_MAP)}; {trial._PROBE}")
    assert main(["doctor"]) == 1
    output = " ".join(capsys.readouterr().out.split())
    assert "wrong results: in the map kernel" in output and "use it anyway. Fix: Update the driver" in output
    assert cached() == []


def test_doctor_frees_a_mended_driver(checks, capsys):
    fail_once()
    verdicts.write(verdicts.matrix_path(verdicts.path_for(UncheckedDriver())), cores.matrix_failure("wrong"))
    assert main(["doctor"]) == 0 and "verdict is dropped" in capsys.readouterr().out
    pz.Driver()
    assert cached() == ["passed"]


def test_doctor_names_the_kernels_at_which_a_driver_dies(monkeypatch, capsys):
    dying = "import os, puzzlelib as pz; pz.opencl.programs.Programs._obtain = lambda *_: os.abort()"
    monkeypatch.setattr(trial, "_PROBE", f"{dying}; {trial._PROBE}")
    assert main(["doctor"]) == 1
    assert "did not get through the map kernels. Fix: Update" in " ".join(capsys.readouterr().out.split())


def test_doctor_waits_while_a_driver_makes_progress(tmp_path):
    def waits(reports):
        def wait(timeout):
            waited.append(os.write(output.fileno(), b"." * (len(waited) < reports)))
            raise subprocess.TimeoutExpired([], timeout)

        waited = []
        with (tmp_path / "output").open("wb") as output, pytest.raises(subprocess.TimeoutExpired):
            trial._wait(SimpleNamespace(wait=wait, args=[]), output.fileno(), 60)
        return len(waited)

    assert (waits(0), waits(3), waits(1000)) == (1, 4, trial._MOST_WAITS)
