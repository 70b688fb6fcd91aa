"""Loss scaling, and the Trainer in half and in bfloat16."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, DTypeError, NonFiniteError
from puzzlelib.kernels.updates import loss_scale
from puzzlelib.opencl.dry_run import DryRun
from puzzlelib.opencl.runtime import Runtime
from tests.autograd.oracle import assert_close, assert_same, normal
from tests.compiler.twins import Net

X, LABELS = normal(16, 6), np.arange(16) % 3


class Plain(optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    def step(self):
        with pz.no_grad():
            for parameter in self.param_groups[0]["params"]:
                parameter -= self.param_groups[0]["lr"] * parameter.grad


def trainer_of(make=lambda p: optim.SGD(p, 0.1, 0.9), precision="fp16", **options):
    pz.manual_seed(0)
    net = nn.Sequential(nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3))
    return pz.Trainer(net, costs.CrossEntropyLoss(), make(net.parameters()), precision=precision, **options)


OPTIMIZERS = {
    "sgd": lambda p: optim.SGD(p, 0.05, 0.9, dampening=0.5, weight_decay=0.1),
    "adam": lambda p: optim.AdamW(p, 0.02, eps=1e-3, weight_decay=0.1),
    "adagrad": lambda p: optim.Adagrad(p, 0.05, lr_decay=0.5, eps=1e-2),
    "a user's": lambda p: Plain(p, 0.05),
}


@pytest.mark.parametrize("when", [0, 2])
@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_a_planted_overflow_skips_one_step_and_leaves_no_trace(driver, make, when):
    half, single = trainer_of(make), trainer_of(make, "fp32")
    for step in range(4):
        if step == when:
            before, scale = half.net.state_dict(), half.loss_scale
            half.step(X * 1e6, LABELS)
            for name, array in half.net.state_dict().items():
                assert_same(array, before[name] + name.endswith("tracked"))
            assert half.loss_scale == scale / 2
        assert_close(half.step(X, LABELS), single.step(X, LABELS), 2e-3)
    assert half.skipped_steps == 1
    for ours, expected in zip(half.net.parameters(), single.net.parameters(), strict=True):
        assert ours.dtype == np.float32
        assert_close(ours, expected, 5e-3)
    assert all(each["step"] == 4 for each in half.optimizer.state_dict()["state"].values())


def test_a_step_never_waits_for_the_device(any_driver, monkeypatch):
    trainer = trainer_of()
    trainer.step(X, LABELS)
    with monkeypatch.context() as patch:
        patch.setattr(pz.Tensor, "get", lambda *_: pytest.fail("a Tensor was read"))
        patch.setattr(Runtime, "download", lambda *_: pytest.fail("a Tensor was read"))
        trainer.step(X * 1e6, LABELS)
        trainer.step(X, LABELS)
    assert trainer.skipped_steps == 1


def test_activations_and_their_gradients_are_half_and_outputs_float(any_driver):
    trainer, seen = trainer_of(), []
    for layer in trainer.net:
        layer.register_forward_hook(lambda _, x, y: seen.append(y.dtype))
        layer.register_full_backward_hook(lambda _, dx, dy: seen.append(dy[0].dtype))
    assert trainer.step(X, LABELS).dtype == np.float32
    assert seen == [np.float16] * 8
    assert trainer.net[0].weight.grad.dtype == np.float16
    assert trainer.predict(X).dtype == np.float32


def test_the_scale_saves_tiny_gradients_and_grows(any_driver, monkeypatch):
    monkeypatch.setattr(loss_scale, "PATIENCE", 2)
    trainers = [trainer_of(lambda p: optim.SGD(p, 1e6), precision) for precision in ("fp16", "fp32")]
    for trainer in trainers:
        trainer._stepper.passes.cost = lambda y, labels: costs.CrossEntropyLoss()(y, labels) * 1e-7
        for _ in range(2):
            trainer.step(X, LABELS)
    assert_close(trainers[0].net[0].weight, trainers[1].net[0].weight, 2e-3)
    assert [trainer.loss_scale for trainer in trainers] == [2.0**17, 1]


def test_skips_are_reported_and_survive_a_new_layout_of_the_state(any_driver, capsys):
    trainer = trainer_of(lambda p: optim.SGD(p, 0.1))
    trainer.fit((X * 1e6, LABELS), epochs=2)
    assert capsys.readouterr().out.count("skipped for overflow: 1") == 2
    trainer.optimizer.param_groups[0]["momentum"] = 0.9
    trainer.step(X, LABELS)
    assert {each["step"] for each in trainer.optimizer.state_dict()["state"].values()} == {1}


def test_a_sum_in_the_net_does_not_overflow(any_driver):
    layer = nn.Linear(6, 8, bias=False)
    layer.register_forward_hook(lambda _, x, y: (y * 0 + 2e4).sum(1))
    trainer = pz.Trainer(layer, costs.MSELoss(), optim.SGD(layer.parameters()), precision="fp16")
    assert_same(trainer.predict(X), np.full(16, 16e4, np.float32))


@pytest.mark.full
def test_training_goes_on_in_float_and_in_double(any_driver):
    half = trainer_of()
    half.step(X, LABELS)
    half.net.zero_grad(set_to_none=False)
    half.net(pz.to_device(X)).sum().backward()
    assert half.net[0].weight.grad.dtype == np.float32
    assert pz.Trainer(half.net.double(), half.cost, half.optimizer).step(X, LABELS).dtype == np.float64


@pytest.mark.parametrize(
    ("make", "options", "accumulate", "gradient"),
    [
        (OPTIMIZERS["sgd"], {}, 1, pz.bfloat16),
        (OPTIMIZERS["a user's"], {}, 1, np.float32),
        pytest.param(OPTIMIZERS["adam"], {"max_grad_norm": 0.1}, 1, pz.bfloat16, marks=pytest.mark.full),
        pytest.param(OPTIMIZERS["sgd"], {"compile": False}, 2, np.float32, marks=pytest.mark.full),
        pytest.param(OPTIMIZERS["sgd"], {"max_grad_norm": 0.1}, 2, np.float32, marks=pytest.mark.full),
    ],
)
def test_bfloat16_learns_as_float32_does_without_a_scale(any_driver, make, options, accumulate, gradient):
    narrow, single = (trainer_of(make, precision, **options) for precision in ("bf16", "fp32"))
    for trainer in narrow, single:
        trainer.fit(
            (X, LABELS),
            epochs=4,
            batch_size=16 // accumulate,
            accumulate=accumulate,
            shuffle=False,
            progress=False,
        )
    assert (narrow.loss_scale, narrow.skipped_steps, narrow.net[0].weight.grad.dtype) == (1, 0, gradient)
    assert_close(*([each.train_loss for each in own.history] for own in (narrow, single)), 5e-3)
    assert_close(narrow.evaluate((X, LABELS)).loss, single.evaluate((X, LABELS)).loss, 5e-3)
    assert narrow.predict(X).dtype == np.float32
    assert 0 < abs(narrow.predict(X) - single.predict(X)).max() < 0.03


def test_bfloat16_has_the_range_of_float32_and_stops_at_the_first_bad_loss(any_driver):
    trainer = trainer_of(precision="bf16")
    assert np.isfinite(float(trainer.step(X * 1e6, LABELS)))
    before = trainer.net[0].weight.get()
    with pytest.raises(NonFiniteError, match="the net's input holds infinity"):
        trainer.fit((X * np.inf, LABELS), progress=False)
    assert_same(trainer.net[0].weight, before)


def test_bad_arguments(any_driver):
    with pytest.raises(ArgumentError, match="'fp32', 'fp16', 'bf16', got 'fp8'"):
        trainer_of(precision="fp8")
    net = nn.Linear(2, 2).double()
    with pytest.raises(DTypeError, match=r"net\.float\(\)"):
        pz.Trainer(net, costs.MSELoss(), optim.SGD(net.parameters()), precision="fp16")


# With the types that they have under a Trainer in half, and under one in bfloat16.
RESULTS = {
    "embedding": (lambda net, x: net.table(LABELS), np.float16, np.float32),
    "softmax": (lambda net, x: nn.Softmax(1)(x), np.float16, np.float32),
    "exp": (lambda net, x: x.exp(), np.float16, np.float32),
    "square": (lambda net, x: x**2, np.float16, np.float32),
    "reciprocal": (lambda net, x: 1 / x, np.float16, np.float32),
    "cost": (lambda net, x: costs.MSELoss()(x, x), np.float16, np.float32),
    "samples": (
        lambda net, x: nn.SpatialTf()(pz.ones((16, 1, 2, 2)), x.reshape(16, 2, 3)),
        np.float16,
        np.float32,
    ),
    "sum": (lambda net, x: x.sum(), np.float32, np.float32),
}


@pytest.mark.parametrize("name", RESULTS)
def test_in_half_a_users_kernels_get_half_from_all_but_sums(any_driver, name):
    function, *expected = RESULTS[name]
    seen = []

    def forward(net, x):
        seen.append(function(net, y := net.layer(x)).dtype)
        return y

    net = Net(forward, layer=nn.Linear(6, 6), table=nn.Embedding(3, 6))
    for precision in "fp16", "bf16":
        with any_driver.runtime.intercepting(DryRun()):
            pz.Trainer(net, costs.MSELoss(), optim.SGD(net.parameters()), precision=precision).step(X, X)
    assert seen == expected
