"""`+=` and its kin neither lose a write nor mean something else when nothing is recorded."""

import threading

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib import optim
from puzzlelib.errors import GradientError

pytestmark = pytest.mark.usefixtures("any_driver")


def parameter(*values):
    return nn.Parameter(np.float32(values))


def test_an_unrecorded_tensor_is_written_and_the_result_is_recorded():
    weight, average = parameter(2, 4), pz.full(2, 3.0)
    alias = average
    alias *= weight
    assert average.get().tolist() == [6, 12]
    alias.sum().backward()
    assert weight.grad.get().tolist() == [3, 3]


class Residual(nn.Module):
    def __init__(self):
        self.weight = parameter(2)
        self.register_buffer("seen", pz.zeros(1))

    def forward(self, x):
        skip = x
        x += x * self.weight
        hidden = earlier = self.weight * 1
        hidden *= 10
        seen = self.seen
        seen += skip
        return x + skip + hidden + earlier


def test_a_forward_means_the_same_in_every_mode():
    net, x = Residual(), pz.ones(1)
    trainer = pz.Trainer(net, lambda y, target: y.sum(), optim.SGD(net.parameters(), lr=0))
    with pz.no_grad():
        unrecorded = net(x)
    assert [float(net(x)), float(unrecorded), float(trainer.step(x, x))] == [26] * 3
    assert (float(x), float(net.seen)) == (1, 3)

    alias = unrecorded  # outside the module it is a plain Tensor again
    alias += 1
    assert float(unrecorded) == 27


def test_a_backward_that_writes_into_its_gradient_is_caught():
    class Doubling(pz.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, dy):
            dy *= 2
            return dy

    weight = parameter(1)
    with pytest.raises(GradientError, match="Doubling wrote into a gradient"):
        (Doubling.apply(weight) + weight).sum().backward()


def test_a_list_of_recorded_tensors_is_refused():
    weight = parameter(1, 2)
    with pytest.raises(GradientError, match="loses their gradient"):
        pz.to_device([[weight.sum()], [weight.sum()]])
    with pytest.raises(GradientError, match="loses their gradient"):
        pz.zeros(1)[:] = [weight.sum()]


def test_threads_add_into_one_gradient():
    weight = parameter(1)
    threads = [
        threading.Thread(target=lambda: [(weight * 1).backward() for _ in range(25)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert float(weight.grad) == 100
