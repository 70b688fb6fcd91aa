"""A module's inputs are recorded for `module.backward`. That must cost no memory where it is not used."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn


class Averaging(nn.Module):
    def __init__(self):
        self.register_buffer("average", pz.zeros(1000))

    def forward(self, x):
        self.average = self.average * x
        return x


def test_a_buffer_computed_from_the_input_holds_no_earlier_calls(any_driver):
    layer, live = Averaging(), []
    for _ in range(4):
        layer(pz.ones(1000))
        live.append(any_driver.pool.live)
    assert live[1] == live[3]
    assert not layer.average.requires_grad


def test_the_trainer_keeps_no_activations_of_frozen_first_layers(any_driver):
    net = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 3))
    for parameter in net[0].parameters():
        parameter.requires_grad = False
    recorded = []
    net[1].register_forward_hook(lambda module, args, output: recorded.append(output.requires_grad))
    pz.Trainer(net, costs.CrossEntropyLoss(), optim.SGD(net.parameters())).step(np.ones((2, 4)), [0, 1])
    assert recorded == [False]
    assert net[2].weight.grad is not None


def test_the_outputs_of_a_frozen_net_hold_no_activations_and_backward_still_works(any_driver):
    net, x = nn.Sequential(nn.ReLU(), nn.Flatten(), nn.ReLU()), pz.ones((2, 1000))
    outputs = [net(x)]
    before = any_driver.pool.live
    outputs += [net(x) for _ in range(5)]
    assert any_driver.pool.live - before == 5 * x.nbytes
    assert not outputs[-1].requires_grad
    assert float(net.backward(x).sum()) == 2000


def test_keyword_inputs_get_their_gradients_in_the_declared_order(any_driver):
    class Mix(nn.Module):
        def forward(self, a, b, c):
            return 2 * a + 3 * b + 4 * c[0]

    net, x = Mix(), pz.ones(1)
    net(c=[x], b=x, a=x)
    da, db, (dc,) = net.backward(x)
    assert [float(da), float(db), float(dc)] == [2, 3, 4]


def test_another_threads_call_is_not_gone_through(any_driver):
    net = nn.ReLU()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(net, pz.ones(1)).result()
    with pytest.raises(pz.PuzzleError, match="this thread did not call it"):
        net.backward(pz.ones(1))
