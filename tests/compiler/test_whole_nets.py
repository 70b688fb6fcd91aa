"""Models and random programs give what they give uncompiled."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import puzzlelib as pz
from puzzlelib import models
from puzzlelib import modules as nn
from tests.autograd.oracle import normal
from tests.compiler.twins import Net, compiled_launches, scrambled

pytestmark = pytest.mark.full


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(12, 2, 20, activation="gelu"), 2)


def convolutions():
    """One of each algorithm, with smooth activations, which rounding cannot switch."""
    layers = nn.Conv2d(3, 32, 3), nn.Conv2d(32, 32, 3, 2, groups=32), nn.Conv2d(32, 160, 1)
    layers += (nn.Conv2d(160, 160, 3, padding=1),)
    return nn.Sequential(
        *(nn.Sequential(each, nn.BatchNorm2d(len(each.weight)), nn.SiLU()) for each in layers)
    )


@pytest.mark.parametrize(
    ("make", "shape", "dtype", "tolerance"),
    [
        (convolutions, (3, 3, 29, 23), np.float32, 1e-4),
        (convolutions, (3, 3, 9, 7), np.float16, 1e-2),
        pytest.param(
            lambda: models.unet(width=3, depth=1), (2, 3, 9, 11), np.float64, 1e-11, marks=pytest.mark.sweep
        ),
        (encoder, (7, 3, 12), np.float32, 2e-5),
        (lambda: nn.LSTM(5, 6, 2, dropout=0.2, bidirectional=True), (4, 3, 5), np.float32, 2e-5),
    ],
    ids=["convolutions", "half", "unet in float64", "transformer", "lstm"],
)
def test_models(driver, make, shape, dtype, tolerance):
    convert = {np.float16: nn.Module.half, np.float32: nn.Module.float, np.float64: nn.Module.double}[dtype]
    net, x = convert(scrambled(make())), normal(*shape).astype(dtype)
    for training, backward in (True, True), (True, True), (False, False):
        assert compiled_launches(net.train(training), x, backward, tolerance)[0]


OPERATIONS = [
    lambda net, a, b: a + b,
    lambda net, a, b: a * pz.tanh(b),
    lambda net, a, b: net.relu(a),
    lambda net, a, b: net.norm(a),
    lambda net, a, b: net.conv(a),
    lambda net, a, b: net.linear(a),
    lambda net, a, b: a - b.mean((0, 2), keepdims=True),
    lambda net, a, b: a + b.sum(1, keepdims=True) / 4,
    lambda net, a, b: a.transpose(0, 1, 3, 2) + b,
    lambda net, a, b: a - b[0],
    lambda net, a, b: pz.where(a > 0.123, b, 0.5 * a),
    lambda net, a, b: (a.reshape(4, -1) * 2 + 1).reshape(b.shape),
    lambda net, a, b: pz.cat([a[1:], b[:1]]),
]
BACK = st.integers(1, 3)


@settings(max_examples=15)
@given(
    program=st.lists(st.tuples(st.sampled_from(OPERATIONS), BACK, BACK), min_size=3, max_size=8),
    second=BACK,
    training=st.booleans(),
    backward=st.booleans(),
)
def test_random_programs(driver, program, second, training, backward):
    def function(net, x):
        values = [x, x, x]
        for operation, a, b in program:
            values.append(operation(net, values[-a], values[-b]))
        return values[-1], values[-second]

    layers = {"conv": nn.Conv2d(4, 4, 3, padding=1), "norm": nn.BatchNorm2d(4), "linear": nn.Linear(5, 5)}
    net = scrambled(Net(function, relu=nn.ReLU(), **layers)).train(training)
    for seed in range(3):  # the same programs
        compiled_launches(net, normal(3, 4, 5, 5, seed=seed), backward, tolerance=1e-4)
