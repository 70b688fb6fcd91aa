"""`pz.checkpoint` gives what the plain call gives, in less memory."""

import gc
import weakref

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import DTypeError, GradientError
from puzzlelib.kernels.pointwise.random import upcoming_stream
from tests.autograd.oracle import assert_close, assert_same, leaf, normal

pytestmark = pytest.mark.usefixtures("any_driver")

A, B, C = (normal(3, 4, seed=seed) for seed in range(3))


def plain(function, *args, **kwargs):
    return function(*args, **kwargs)


def nested(function, *args):
    return pz.checkpoint(lambda *args: pz.checkpoint(function, *args) * 1, *args)


class Net(nn.Module):
    """It uses its block twice."""

    def __init__(self, call):
        pz.manual_seed(0)
        self.call = call
        self.block = nn.Sequential(
            nn.Linear(4, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.25)
        )

    def forward(self, x):
        return self.call(self.block, self.call(self.block, x))


def outcome_of(net, *others):
    gradients = [each.grad.get() for each in net.parameters()]
    return [*map(np.asarray, others), *gradients, *net.state_dict().values(), upcoming_stream().number]


def assert_all_same(actual, expected):
    for each in zip(actual, expected, strict=True):
        assert_same(*each)


@pytest.mark.parametrize("call", [pz.checkpoint, nested])
def test_gradients_statistics_and_random_numbers_are_those_of_the_plain_call(call):
    def outcome(call):
        net = Net(call)
        net(pz.to_device(A)).backward(pz.to_device(B))
        y = net(pz.to_device(A))
        return outcome_of(net, y, net.backward(pz.to_device(B), retain=True), net.backward(pz.to_device(C)))

    assert_all_same(outcome(call), outcome(plain))


def test_a_module_keeps_its_latest_call():
    def outcome(call):
        net = Net(plain)
        call(net, pz.to_device(A))
        return outcome_of(net, net.backward(pz.to_device(B), retain=True), net.backward(pz.to_device(C)))

    assert_all_same(outcome(pz.checkpoint), outcome(plain))


def test_closures_containers_and_several_outputs():
    weight, other, runs, told = nn.Parameter(B), leaf(C), [], []
    weight.register_post_accumulate_grad_hook(lambda each: told.append(each.grad.get()))
    doubled = other * 2

    def function(xs, *, function):
        runs.append(x := xs.pop())
        return {"y": x * weight * doubled, "others": (function(weight), x > 0, "text")}

    output = pz.checkpoint(function, [pz.to_device(A)], function=pz.exp)
    assert output["others"][2] == "text"
    assert_close(pz.grad(output["others"][0].sum(), weight, retain=True)[0], np.exp(B))
    (output["y"] + output["others"][0] + weight).sum().backward()
    assert len(runs) == 3
    assert_close(other.grad, 2 * A * B)
    assert_close(*told, 2 * A * C + np.exp(B) + 1)


def test_second_derivatives():
    x = leaf(A)
    (dx,) = pz.grad(nested(lambda x: (x * x).exp(), x).sum(), x, create_graph=True)
    assert_close(pz.grad(dx, x, pz.to_device(B))[0], B * (2 + 4 * A * A) * np.exp(A * A))


def test_a_buffer_that_is_replaced_is_so_once():
    class Counter(nn.Module):
        def forward(self, x):
            self.total = self.total + x.detach()
            return x * x

    net = Counter()
    net.register_buffer("total", B)
    pz.checkpoint(net, leaf(A)).sum().backward()
    assert_same(net.total, A + B)


def test_what_cannot_be_computed_again_is_refused():
    x, weights = leaf(A), [nn.Parameter(B), nn.Parameter(C)]
    y = pz.checkpoint(lambda x: (x + weights[0]).exp(), x).sum()
    weights.reverse()
    with pytest.raises(GradientError, match="checkpointed <lambda> did other work"):
        y.backward(retain=True)
    weights.reverse()
    weights[0].detach().fill(0)  # which the plain call would not have needed
    with pytest.raises(GradientError, match="overwritten"):
        y.backward()
    with pytest.raises(GradientError, match="overwrote an argument"):
        pz.checkpoint(lambda a: a.fill(0) * x, pz.ones((3, 4)))
    with pytest.raises(DTypeError, match="must return a Tensor"):
        pz.checkpoint(lambda: None)
    with pytest.raises(DTypeError, match="a module or a function"):
        pz.checkpoint(x)
    assert x.grad is None


