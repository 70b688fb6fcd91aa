"""`python -m benchmarks.gpu`, without a GPU. Nothing here depends on a time."""

import contextlib
import math
import time
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.gpu import table
from benchmarks.gpu.__main__ import main
from benchmarks.gpu.cards import Card, same_card
from benchmarks.gpu.comparing import relative_errors
from benchmarks.gpu.rows import ROWS
from benchmarks.gpu.workers import Failed, Worker

COLUMNS = (
    "ours",
    "device",
    "host",
    "launches",
    "strict",
    "over strict",
    "fast",
    "over fast",
    "error",
    "target",
)


def cells_of(line):
    name, *cells, verdict = (each.strip() for each in line.strip("|").split("|"))
    return name, {key: float(x) for key, x in zip(COLUMNS, cells, strict=True) if x} | {"verdict": verdict}


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def run(*arguments):
        code, text = main(["--tiny", "--budget", "1e5", *arguments]), capsys.readouterr().out
        return code, text, dict(map(cells_of, [line for line in text.splitlines() if line[:1] == "|"][2:]))

    return run


SOME = "gemm-1024-tn", "one-row-fp16", "attention", "dcn", "subm", "cnn", "lstm"


@pytest.mark.parametrize(
    "names",
    [pytest.param(SOME, marks=pytest.mark.full), pytest.param(tuple(ROWS), marks=pytest.mark.sweep)],
    ids=["some", "all"],
)
def test_beside_pytorch(run, names):
    code, text, rows = run("--torch-device", "cpu", *names)
    assert (code, tuple(rows)) == (0, names)
    for fact in "Card: ", "Driver: ", "Paths: matrix ", "Commit: ", "Peer: PyTorch 2.", "programs were ready":
        assert fact in text
    for name, cells in rows.items():
        row = ROWS[name]
        assert min(cells[each] for each in COLUMNS[:4]) > 0
        assert cells.get("target") == row.target
        if name == "subm" or "torchvision is not installed" in cells["verdict"]:
            assert name in ("subm", "dcn") and not cells.keys() & {"strict", "fast"}
            continue
        assert cells["error"] <= np.max(row.tolerance)
        assert ("strict" in cells) == (row.precision == "fp32")
        assert cells["over fast"] == pytest.approx(cells["fast"] / cells["ours"], rel=0.02, abs=0.01)
        assert cells["verdict"] in (("met", "missed") if row.target else ("",))


@pytest.mark.full
def test_without_a_peer_and_with_a_row_that_does_not_fit(run, monkeypatch):
    monkeypatch.setenv("PUZZLELIB_MEMORY_LIMIT", "64M")
    code, text, rows = run("resnet50-64", "gemm-1024-tn")
    assert code == 1
    assert "Peer: none, so only our columns are filled" in text
    assert rows["resnet50-64"] == {"target": 1, "verdict": "FAILED: it does not fit in memory"}
    assert rows["gemm-1024-tn"].keys() == {*COLUMNS[:4], "target", "verdict"}


@pytest.mark.full
def test_a_worker_outlives_every_failure():
    def ask(*call, seconds=600):
        return worker.ask(time.monotonic() + seconds, *call)

    with contextlib.ExitStack() as stack:
        stack.callback((worker := Worker("tests.project.gpu_side")).stop)
        for call, seconds, message, is_replaced in [
            (["crash"], 600, "ended with code 3", True),
            (["hang"], 0.2, "ran out of time", True),
            (["hang"], 0, "no time was left", False),
            (
                ["fail", RuntimeError("an illegal access\nand more")],
                600,
                "RuntimeError: an illegal access$",
                True,
            ),
            (["fail", RuntimeError("HIP out of memory. Tried")], 600, "does not fit", False),
        ]:
            before = ask("pid")
            with pytest.raises(Failed, match=message):
                ask(*call, seconds=seconds)
            assert (ask("noisy"), ask("pid") != before) == (7, is_replaced)


def test_results_that_differ_meet_no_target():
    row, right = ROWS["gemm-4096-nn"], [np.ones(4), np.ones(())]
    for results, verdict in (
        (right, "met"),
        ([right[0] * 1.001, right[1]], "RESULTS DIFFER"),
        ([right[0], right[1] * math.nan], "RESULTS DIFFER"),
    ):
        figures = table.Figures(ours=1, strict=0.9, fast=0.1, errors=[relative_errors(results, right)])
        assert cells_of(table.line("gemm", row, figures))[1]["verdict"] == verdict


H100, RADEON = "NVIDIA H100 80GB HBM3", "Radeon RX 7900 XTX"


@pytest.mark.parametrize(
    ("ours", "twins", "theirs", "index", "reason"),
    [
        (Card(H100, 5, 0), 2, [Card(H100, 4, 0), Card(H100, 5, 0)], 1, "same PCI bus"),
        (Card(H100, 0, 2), 2, [Card(H100, 0, 1), Card(H100, 0, 2)], 1, "same PCI bus"),
        (Card(H100, 5), 2, [Card(H100), Card(H100)], 0, "may be another"),
        (
            Card(f"{RADEON} (gfx1100)", 3),
            1,
            [Card("AMD", chip="gfx1036"), Card("AMD", chip="gfx1100")],
            1,
            "only",
        ),
        (Card(f"AMD {RADEON} (radeonsi, navi31)"), 1, [Card(RADEON, 3, 0, "gfx1100")], 0, "only"),
        (Card(f"{RADEON} (gfx1100)", 3), 1, [Card(H100, 4, 0)], None, f"it sees {H100}"),
    ],
)
def test_both_sides_use_one_card(ours, twins, theirs, index, reason):
    found = same_card(ours, twins, theirs)
    assert found[0] == index and reason in found[1]


@pytest.mark.full
def test_pytorchs_cards_on_rocm(monkeypatch):
    import torch

    from benchmarks.gpu import peer

    card = SimpleNamespace(name=RADEON, gcnArchName="gfx90a:sramecc+:xnack-", pci_bus_id=195)
    cuda = SimpleNamespace(
        is_available=lambda: True, device_count=lambda: 1, get_device_properties=[card].__getitem__
    )
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.version, "hip", "7.2")
    version, cards = peer.describe()
    assert "HIP 7.2" in version and cards == [Card(RADEON, 195, None, "gfx90a")]
