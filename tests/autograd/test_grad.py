"""`pz.grad`: which calls it runs, what it leaves alone, and what `create_graph` records or refuses."""

import gc
import weakref

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib import optim
from puzzlelib.errors import ArgumentError, DTypeError, GradientError
from tests.autograd.oracle import assert_close, assert_same, leaf, normal

pytestmark = pytest.mark.usefixtures("any_driver")

A, B, C = (normal(3, 4, seed=seed) for seed in range(3))


def test_a_gradient_penalty_reaches_the_weights():
    net = nn.Linear(2, 1, bias=False)
    net.load_state_dict({"weight": np.array([[3, 4]], "f")})
    x = leaf(np.ones((1, 2), "f"))
    (dx,) = pz.grad(net(x).sum(), [x], create_graph=True)
    ((dx * dx).sum() + 0 * net(x).sum()).backward()
    assert net.weight.grad.get().tolist() == [[6, 8]]


def test_leaves_parameters_and_results_get_gradients_and_no_grad_changes():
    x, weight, told = leaf(A), nn.Parameter(B), []
    weight.register_post_accumulate_grad_hook(told.append)
    x.grad = pz.to_device(C)
    product = x * weight
    y = product * product + x
    found = pz.grad(y, iter([product, x, weight, y]), pz.to_device(C))
    for actual, expected in zip(found, [2 * A * B, 2 * A * B * B + 1, 2 * A * A * B, 1], strict=True):
        assert_close(actual, C * expected)
        assert not actual.requires_grad
    assert (weight.grad, product.grad, told) == (None, None, [])
    assert_same(x.grad, C)


def test_each_gradient_has_memory_of_its_own():
    a, b, upstream = leaf(A), leaf(B), pz.to_device(C)
    for create_graph in False, True:
        for each in pz.grad(a + b, [a, b, a], upstream, create_graph=create_graph):
            assert_same(each, C)
            each.fill(0)
        assert_same(upstream, C)


def test_only_the_calls_that_lead_to_the_inputs_run_and_are_freed():
    x, weight = leaf(A), leaf(B)
    hidden = x * x
    y, upstream = hidden * weight, pz.to_device(C)
    with pz.profile() as profile:
        pz.grad(y, hidden, upstream)
    assert len(profile.launches) == 1
    assert_close(pz.grad(hidden, x, upstream, retain=True)[0], 2 * A * C)
    assert_close(pz.grad(hidden, x, upstream)[0], 2 * A * C)
    for output in y, hidden:
        with pytest.raises(GradientError, match="already gone through"):
            pz.grad(output, x, upstream)


def test_unused_inputs_and_bad_arguments():
    x, other = leaf(A), leaf(B)
    y = (x * x).sum()
    with pytest.raises(GradientError, match="no output depends on input 1"):
        pz.grad(y, [x, other])
    with pytest.raises(GradientError, match="input 0 requires no gradient"):
        pz.grad(y, pz.ones(3), allow_unused=True)
    with pytest.raises(ArgumentError, match="needs a gradient"):
        pz.grad(x * x, x)
    with pytest.raises(ArgumentError, match="no inputs"):
        pz.grad(y, [])
    for inputs in None, [A]:
        with pytest.raises(DTypeError, match="Tensor"):
            pz.grad(y, inputs)
    dx, nothing = pz.grad(y, [x, other], allow_unused=True)
    assert nothing is None
    with pytest.raises(GradientError, match="without create_graph"):
        pz.grad(dx.sum(), x)


def test_higher_derivatives_go_through_a_kept_result():
    x = leaf(A)
    y = x.exp()
    for _ in range(4):
        (y,) = pz.grad(y.sum(), x, create_graph=True)
        assert_close(y, np.exp(A))