def test_activations_go_at_once_and_arguments_with_the_output():
    seen = []

    def function(x):
        hidden = x.exp()
        seen.extend(weakref.ref(each._storage) for each in (x, hidden))
        return hidden * hidden

    gc.disable()
    try:
        y = pz.checkpoint(function, leaf(A) * 2)
        y.sum().backward(retain=True)
        assert [each() is not None for each in seen] == [True, False, True, False]
        del y
        assert seen[0]() is None
    finally:
        gc.enable()


class Deep(nn.Module):
    def __init__(self, call):
        self.call, self.scale = call, nn.Parameter(np.ones((4, 4), np.float32))

    def block(self, x):
        for _ in range(6):
            x = (x @ self.scale).tanh()
        return x

    def forward(self, x):
        for _ in range(6):
            x = self.call(self.block, x)
        return x


@pytest.mark.parametrize(
    "mode", ["eager", *(pytest.param(x, marks=pytest.mark.full) for x in ("compiled", "trainer"))]
)
def test_the_peak_of_memory_falls(any_driver, mode):
    def peak(call):
        net, x, pool = Deep(call), pz.ones((32768, 4)), any_driver.pool
        gc.collect()
        pool.release()
        pool.reset_peak()
        before = pool.live
        if mode == "trainer":
            pz.Trainer(net, costs.MSELoss(), optim.SGD(net.parameters(), 0.1)).step(x, x)
        else:
            (pz.compile(net) if mode == "compiled" else net)(x).sum().backward()
        return pool.peak - before

    assert peak(pz.checkpoint) < 0.5 * peak(plain)


@pytest.mark.full
def test_the_second_run_has_the_autocast_of_the_first():
    def outcome(call):
        net = Net(call)
        with pz.autocast(pz.bfloat16):
            y = net(pz.to_device(A))
        assert y.dtype == pz.bfloat16
        return outcome_of(net, net.backward(pz.to_device(B)))

    assert_all_same(outcome(pz.checkpoint), outcome(plain))


@pytest.mark.full
def test_a_compiled_net(driver):
    def outcome(net):
        return outcome_of(net, net(pz.to_device(A)), net.backward(pz.to_device(B)))

    for each in zip(outcome(pz.compile(Net(nested))), outcome(Net(plain)), strict=True):
        assert_close(*each, 1e-4)


@pytest.mark.full
@pytest.mark.parametrize("replay", [False, True])
def test_a_trainer(monkeypatch, replay):
    calls, forward = [], Net.forward
    monkeypatch.setattr(Net, "forward", lambda *args: calls.append(0) or forward(*args))

    def outcome(call, **options):
        net, calls[:] = Net(call), []
        trainer = pz.Trainer(net, costs.MSELoss(), optim.SGD(net.parameters(), 0.01), **options)
        return outcome_of(net, *[trainer.step(A, B) for _ in range(6)])

    for each in zip(outcome(plain, compile=False), outcome(nested, replay=replay), strict=True):
        assert_close(*each, 1e-4)
    assert len(calls) == (2 if replay else 6)


@pytest.mark.sweep
def test_a_replay_with_changing_sizes_in_half(monkeypatch):
    calls, forward = [], Net.forward
    monkeypatch.setattr(Net, "forward", lambda *args: calls.append(0) or forward(*args))

    def outcome(replay):
        net, calls[:] = Net(pz.checkpoint), []
        optimizer = optim.SGD(net.parameters(), 0.01)
        trainer = pz.Trainer(net, costs.MSELoss(), optimizer, precision="fp16", replay=replay)
        return outcome_of(net, *[trainer.step(normal(n, 4), normal(n, 4, seed=1)) for n in range(17, 31)])

    assert_all_same(outcome(False), outcome(True))
    assert len(calls) < 10


def test_a_backward_hook_runs_once():
    net, seen = nn.Tanh(), []
    net.register_full_backward_hook(lambda _, dxs, dys: seen.append((dxs[0].get(), dys[0].get())))
    pz.checkpoint(net, leaf(A)).backward(pz.to_device(B))
    assert_close(seen, [(B / np.cosh(A) ** 2, B)])


@pytest.mark.parametrize("fresh", [pz.Tensor.detach, lambda x: x.detach() * 1])
def test_the_function_may_take_the_gradient_of_its_input(fresh):
    def outcome(call):
        pz.manual_seed(0)
        net = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Tanh())

        def slope(x):
            x = fresh(x)
            x.requires_grad = True
            return pz.grad(net(x).sum(), x, create_graph=True)[0]

        call(slope, pz.to_device(A)).backward(pz.to_device(B))
        return outcome_of(net)

    assert_all_same(outcome(pz.checkpoint), outcome(plain))
