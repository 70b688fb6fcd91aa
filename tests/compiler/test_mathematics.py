"""A net of einsum, statistics and rearrangements gives the same eagerly, compiled and replayed."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, normal


class Mixer(nn.Module):
    def __init__(self):
        self.weight, self.bias = nn.Parameter(normal(6, 6) / 3), nn.Parameter(normal(6))

    def forward(self, x):
        h = pz.einsum("bti,oi->bto", x, self.weight) + self.bias.broadcast_to(x.shape)
        h = h.roll(1, 1).tril(2) + (h.flip(1) % 0.75).log1p()
        h = h.repeat(2, axis=1) / h.std((1, 2), ddof=1, keepdims=True)
        return h.logsumexp(1) + h.norm(2, 1) + h.tanh().prod(1) + self.bias.broadcast_to(h.shape).sum(1)


def trained(lengths, **options):
    net = Mixer()
    trainer = pz.Trainer(net, costs.MSELoss(), optim.SGD(net.parameters(), lr=0.01), **options)
    losses = [
        trainer.step(normal(4, length, 6, seed=seed), normal(4, 6)) for seed, length in enumerate(lengths)
    ]
    return np.float32([float(each) for each in losses]), net.weight.get(), net.bias.get()


@pytest.mark.parametrize(
    "driver",
    [pytest.param("cpu", marks=pytest.mark.full), pytest.param("gpu", marks=pytest.mark.sweep)],
    indirect=True,
)
def test_training_with_changing_lengths(driver, replays):
    lengths = 3, 3, 3, 3, 4, 5, 6, 7, 5, 6
    for ours, expected in zip(trained(lengths, replay=True), trained(lengths, compile=False), strict=True):
        assert_close(ours, expected)
    assert len(replays) >= 3
