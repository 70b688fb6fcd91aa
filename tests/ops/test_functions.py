"""Element-wise functions and joining, against NumPy and its finite differences."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal

A, B = normal(3, 5), normal(5, seed=1)
UNARY = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")}
UNARY |= {"rsqrt": lambda x: x**-0.5, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}

SEVERAL = {
    "maximum": lambda lib, a, b: lib.maximum(a, b) + lib.maximum(0.1, a),
    "minimum": lambda lib, a, b: lib.minimum(a, b),
    "where": lambda lib, a, b: lib.where(a > 0, a, b) + lib.where(b > 0, 2.0, a),
    "clip": lambda lib, a, b: lib.clip(a, -0.5, abs(b)) + a.clip(max=0.2),
    "cat": lambda lib, a, b: getattr(lib, "cat", np.concatenate)([a, b[None], a], -2),
    "stack": lambda lib, a, b: lib.stack([a, a * b], 1) + lib.stack([b[0], b[1]], -1)[:, None],
}


@pytest.mark.parametrize("name", UNARY)
def test_a_function_and_its_method(driver, name):
    positive = abs(A) + 0.5
    check_gradients(getattr(pz, name), positive, reference=UNARY[name])
    assert_close(getattr(pz.to_device(positive), name)(), UNARY[name](positive))


@pytest.mark.parametrize("name", SEVERAL)
def test_functions_of_several_tensors(driver, name):
    check_gradients(
        lambda a, b: SEVERAL[name](pz, a, b), A, B, reference=lambda a, b: SEVERAL[name](np, a, b)
    )


def test_result_types(any_driver):
    counts = pz.to_device(np.int32([1, 4]))
    assert_same(pz.sqrt(counts), np.float32([1, 2]))
    assert_same(counts.clip(2, 3), np.int32([2, 3]))
    assert_same(pz.where(counts > 1, 1, 0), np.int64([0, 1]))
    assert_same(pz.cat([counts, pz.ones(1)]), np.float32([1, 4, 1]))


def test_nan_is_handed_on(driver):
    x = pz.full(3, np.nan)
    layers = nn.LeakyReLU(), nn.ELU(), nn.ReLU6(), nn.Softplus(), nn.GELU(), nn.SiLU()
    results = [
        pz.maximum(x, 0),
        pz.maximum(0, x),
        pz.minimum(x, 0),
        x.clip(0, 1),
        *(layer(x) for layer in layers),
    ]
    assert all(np.isnan(result.get()).all() for result in results)


def test_where_hides_the_side_that_is_not_taken(any_driver):
    x = leaf(np.float32([2, 3]))
    pz.where(x > 2, x, pz.full(2, np.nan))[1].backward()
    assert_same(x.grad, np.float32([0, 1]))


def test_extreme_scores_give_finite_costs_and_gradients(driver):
    scores = leaf(np.float32([1e4, -1e4, 1e4]))
    loss = costs.BCEWithLogitsLoss(reduction="sum")(scores, [0, 1, 1])
    loss.backward()
    assert float(loss) == 2e4
    assert_same(scores.grad, np.float32([1, -1, 0]))


REFUSED = {
    "must be a bool Tensor": lambda: pz.where(pz.ones(2), 1, 0),
    "min or max": lambda: pz.ones(2).clip(),
    "one Tensor or more": lambda: pz.cat([]),
    "only equal shapes": lambda: pz.stack([pz.ones(2), pz.ones(3)]),
    "use puzzlelib.to_device": lambda: pz.exp(np.ones(2)),
    r"the output's shape \(4, 1\), got \(4,\)": lambda: costs.MSELoss()(pz.ones((4, 1)), np.ones(4)),
    "pos_weight of shape": lambda: costs.BCEWithLogitsLoss(pos_weight=np.ones((2, 1)))(
        pz.ones(2), np.ones(2)
    ),
    "below the stride": lambda: nn.ConvTranspose2d(1, 1, 3, output_padding=1),
    "expected 2 input channels": lambda: nn.ConvTranspose1d(2, 1, 3)(pz.ones((1, 3, 4))),
    "no output inside the padding": lambda: nn.ConvTranspose1d(1, 1, 1, padding=2)(pz.ones((1, 1, 3))),
    "expected 3 channels": lambda: nn.PReLU(3)(pz.ones((3, 2))),
}


@pytest.mark.parametrize("text", REFUSED)
def test_bad_input_is_named(any_driver, text):
    with pytest.raises(pz.PuzzleError, match=text):
        REFUSED[text]()


def test_a_limit_of_nan_gives_nan(any_driver):
    x = pz.to_device(np.float32([1, 2]))
    np.testing.assert_array_equal(x.clip(pz.to_device(np.float32([np.nan, 0]))), [np.nan, 2])
    np.testing.assert_array_equal(x.clip(max=np.float32("nan")), [np.nan, np.nan])
