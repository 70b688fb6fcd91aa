"""Recurrent steps in 16 bits, with each family's matrix instruction or its stand-in."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.records.recurrent.stack import layer_case
from puzzlelib.checks.verify import compare, verify
from puzzlelib.kernels.recurrent import steps
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from puzzlelib.opencl.target import MATRICES

CHECKS = {False: all_checks()["rnn_steps"], True: all_checks()["rnn_steps_backward"]}


def labels(dtype, matrix, *sizes):
    target = gpu_target("nvidia", 132)._replace(matrix=matrix)
    return {
        launch.kernel.label
        for backward, check in CHECKS.items()
        for launch in dry_run(check, layer_case(backward, "lstm", 2, *sizes), dtype, target)
        if launch.kernel.label.startswith("steps")
    }


@pytest.mark.parametrize("matrix", MATRICES)
def test_the_label_says_what_multiplies(matrix):
    plain, suffix = {"steps_forward", "steps_backward"}, "_dot2" if matrix == "dot2" else "_mma"
    marked = {label + suffix for label in plain}
    assert labels(FLOAT16, matrix, 10, 32, 256) == labels(FLOAT16, matrix, 10, 32, 32) == marked
    assert labels(BFLOAT16, matrix, 10, 32, 256) == (plain if matrix == "dot2" else marked)
    assert labels(FLOAT32, matrix, 10, 32, 256) == labels(FLOAT16, matrix, 1, 32, 256) == plain


def run_steps_this_way(patch, persistent):
    patch(steps, "_stepping", getattr(steps._stepping, "__wrapped__", steps._stepping))
    patch(steps, "_choose", lambda *args: (True, persistent))


def verify_rows_of_any_alignment(driver, dtype, backward):
    """Rows of whole chunks, of words and of single elements. The first is too long to load at once."""
    for mode, hidden, batch in ("lstm", 264, 2), ("gru", 38, 19), ("tanh", 37, 3):
        case = layer_case(backward, mode, 2, 2, batch, hidden, ([2, 1, 0] * 7)[:batch])
        verify(CHECKS[backward], case, dtype, driver, aligned=True)
    verify(CHECKS[backward], layer_case(backward, "lstm", 1, 2, 3, 40), dtype, driver)


@pytest.mark.full
@pytest.mark.parametrize("persistent", [False, pytest.param(True, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("backward", [False, True])
def test_each_family(matrix_driver, monkeypatch, backward, persistent):
    run_steps_this_way(monkeypatch.setattr, persistent)
    verify_rows_of_any_alignment(matrix_driver, FLOAT16, backward)


@pytest.mark.full
@pytest.mark.parametrize("matrix_driver", ["rdna4"], indirect=True)
@pytest.mark.parametrize("backward", [False, True])
def test_persistent_groups_in_bfloat16(matrix_driver, monkeypatch, backward):
    run_steps_this_way(monkeypatch.setattr, True)
    verify(CHECKS[backward], layer_case(backward, "gru", 2, 3, 19, 40), BFLOAT16, matrix_driver, aligned=True)


def wavefront(mode, hidden, dtype):
    """Three layers from absent states, both ways. The numbers are exact in half."""
    random, width = np.random.default_rng(0), steps.GATES[mode] * hidden

    def normal(*shape, std=1):
        return pz.to_device((std * random.standard_normal(shape)).astype(FLOAT16).astype(dtype))

    def states(kind):
        return pz.empty((3, 5, hidden), kind), pz.empty((3, 5, hidden), FLOAT32) if mode == "lstm" else None

    matrices = [[normal(width, hidden, std=0.5 / hidden**0.5) for _ in range(3)] for _ in range(2)]
    weights = steps.Weights(*matrices, *([normal(width) for _ in range(3)] for _ in range(2)))
    gates, absent, options = normal(3, 2, 5, width), (None, None), {"active": None, "layers": 3}
    with pz.no_grad():
        y, _, saved = steps.run_steps(mode, gates, weights, absent, states(dtype), save=True, **options)
        dy, initial = normal(*y.shape), states(FLOAT32)
        return y, steps.run_steps_backward(mode, dy, saved, weights, absent, initial, **options)


@pytest.mark.full
@pytest.mark.parametrize(("mode", "hidden"), [("lstm", 40), ("gru", 21)])
def test_a_wavefront_equals_that_in_float32(matrix_driver, mode, hidden):
    """Each of the three layers may add the error of one."""
    expected = [each.get().astype(np.float64) for each in tensors_in(wavefront(mode, hidden, FLOAT32))]
    compare(wavefront(mode, hidden, FLOAT16), expected, slack=3)
