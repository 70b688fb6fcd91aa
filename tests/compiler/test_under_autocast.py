"""Compiled and replayed calls under `autocast`."""

import copy

import numpy as np

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, assert_same, normal
from tests.compiler.twins import Net

X, BF16 = normal(16, 6), np.dtype(pz.bfloat16)


def test_a_compiled_net_is_replayed_for_each_type(any_driver, replays):
    net, x = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3)), pz.to_device(X)
    fast = pz.compile(net)
    for dtype in [np.float32, BF16, np.float16] * 2:
        with pz.no_grad(), pz.autocast(dtype):
            for _ in range(2):
                net[0].weight *= -1.5
                expected, before = net(x), len(replays)
                y = fast(x)
                assert y.dtype == dtype
                assert_close(y.astype(np.float32), expected, 1e-2)
            assert len(replays) > before


def test_a_compiled_net_has_the_gradients_of_the_eager_one(any_driver):
    net, gradients = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3)), []
    for each in copy.deepcopy(net), pz.compile(net):
        with pz.autocast(pz.bfloat16):
            loss = costs.CrossEntropyLoss()(each(pz.to_device(X)), np.arange(16) % 3)
        loss.backward()
        gradients.append([parameter.grad for parameter in each.parameters()])
    for eager, compiled in zip(*gradients, strict=True):
        assert compiled.dtype == np.float32
        assert_close(compiled, eager, 1e-2)


def test_a_trainer_has_its_own_precision_and_its_net_may_turn_that_off(any_driver, replays):
    def forward(net, x):
        with pz.autocast(enabled=False):
            seen.append(net.layer(x).dtype)
        seen.append((y := net.layer(x)).dtype)
        return y

    for precision, expected in ("fp32", np.float32), ("bf16", BF16):
        net, seen, before = Net(forward, layer=nn.Linear(6, 8)), [], len(replays)
        trainer = pz.Trainer(
            net, costs.MSELoss(), optim.SGD(net.parameters()), precision=precision, replay=True
        )
        with pz.autocast(np.float16):
            for _ in range(4):
                trainer.step(X, np.ones((16, 8)))
        assert set(seen[::2]) == {np.dtype(np.float32)}
        assert set(seen[1::2]) == {np.dtype(expected)}
        assert len(replays) > before


def test_a_trainers_cost_is_float32_behind_a_forward_with_its_own_autocast(any_driver):
    net = Net(pz.autocast(pz.bfloat16)(lambda net, x: net.layer(x)), layer=nn.Linear(6, 8))
    trainer = pz.Trainer(net, costs.MSELoss(), optim.SGD(net.parameters()))
    assert trainer.step(X, np.ones((16, 8))).dtype == net.layer.weight.grad.dtype == np.float32


def test_a_compiled_net_tells_a_trainer_in_half_from_autocast(any_driver, replays):
    net = pz.compile(nn.Sequential(nn.Linear(6, 3), nn.Softmax(1)))
    trainer = pz.Trainer(net, costs.MSELoss(), optim.SGD(net.parameters()), precision="fp16", compile=False)
    for _ in range(4):
        rounded = trainer.predict(X)
        with pz.no_grad(), pz.autocast(np.float16):
            wide = net.eval()(pz.to_device(X))
        assert wide.dtype == np.float32
        assert_same(rounded, rounded.astype(np.float16).astype(np.float32))
        assert_close(wide, rounded, 2e-3)
    assert replays
