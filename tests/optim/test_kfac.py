"""K-FAC against the same formulas in float64 NumPy."""

import copy
import gc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, DTypeError
from tests.autograd.oracle import assert_close, assert_same, normal

DAMPING, BLOCK = 0.01, 8


def factors(rows, gradients, samples, has_bias):
    rows = np.c_[rows, np.ones((len(rows), int(has_bias)))]
    moments = rows.T @ rows / samples, gradients.T @ gradients * samples**2 / len(gradients)
    blocks = (np.arange(len(each)) // BLOCK for each in moments)
    return [each * np.equal.outer(block, block) for each, block in zip(moments, blocks, strict=True)]


def preconditioned(gradient, inputs, outputs):
    balance = np.sqrt(np.diag(inputs).mean() / np.diag(outputs).mean())
    inputs = inputs + np.sqrt(DAMPING) * balance * np.eye(len(inputs))
    outputs = outputs + np.sqrt(DAMPING) / balance * np.eye(len(outputs))
    return np.linalg.solve(outputs, gradient) @ np.linalg.inv(inputs)


def gradient_of(layer):
    return np.hstack([p.grad.get().reshape(len(p), -1) for p in layer.parameters()]).astype(float)


def patches(x):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]), (3, 3), (2, 3))
    return windows[:, :, ::2, :, :, ::2].transpose(0, 2, 3, 1, 4, 5).reshape(-1, 3 * 3 * 2)


LAYERS = {
    "linear": (lambda: nn.Linear(19, 11), (13, 19), lambda x: x, lambda dy: dy),
    "sequences": (
        lambda: nn.Linear(5, 3, bias=False),
        (4, 7, 5),
        lambda x: x.reshape(-1, 5),
        lambda dy: dy.reshape(-1, 3),
    ),
    "conv": (
        lambda: nn.Conv2d(3, 10, (3, 2), (2, 1), (1, 0), (1, 2)),
        (4, 3, 7, 6),
        patches,
        lambda dy: dy.transpose(0, 2, 3, 1).reshape(-1, 10),
    ),
}


@pytest.mark.parametrize(("make", "shape", "input_rows", "output_rows"), LAYERS.values(), ids=LAYERS)
def test_gradients_over_two_refreshes(driver, make, shape, input_rows, output_rows):
    layer = make()
    optimizer = optim.KFAC(
        layer, 0.1, damping=DAMPING, factor_decay=0.7, kl_clip=0, refresh=2, block_size=BLOCK
    )
    kept = None
    for step in range(3):
        optimizer.zero_grad()
        x = normal(*shape, seed=step)
        y = layer(pz.to_device(x))
        dy = normal(*y.shape, seed=step + 9) / len(x)
        y.backward(pz.to_device(dy))
        if step != 1:
            new = factors(
                input_rows(x.astype(float)), output_rows(dy.astype(float)), len(x), layer.bias is not None
            )
            kept = new if kept is None else [0.7 * a + 0.3 * b for a, b in zip(kept, new, strict=True)]
        expected = preconditioned(gradient_of(layer), *kept)
        optimizer.step()
        assert_close(gradient_of(layer), expected, 2e-5)


def test_the_step_is_clipped(any_driver):
    layer = nn.Linear(5, 3)
    optimizer, before = optim.KFAC(layer, 2.0, kl_clip=1e-4), layer.weight.get()
    layer(pz.to_device(normal(9, 5))).backward(pz.to_device(normal(9, 3)))
    plain = gradient_of(layer)
    twin = copy.deepcopy(layer)
    unclipped = optim.KFAC(twin, 2.0, kl_clip=0)
    unclipped.zero_grad()
    twin(pz.to_device(normal(9, 5))).backward(pz.to_device(normal(9, 3)))
    optimizer.step(), unclipped.step()
    full = gradient_of(twin)
    assert_close(gradient_of(layer), full * np.sqrt(1e-4 / (4 * np.sum(full * plain))))
    assert_close(layer.weight, before - 2 * layer.weight.grad.get())


def trainer_of(**options):
    pz.manual_seed(0)
    net = nn.Sequential(nn.Linear(5, 9), nn.LayerNorm(9), nn.Tanh(), nn.Linear(9, 3))
    return pz.Trainer(net, costs.CrossEntropyLoss(), optim.KFAC(net, 0.05, refresh=2), **options)


def train(trainer, steps):
    return [float(trainer.step(normal(12, 5), np.arange(12) % 3)) for _ in range(steps)]


def test_a_loaded_state_continues_bit_for_bit(any_driver):
    first, second = trainer_of(), trainer_of()
    train(first, 3)
    second.net.load_state_dict(first.net.state_dict())
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    assert_same(train(second, 3), train(first, 3))


@pytest.mark.full
def test_it_learns_alike_compiled_uncompiled_and_in_half(any_driver):
    expected = train(trainer_of(compile=False), 8)
    assert expected[-1] < 0.7 * expected[0]
    assert_close(train(trainer_of(), 8), expected, 1e-4)
    half = trainer_of(precision="fp16")
    losses = train(half, 10)
    assert_close(losses[half.skipped_steps :][:8], expected, 1e-2)
    assert_close(train(trainer_of(precision="bf16"), 8), expected, 3e-2)


def test_a_copy_goes_on_alike_and_discarded_passes_leave_no_trace(any_driver):
    first = trainer_of()
    train(first, 2)
    second = copy.deepcopy(first)
    second.net(pz.to_device(100 * normal(12, 5, seed=1))).sum().backward()
    second.optimizer.zero_grad = second.net.zero_grad
    assert_same(train(second, 3), train(first, 3))


def test_inputs_far_from_zero_stay_positive_definite(any_driver):
    trainer = trainer_of()
    for _ in range(3):
        assert np.isfinite(float(trainer.step(normal(12, 5) + 1e4, np.arange(12) % 3)))


def test_its_hooks_go_with_it(any_driver):
    layer = nn.Linear(2, 2)
    optimizer = optim.KFAC(layer, 0.1)
    del optimizer
    gc.collect()
    assert not layer._forward_hooks


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: optim.KFAC(nn.Linear(2, 2).parameters(), 0.1), DTypeError, "the net itself"),
        (lambda: optim.KFAC(nn.LayerNorm(2), 0.1), ArgumentError, "a Linear or"),
        (lambda: optim.KFAC(nn.Linear(2, 2), 0.1, damping=0), ArgumentError, "damping"),
        (lambda: optim.KFAC(nn.Linear(2, 2), 0.1, refresh=0), ArgumentError, "refresh"),
    ],
)
def test_bad_arguments(any_driver, make, error, text):
    with pytest.raises(error, match=text):
        make()