def test_the_upstream_gradient_has_a_gradient_and_a_slope_in_pieces_has_zero():
    x, upstream = leaf(A), leaf(B)
    y = nn.ReLU()(x)
    with pz.no_grad():
        (dx,) = pz.grad(y, x, upstream, create_graph=True)
    by_upstream, by_x = pz.grad(dx, [upstream, x], pz.to_device(C))
    assert_same(by_upstream, C * (A > 0))
    assert_same(by_x, np.zeros_like(A))


def test_dropout_has_one_mask_in_all_orders():
    x = leaf(A)
    y = nn.Dropout(0.5)(x)
    (dx,) = pz.grad(y, x, y, create_graph=True)
    assert 0 < np.count_nonzero(y.get()) < y.size
    assert_close(pz.grad(dx, x, pz.to_device(C))[0], 4 * C * (y.get() != 0))


class Exp(pz.Function):
    @staticmethod
    def forward(ctx, x, keeps="result"):
        y = x.exp()
        ctx.save_for_backward({"result": y, "argument": x, "copy": y.copy()}[keeps])
        ctx.keeps = keeps
        return y

    @staticmethod
    def backward(ctx, dy):
        (kept,) = ctx.saved_tensors
        return dy * (kept.exp() if ctx.keeps == "argument" else kept)


class SmoothExp(Exp):
    supports_create_graph = True


@pytest.mark.parametrize("keeps", ["result", "argument"])
def test_a_function_may_opt_in(keeps):
    x = leaf(A)
    (dx,) = pz.grad(SmoothExp.apply(x, keeps), x, pz.to_device(B), create_graph=True)
    assert_close(pz.grad(dx, x, pz.to_device(C))[0], np.exp(A) * B * C)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (Exp.apply, "through Exp, .* supports_create_graph"),
        (lambda x: pz.checkpoint(Exp.apply, x), "through Exp"),
        (lambda x: SmoothExp.apply(x, "copy"), "SmoothExp: it keeps a float Tensor"),
        (lambda x: pz.checkpoint(SmoothExp.apply, x, "copy"), "SmoothExp: it keeps a float Tensor"),
        (nn.Sequential(nn.Penalty("l2", 0)), "penalty in Penalty '0', which has no second derivative$"),
    ],
)
def test_what_has_no_second_derivative_is_refused_before_any_work(function, message):
    x, upstream = leaf(A), pz.to_device(B)
    hidden = function(x)
    y = hidden * hidden
    with pz.profile() as profile, pytest.raises(GradientError, match=message):
        pz.grad(y, x, upstream, create_graph=True)
    assert not profile.launches
    assert pz.grad(y, hidden, upstream, create_graph=True)[0].requires_grad
    assert pz.grad(y, x, upstream)[0].shape == x.shape


def test_a_weight_that_changes_before_the_second_pass_is_noticed():
    net, x = nn.Linear(4, 4), leaf(A)
    (dx,) = pz.grad(net(x), x, leaf(B), create_graph=True)
    net.weight.detach().fill(0)
    with pytest.raises(GradientError, match="overwritten"):
        dx.sum().backward()


def test_a_recorded_gradient_forms_no_cycle():
    x = leaf(A)
    gc.disable()
    try:
        y = SmoothExp.apply(x.exp())
        (dx,) = pz.grad(y, x, y, create_graph=True)
        memory = weakref.ref(y._storage)
        del y
        assert memory() is not None
        del dx
        assert memory() is None
    finally:
        gc.enable()


class Force(nn.Module):
    """The gradient of an energy, by a position in a list."""

    def __init__(self):
        self.weight = nn.Parameter(B)

    def forward(self, positions):
        (x,) = positions
        return pz.grad((x * x * self.weight).sum(), x, create_graph=True)[0]


def test_a_forward_may_take_the_gradient_of_its_input():
    net = Force()
    assert_close(net([pz.to_device(A)]), 2 * A * B)
    assert_close(net.backward(pz.to_device(C))[0], 2 * B * C)
    assert_close(net.weight.grad, 2 * A * C)


