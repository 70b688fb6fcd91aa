"""Softmax and cross-entropy along the innermost axis, on the GPU schedule."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs
from puzzlelib import modules as nn
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import Array, Case, normal, uniform, wide
from puzzlelib.checks.records.losses.cross_entropy import _with_gradient, _with_probabilities, classified
from puzzlelib.checks.verify import verify
from puzzlelib.kernels.cores import rows
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32

CHECKS = all_checks()

on_the_gpu_schedule = pytest.mark.parametrize("driver", ["gpu"], indirect=True)


def cases(*shape):
    """Each check with its launches on a large GPU. That of a backward pass runs the forward one too."""
    x, weight = normal(*shape, std=3), wide(uniform(shape[1]))
    yield "softmax", Case(x), 1
    yield "log_softmax", Case(x), 1
    yield "softmax_backward", Case(x, uniform(*shape, low=0, high=2 / shape[1])), 1
    yield "log_softmax_backward", Case(x, normal(*shape, mean=-7)), 1
    for prefix, case in [
        ("", classified(*shape, ignore_index=1)),
        ("soft_", classified(*shape, label_smoothing=0.2, weight=weight)),
        ("soft_", _with_probabilities(shape, label_smoothing=0.1, weight=weight, reduction="sum")),
    ]:
        yield f"{prefix}cross_entropy", case, 2
        yield f"{prefix}cross_entropy_backward", _with_gradient(case), 3


def launches(name, case):
    return len(dry_run(CHECKS[name], case, FLOAT32, gpu_target("nvidia", 132)))


@pytest.mark.parametrize("shape", [(16384, 1000), (4096, 50000), (1_000_000, 3)])
def test_a_pass_is_one_launch_and_the_sum_of_the_losses_another(shape):
    for name, case, count in cases(*shape):
        assert launches(name, case) == count, name


def test_a_small_batch_sums_its_losses_in_the_same_launch():
    assert launches("cross_entropy", classified(128, 10)) == 1


@on_the_gpu_schedule
@pytest.mark.parametrize(
    "dtype",
    [FLOAT32, pytest.param(FLOAT16, marks=pytest.mark.full), pytest.param(BFLOAT16, marks=pytest.mark.sweep)],
    ids=str,
)
@pytest.mark.parametrize("shape", [(300, 10), (21, 1000), (3, 4096), (3, 4097), (2, 8000)], ids=str)
def test_whole_and_ragged_chunks(driver, shape, dtype):
    for name, case, _ in cases(*shape):
        verify(CHECKS[name], case, dtype, driver, aligned=True)


@on_the_gpu_schedule
def test_more_rows_than_segments(driver, monkeypatch):
    monkeypatch.setattr(rows, "_MOST_GROUPS", 3)  # the shape has no plan yet
    for name, case, _ in cases(167, 61):
        assert dry_run(CHECKS[name], case, FLOAT32, driver.runtime.target)[0].groups == 3
        verify(CHECKS[name], case, FLOAT32, driver)


@on_the_gpu_schedule
def test_peaks_and_masked_classes_in_any_chunk(driver):
    scores = np.random.default_rng(0).standard_normal((4, 8000))
    scores[0, :5000], scores[1, 3:] = -np.inf, -np.inf
    scores[2, 7000], scores[3, :4096] = 1e4, -3e38
    x, labels = Array(scores.shape, lambda random: scores), np.array([7999, 1, 5, 4096])
    likely = Array(scores.shape, lambda random: (scores > -10) / 8000)
    for name, case in [
        ("softmax", Case(x)),
        ("cross_entropy", Case(x, Array((4,), lambda random: labels, labels.dtype), reduction="none")),
        ("soft_cross_entropy", Case(x, likely, reduction="none")),
    ]:
        verify(CHECKS[name], case, FLOAT32, driver)


@pytest.mark.parametrize("length", [5, 5000])
def test_a_row_without_a_finite_peak_is_nan(driver, length):
    scores = np.zeros((4, length), np.float32)
    scores[0], scores[1, -1], scores[2, 2] = -np.inf, np.inf, np.nan
    x, labels = pz.to_device(scores), pz.to_device([0] * 4)
    loss, _ = pz.kernels.cross_entropy(x, labels, reduction="none")
    for y in pz.kernels.softmax(x).get(), pz.kernels.log_softmax(x).get(), loss.get():
        assert np.isnan(y[:3]).all() and np.isfinite(y[3]).all()


@pytest.mark.parametrize("driver", ["plain gpu"], indirect=True)
def test_a_growing_row_replays(driver):
    class Attending(nn.Module):
        def forward(self, x):
            traced.append(1)
            return nn.Softmax(1)(x)

    traced, net = [], pz.compile(Attending(), replay=True)
    with pz.no_grad():
        for length in range(120, 145):
            x = pz.to_device(np.random.default_rng(length).random((3, length), "f"))
            assert net(x).get().tobytes() == pz.kernels.softmax(x).get().tobytes()
    assert len(traced) <= 4


@pytest.mark.parametrize("driver", ["plain gpu"], indirect=True)
def test_a_growing_batch_replays_with_one_group_and_with_several(driver):
    class Scoring(costs.CrossEntropyLoss):
        def forward(self, x, labels):
            traced.append(1)
            return super().forward(x, labels)

    traced, cost = [], pz.compile(Scoring(), replay=True)
    with pz.no_grad():
        for batch in range(20, 60):
            x = pz.to_device(np.random.default_rng(batch).random((batch, 300), "f"))
            labels = pz.to_device(np.arange(batch))
            assert cost(x, labels).get() == pz.kernels.cross_entropy(x, labels)[0].get()
    assert len(traced) <= 10
