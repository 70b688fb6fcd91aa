"""Launches, frozen parameters, resuming, and the original PuzzleLib's runs."""

import os
from pathlib import Path

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, GradientError
from puzzlelib.optim import lr_scheduler
from tests.autograd.oracle import assert_close, assert_same, normal

NAMES = "SGD", "Adam", "AdamW", "Adagrad", "Adadelta", "RMSprop", "RMSpropGraves", "SMORMS3"


def with_gradients(sizes, seed=1):
    parameters = [nn.Parameter(normal(size)) for size in sizes]
    for parameter in parameters:
        parameter.grad = pz.to_device(normal(parameter.size, seed=seed))
    return parameters


def launches(call):
    with pz.profile() as profile:
        call()
    return [launch.kernel for launch in profile.launches]


@pytest.mark.parametrize("name", NAMES)
def test_a_launch_updates_58_tensors_as_it_would_each_alone(driver, name):
    together, alone = with_gradients(range(1, 8000, 46)), with_gradients(range(1, 8000, 46 * 29))
    optimizer = getattr(optim, name)(together, lr=0.1)
    optimizer.step()
    assert (len(together), len(launches(optimizer.step))) == (3 * 58, 3)
    for parameter, expected in zip(together[::29], alone, strict=True):
        single = getattr(optim, name)([expected], lr=0.1)
        single.step()
        single.step()
        assert_same(parameter, expected)


def test_clipping_many_gradients(driver):
    parameters = with_gradients(range(1, 9000, 45))
    before = np.concatenate([parameter.grad.get() for parameter in parameters])
    assert len(launches(lambda: optim.clip_grad_norm_(parameters, 2))) == 5
    assert_close(
        np.concatenate([each.grad.get() for each in parameters]), 2 * before / np.linalg.norm(before)
    )
    parameters[3].grad[0] = np.inf
    with pytest.raises(GradientError, match="is inf"):
        optim.clip_grad_norm_(parameters, 2, error_if_nonfinite=True)


def test_frozen_parameters_cost_no_gradient_work(any_driver):
    def backward_launches():
        net.zero_grad()
        return launches(net(pz.ones((2, 9, 4, 4))).sum().backward)

    net = nn.Sequential(nn.Conv2d(9, 9, 2, 2), nn.Conv2d(9, 2, 1), nn.Flatten(), nn.Linear(8, 3))
    assert backward_launches().count("conv_backward_weights") == 2
    net[1].requires_grad_(False)
    assert backward_launches().count("conv_backward_weights") == 1
    net[0].requires_grad_(False)
    assert not any(kernel.startswith("conv") for kernel in backward_launches())
    before = net.state_dict()
    optim.AdamW(net.parameters(), weight_decay=0.5).step()
    assert {key for key, array in net.state_dict().items() if (array != before[key]).any()} == {
        "3.weight",
        "3.bias",
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_resumed_run_has_the_same_bits(any_driver, name):
    def start():
        parameters = with_gradients([5, 33])
        optimizer = getattr(optim, name)(parameters, lr=0.1, **({"momentum": 0.9} if name == "SGD" else {}))
        stages = lr_scheduler.LinearLR(optimizer, total_iters=2), lr_scheduler.CosineAnnealingLR(optimizer, 9)
        return parameters, optimizer, lr_scheduler.SequentialLR(optimizer, stages, [2])

    def advance(*steppers):
        for stepper in steppers * 3:
            stepper.step()

    (parameters, *first), (resumed, *second) = start(), start()
    advance(*first)
    for parameter, copy in zip(parameters, resumed, strict=True):
        copy.detach()[...] = parameter.detach()
    for source, destination in zip(first, second, strict=True):
        destination.load_state_dict(source.state_dict())
    advance(*first, *second)
    for parameter, copy in zip(parameters, resumed, strict=True):
        assert_same(copy, parameter)


def test_a_state_that_does_not_fit_changes_nothing(any_driver):
    optimizer, other = optim.Adam(with_gradients([5, 3])), optim.Adam(with_gradients([5, 4]), lr=1)
    optimizer.step()
    other.step()
    before = optimizer.state_dict()
    with pytest.raises(ArgumentError, match=r"shape \(4,\)"):
        optimizer.load_state_dict(other.state_dict())
    np.testing.assert_equal(optimizer.state_dict(), before)


def test_a_warm_up_and_then_a_cosine(any_driver):
    optimizer, rates = optim.SGD(with_gradients([1]), lr=1), []
    stages = (
        lr_scheduler.LinearLR(optimizer, 0.25, total_iters=3),
        lr_scheduler.CosineAnnealingLR(optimizer, 3),
    )
    scheduler = lr_scheduler.SequentialLR(optimizer, stages, [3])
    for _ in range(7):
        rates.append(optimizer.param_groups[0]["lr"])
        scheduler.step()
    assert_close(rates, [0.25, 0.5, 0.75, 1, 0.75, 0.25, 0], 1e-12)


@pytest.mark.parametrize(("name", "original"), [("RMSpropGraves", "RMSPropGraves"), ("SMORMS3", "SMORMS3")])
def test_a_run_of_the_original(driver, name, original):
    path = Path(os.environ.get("PUZZLELIB_TEST_DATA", "")) / "puzzlelib-1.0.2" / f"train_{original}.npz"
    if not path.exists():
        pytest.skip(f"PUZZLELIB_TEST_DATA names no folder with {path.parent.name}/{path.name}")

    def weights(stage):
        kinds = {"weight": "W", "bias": "b"}
        return {
            f"{fc}.{kind}": run[f"{stage}_{fc}_{kinds[kind]}"].T for fc in ("fc1", "fc2") for kind in kinds
        }

    run, net = (
        dict(np.load(path)),
        nn.Sequential({"fc1": nn.Linear(4, 6), "tanh": nn.Tanh(), "fc2": nn.Linear(6, 3)}),
    )
    net.load_state_dict(weights("init"))
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), getattr(optim, name)(net.parameters(), lr=0.01))
    assert_close([float(trainer.step(run["data"], run["labels"])) for _ in range(5)], run["errors"])
    for key, expected in weights("final").items():
        assert_close(net.state_dict()[key], expected, name=key)