@pytest.mark.full
def test_the_copy_of_a_parameter_under_autocast_passes_its_gradient_on():
    net, x, upstream = nn.Linear(4, 4, bias=False), leaf(A), pz.to_device(B, pz.bfloat16)
    with pz.autocast(pz.bfloat16):
        (dx,) = pz.grad(net(x), x, upstream, create_graph=True)
    (dweight,) = pz.grad(dx, net.weight, pz.to_device(C))
    assert dx.dtype == dweight.dtype == np.float32
    assert_close(dweight, B.T @ C, 2e-2)


@pytest.mark.full
def test_second_derivatives_cross_drivers():
    x, other = leaf(A), pz.Driver()
    y = x.to(other)
    (dx,) = pz.grad(y, x, y, create_graph=True)
    assert_same(pz.grad(dx, x, pz.to_device(B))[0], B)


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", [np.float16, pz.bfloat16])
def test_formulas_take_16_bits_and_empty_batches(dtype):
    layers = nn.Sequential(nn.LayerNorm(4), nn.GELU("tanh"), nn.Softmax(1))

    def second(array, dtype):
        x = leaf(array.astype(dtype))
        y = layers(x)
        loss = pz.costs.CrossEntropyLoss(reduction="sum")(y**3 / (y + 1), pz.arange(len(array)))
        (dx,) = pz.grad(loss, x, create_graph=True)
        assert dx.dtype == dtype
        return pz.grad(dx, x, pz.to_device(B[: len(array)], dtype))[0].get().astype(np.float32)

    assert_close(second(A, dtype), second(A, np.float32), 0.05)
    assert second(A[:0], dtype).shape == (0, 4)


class Slope(nn.Module):
    def __init__(self):
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout(0.25))

    def forward(self, x):
        x = x.detach()
        x.requires_grad = True
        return pz.grad(self.layers(x).sum(), x, create_graph=True)[0]


@pytest.mark.full
def test_a_trainer_replays_a_step_with_second_derivatives(monkeypatch):
    calls, forward, weights = [], Slope.forward, []
    monkeypatch.setattr(Slope, "forward", lambda *args: calls.append(0) or forward(*args))
    for options in {"compile": False}, {"replay": True}:
        pz.manual_seed(0)
        net = Slope()
        before, calls[:] = net.layers[0].weight.get(), []
        trainer = pz.Trainer(net, pz.costs.MSELoss(), optim.SGD(net.parameters(), 0.5), **options)
        for _ in range(6):
            trainer.step(A, B)
        weights.append(net.layers[0].weight.get() - before)
    assert len(calls) == 2
    assert weights[0].any()
    assert_close(*weights)


def test_the_innermost_of_no_grad_and_enable_grad_decides():
    x = leaf(A)
    with pz.no_grad():
        with pz.enable_grad():
            assert (x * 2).requires_grad
            with pz.no_grad():
                assert not (x * 2).requires_grad
        assert not (x * 2).requires_grad


class Field(nn.Module):
    """Inference would fold the norm into the weights before it."""

    def __init__(self):
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh())

    @pz.enable_grad()
    def forward(self, x):
        x = x.detach()
        x.requires_grad = True
        return pz.grad(self.layers(x).sum(), x, create_graph=True)[0]


@pytest.mark.full
@pytest.mark.parametrize("options", [{"compile": False}, {}, {"replay": True}])
def test_a_trainer_evaluates_a_forward_that_enables_gradients(options):
    pz.manual_seed(0)
    net = Field()
    trainer = pz.Trainer(net, pz.costs.MSELoss(), optim.SGD(net.parameters(), 0.5), **options)
    for x in A, B, C, A:
        trainer.step(x, B)
        weight, bias, gain, shift, mean, variance = list(net.state_dict().values())[:6]
        scale = gain / np.sqrt(variance + 1e-5)
        expected = (1 - np.tanh((x @ weight.T + bias - mean) * scale + shift) ** 2) * scale @ weight
        assert_close(trainer.predict(x), expected)
        assert trainer.evaluate((x, B)).loss == pytest.approx(((expected - B) ** 2).mean(), rel=1e-5)
