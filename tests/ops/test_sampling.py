"""Random Tensors and draws from weights. Their bits are checked by their records."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DTypeError
from tests.autograd.oracle import assert_same, leaf

pytestmark = pytest.mark.usefixtures("any_driver")

WEIGHTS = np.float32([1, 0, 4, 3, 0, 2])
DRAWS = {
    "rand": lambda: pz.rand((3, 9)),
    "randn": lambda: pz.randn(27),
    "randint": lambda: pz.randint(1000, shape=27),
    "randperm": lambda: pz.randperm(27),
    "multinomial": lambda: leaf(WEIGHTS).multinomial(27, True),
}


def assert_frequencies(drawn, chances):
    """Within five standard deviations, so never for a chance of 0."""
    counts = np.bincount(np.ravel(drawn), minlength=len(chances))
    assert (abs(counts - drawn.size * chances) <= 5 * np.sqrt(drawn.size * chances * (1 - chances))).all()


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_seed_decides_and_each_call_draws_anew(draw):
    first, second = draw().get(), draw().get()
    pz.manual_seed(0)
    assert_same(draw(), first)
    assert (first != second).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, pz.bfloat16])
def test_uniform_numbers_stay_below_one(dtype):
    x = pz.rand(50_000, dtype).get()
    assert x.dtype == dtype
    assert_frequencies((x.astype(float) * 8).astype(int), np.full(8, 1 / 8))


def test_integers_and_permutations():
    x = pz.randint(-2, 3, (100, 100), np.int8).get()
    assert (x.shape, x.dtype, pz.randint(5).shape, pz.randperm(0).shape) == ((100, 100), np.int8, (), (0,))
    assert_frequencies(x + 2, np.full(5, 0.2))
    assert_frequencies(pz.randint(-(2**63), 2**63, 999).get() < 0, np.full(2, 0.5))
    order = pz.randperm(3000, np.int32).get()
    assert_same(np.sort(order), np.arange(3000, dtype=np.int32))
    assert abs(np.corrcoef(order, np.arange(3000))[0, 1]) < 0.1


def test_draws_follow_the_weights():
    chances = WEIGHTS / WEIGHTS.sum()
    assert_frequencies(pz.multinomial(pz.to_device(WEIGHTS), 20_000, True).get(), chances)
    drawn = pz.multinomial(pz.to_device(np.tile(WEIGHTS, (20_000, 1))), 4).get()
    assert (np.sort(drawn) == [0, 2, 3, 5]).all()
    assert_frequencies(drawn[:, 0], chances)
    odds = chances / (1 - chances)
    assert_frequencies(drawn[:, 1], chances * (odds.sum() - odds))


@pytest.mark.full
@pytest.mark.parametrize("dtype", [np.float16, pz.bfloat16, np.float64])
@pytest.mark.parametrize("replacement", [False, True])
def test_weights_of_other_dtypes(dtype, replacement):
    drawn = pz.to_device(np.tile(WEIGHTS, (50, 40, 1)), dtype).multinomial(2, replacement).get()
    assert drawn.shape == (50, 40, 2)
    assert_frequencies(drawn[..., 0], WEIGHTS / WEIGHTS.sum())


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: pz.rand(2, 3), DTypeError, "3 is not a dtype"),
        (lambda: pz.randn(2, int), DTypeError, "makes floats"),
        (lambda: pz.randint(10, (3,)), DTypeError, r"randint\(0, high, shape\)"),
        (lambda: pz.randint(0, 300, 2, np.uint8), ArgumentError, "299 is out of range"),
        (lambda: pz.randperm(-1), ArgumentError, "negative"),
        (lambda: pz.randperm(3, float), DTypeError, "makes integers"),
        (lambda: pz.arange(3).multinomial(1), DTypeError, "float Tensor"),
        (lambda: pz.zeros(3).multinomial(2, True), ArgumentError, "row 0 of the weights needs at least 1"),
        (lambda: pz.full(3, np.nan).multinomial(2, True), ArgumentError, "infinite or NaN"),
    ],
)
def test_mistakes_are_named(call, error, text):
    with pytest.raises(error, match=text):
        call().get()
