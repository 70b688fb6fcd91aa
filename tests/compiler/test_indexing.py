"""Sorts, masks, writes, scatters and random Tensors in compiled calls and in replayed steps."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib import optim
from tests.autograd.oracle import assert_close, normal
from tests.compiler.twins import Net, compiled_launches


def ordering(y):
    return pz.sort(y, 0).cumsum(1).sum() + (y.topk(2).values.cumprod(0) * y.argsort()[:, :2]).sum()


def writing(y):
    out = pz.zeros((y.shape[0], 7))
    out[:, 1:] = y * 2
    out[out > 1] = 1
    out[:, y[0].argsort()[:2]] = y[:, :2] * 3
    return (out * out).sum()


def counting(y):
    z = y * 1
    z[y < 0] = y[y < 0].exp()
    return (z * z).sum() + y[y[:, 0] > 0].sum() + pz.unique(y.argmax(1)).sum()


def scattering(y):
    indices = (y > 0).astype(int)
    return sum((y.scatter(1, indices, y * y, how, False) * y).sum() for how in (None, "mean", "max"))


def drawing(y):
    noise = pz.rand(y.shape) + pz.randn(y.shape) + pz.randint(0, 5, y.shape) + pz.randperm(6)
    chosen = pz.cat([y.exp().multinomial(2), y.exp().multinomial(3, True)], 1)
    return (y * noise).sum() + y.gather(1, chosen).sum()


def net_with(loss):
    pz.manual_seed(0)
    return Net(lambda net, x: loss(net.linear(x)), linear=nn.Linear(5, 6))


def each_loss(*quick):
    losses = ordering, writing, counting, scattering, drawing
    return pytest.mark.parametrize(
        "loss", [pytest.param(each, marks=() if each in quick else pytest.mark.full) for each in losses]
    )


@each_loss()
def test_compiled_calls_equal_eager_ones(any_driver, loss):
    forward, backward = compiled_launches(net_with(loss), normal(9, 5))
    assert forward and backward


@pytest.mark.sweep
@pytest.mark.parametrize("driver", ["gpu"], indirect=True)
@pytest.mark.parametrize("loss", [writing, counting])
def test_so_they_do_on_the_gpu_schedule(driver, loss):
    assert all(compiled_launches(net_with(loss), normal(9, 5)))


@each_loss(writing, drawing)
@pytest.mark.parametrize(
    "sizes", [[9] * 8, pytest.param(range(18, 32), marks=pytest.mark.full)], ids=["one size", "many"]
)
@pytest.mark.filterwarnings("error")
def test_replayed_steps_equal_traced_ones(any_driver, replays, loss, sizes):
    losses = []
    for replay in False, True:
        net = net_with(loss)
        trainer = pz.Trainer(net, lambda y, _: y, optim.SGD(net.parameters(), lr=1e-3), replay=replay)
        batches = [normal(size, 5, seed=seed) for seed, size in enumerate(sizes)]
        losses.append([float(trainer.step(x, x)) for x in batches])
    assert replays
    assert_close(np.array(losses[1]), losses[0], 1e-6)
