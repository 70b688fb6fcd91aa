import math
import re
from statistics import NormalDist

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import GradientError
from puzzlelib.modules import init
from tests.autograd.oracle import assert_close, assert_same, normal
from tests.compiler.conftest import replays  # noqa: F401

pytestmark = pytest.mark.usefixtures("any_driver")
WRITERS = [
    pytest.param(name, marks=[pytest.mark.full] * (name in ("orthogonal_", "trunc_normal_")))
    for name in init.__all__
    if name not in ("calculate_gain", "constant_", "dirac_")
]


@pytest.mark.parametrize("name", WRITERS)
def test_it_is_a_seeded_write_in_place(name):
    function, weight = getattr(init, name), nn.Parameter(normal(5, 3))
    y = weight * weight
    pz.manual_seed(3)
    assert function(weight) is weight and weight.requires_grad
    pz.manual_seed(3)
    assert_same(weight, function(pz.empty((5, 3))))
    with pytest.raises(GradientError, match="overwritten"):
        y.backward(pz.ones((5, 3)))
    assert function(pz.empty((0, 3))).shape == (0, 3)


def test_a_replayed_net_with_folded_weights_sees_it(replays):  # noqa: F811
    net, x = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3, eps=0)).eval(), normal(4, 3)
    fast = pz.compile(net)
    with pz.no_grad():
        for _ in range(3):
            fast(pz.to_device(x))
    init.eye_(net[0].weight)
    init.constant_(net[0].bias, 2)
    init.zeros_(net[0].bias[1:])
    with pz.no_grad():
        assert_close(fast(pz.to_device(x)), x + np.array([2, 0, 0]))
    assert replays


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "dtype", "tolerance"),
    [
        ((200, 200), np.float32, 2e-6),
        ((40, 3, 2, 2), np.float32, 2e-6),
        ((1, 1), np.float32, 2e-6),
        pytest.param((1024, 1024), np.float32, 2e-6, marks=pytest.mark.sweep),
        pytest.param((9, 30), np.float16, 1e-3, marks=pytest.mark.sweep),
        pytest.param((30, 30), np.float64, 1e-14, marks=pytest.mark.sweep),
    ],
)
def test_orthogonal(shape, dtype, tolerance):
    q = init.orthogonal_(pz.empty(shape, dtype), 2).get().astype(np.float64).reshape(shape[0], -1)
    assert_close(q @ q.T if len(q) <= q.shape[1] else q.T @ q, 4 * np.eye(min(q.shape)), tolerance)


@pytest.mark.full
def test_orthogonal_bears_a_matrix_that_is_nearly_singular(monkeypatch):
    u, _, v = np.linalg.svd(normal(50, 50).astype(np.float64))
    drawn = u * np.logspace(0, -9, 50) @ v
    monkeypatch.setattr(pz.kernels, "fill_normal", lambda out, std: out.__setitem__(..., drawn))
    q = init.orthogonal_(pz.empty((50, 50))).get().astype(np.float64)
    assert_close(q @ q.T, np.eye(50), 2e-6)


@pytest.mark.full
@pytest.mark.parametrize(("a", "b"), [(-2, 2), (6, 7), (-math.inf, -8), (0, math.inf), (-math.inf, math.inf)])
def test_truncated_normal_values_have_uniform_shares(a, b):
    values = np.sort(init.trunc_normal_(pz.empty(20_000), 0, 1, a, b).get().astype(np.float64))
    assert a <= values[0] and values[-1] <= b
    above = np.vectorize(lambda x: math.erfc((x if a > 0 else -x) / math.sqrt(2)))
    assert_close((above(values) - above(a)) / (above(b) - above(a)), np.linspace(0, 1, values.size), 0.015)


@pytest.mark.full
def test_the_outermost_draws_are_no_outliers(monkeypatch):
    monkeypatch.setattr(pz.kernels, "fill_uniform", lambda out, *limits: pz.to_device(limits, out.dtype))
    expected = [0.02 * NormalDist().inv_cdf(share) for share in (2.0**-25, 1 - 2.0**-24)]
    assert_close(init.trunc_normal_(pz.empty(2), std=0.02), expected)


MISTAKES = {
    "generator is not supported": lambda w: init.kaiming_normal_(w, generator=0),
    "a copy of a part of a Parameter": lambda w: init.zeros_(w[:, 1:]),
    "a fan needs": lambda w: init.xavier_uniform_(w[0]),
    "'fan_in', 'fan_out'": lambda w: init.kaiming_uniform_(w, mode="in"),
    "got 'gelu'": lambda w: init.calculate_gain("gelu"),
    "expected a matrix": lambda w: init.eye_(w[0]),
    "1 to 3 more axes": init.dirac_,
    "too far": lambda w: init.trunc_normal_(w, 100),
    "a below b": lambda w: init.trunc_normal_(w, a=2),
    "must be a float Tensor": lambda w: init.normal_(pz.empty(3, np.int32)),
    "must be a Tensor": lambda w: init.ones_(None),
}


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_is_named(text):
    with pytest.raises(pz.PuzzleError, match=re.escape(text)):
        MISTAKES[text](nn.Parameter(normal(3, 3)))
