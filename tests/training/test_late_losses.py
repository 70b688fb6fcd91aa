"""`fit` never waits for a loss. It learns late of a bad one, and ends as if it had stopped there."""

import threading
from contextlib import suppress

import numpy as np
import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, NonFiniteError
from puzzlelib.kernels.pointwise.random import upcoming_stream
from puzzlelib.opencl import driver as driver_module
from puzzlelib.opencl.readings import Reading
from puzzlelib.opencl.stream import Transfer
from puzzlelib.optim.swa_utils import AveragedModel
from puzzlelib.training import checkpoints
from tests.autograd.oracle import assert_close, normal
from tests.training.runs import stateful
from tests.training.test_interrupts import Momentum, flat

X, LABELS = normal(100, 6), np.arange(100) % 3
SETTINGS = {"batch_size": 5, "shuffle": False, "progress": False}


def weighted():
    return costs.CrossEntropyLoss(np.float32([1, 2, 3]))


@pytest.mark.parametrize(
    ("options", "cost", "accumulate"),
    [
        ({}, costs.CrossEntropyLoss, 1),
        ({"compile": False}, lambda: lambda y, labels: costs.CrossEntropyLoss()(y, labels), 1),
        ({"precision": "fp16", "max_grad_norm": 1}, weighted, 2),
        ({}, costs.CrossEntropyLoss, 4),
    ],
    ids=["replayed", "eager", "half, clipped, accumulated", "many uploads"],
)
def test_fit_goes_on_while_the_device_stands_still(monkeypatch, options, cost, accumulate):
    monkeypatch.setattr(driver_module, "_default", driver := pz.Driver(schedule="cpu", debug=False))
    net = stateful()[0].net
    trainer = pz.Trainer(net, cost(), optim.SGD(net.parameters(), 0.01), **options)
    gate, steps, has_gone_on = cl.UserEvent(driver.context), [], threading.Event()

    def on_step():
        steps.append(1)
        if len(steps) == 3:
            driver.queue.finish()
            cl.enqueue_barrier(driver.queue, wait_for=[gate])
        if len(steps) == 5:
            has_gone_on.set()

    def watch():
        steps.append(has_gone_on.wait(timeout=60) or None)
        gate.set_status(cl.command_execution_status.COMPLETE)

    trainer.fit((X[:20], LABELS[:20]), accumulate=accumulate, **SETTINGS)
    (watcher := threading.Thread(target=watch)).start()
    trainer.fit((X, LABELS), accumulate=accumulate, on_step=on_step, **SETTINGS)
    watcher.join()
    assert None not in steps


def state_of(trainer):
    state = checkpoints.capture(trainer._stepper)
    return flat(state | {"optimizer": trainer.optimizer.state_dict()}), upcoming_stream()


@pytest.mark.parametrize("good", [0, 3, 17])
@pytest.mark.parametrize("is_late", [True, False])
def test_a_bad_loss_undoes_its_step_and_the_later_ones(any_driver, monkeypatch, good, is_late):
    def run(x):
        trainer, steps = stateful()[0], []
        schedule = optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.9)
        trainer.schedule = schedule

        def fit():
            trainer.fit((x, LABELS[: len(x)]), on_step=lambda: steps.append(schedule.step()), **SETTINGS)

        return trainer, fit, steps

    monkeypatch.setattr(Transfer, "is_done", not is_late)
    trainer, fit, _ = run(X[: 5 * good])
    if good:
        fit()
    expected, x = state_of(trainer), X.copy()
    x[5 * good + 1] = np.nan
    trainer, fit, steps = run(x)
    with pytest.raises(NonFiniteError, match=f"epoch 1 after {5 * good} samples.*input holds NaN"):
        fit()
    assert len(steps) == (min(good + 8, 20) if is_late else good)
    assert state_of(trainer) == expected
    assert np.isfinite(trainer.fit((X, LABELS), **SETTINGS)[0].train_loss)


@pytest.mark.parametrize(("precision", "taken"), [("fp32", 3), ("fp16", 12)])
def test_an_average_waits_for_no_loss_and_takes_no_step_that_is_undone(
    any_driver, monkeypatch, precision, taken
):
    def run(x):
        trainer, steps = stateful(precision=precision)[0], []
        average = AveragedModel(trainer.net)
        with suppress(NonFiniteError):
            on_step = lambda: steps.append(average.update_parameters(trainer.net))  # noqa: E731
            trainer.fit((x, LABELS[: len(x)]), on_step=on_step, **SETTINGS)
        assert average.n_averaged.item() == taken
        return len(steps), flat(average.state_dict())

    monkeypatch.setattr(Transfer, "is_done", False)
    x = X.copy()
    x[15 : 5 * taken + 5] = np.inf
    assert run(x) == (taken + 8, run(x[: 5 * taken])[1])


def test_in_half_the_tenth_bad_loss_in_a_row_stops_it(any_driver, monkeypatch):
    monkeypatch.setattr(Transfer, "is_done", False)
    x = X.copy()
    x[10:55] = np.inf
    trainer = stateful(precision="fp16")[0]
    assert np.isfinite(trainer.fit((x, LABELS), **SETTINGS)[0].train_loss)
    trainer = stateful(precision="fp16")[0]
    trainer.fit((x[:55], LABELS[:55]), **SETTINGS)
    expected, x[55] = state_of(trainer), np.inf
    trainer = stateful(precision="fp16")[0]
    with pytest.raises(NonFiniteError, match="after 55 samples"):
        trainer.fit((x, LABELS), **SETTINGS)
    assert state_of(trainer) == expected


def test_no_checkpoint_and_no_other_error_hides_a_bad_step(any_driver, monkeypatch, tmp_path):
    monkeypatch.setattr(Transfer, "is_done", False)
    x, path, steps = X.copy(), tmp_path / "checkpoint", iter(range(4))
    x[11] = np.nan
    with pytest.raises(NonFiniteError):
        stateful()[0].fit((x, LABELS), checkpoint=path, checkpoint_every=0, **SETTINGS)
    assert checkpoints.read(path)["position"]["samples"] == 10
    with pytest.raises(NonFiniteError):
        stateful()[0].fit((x, LABELS), on_step=lambda: next(steps), **SETTINGS)


def test_an_optimizer_of_ones_own_never_sees_the_bad_gradients(any_driver):
    x, net = X.copy(), stateful()[0].net
    x[11] = np.nan
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), Momentum(net.parameters()))
    with pytest.raises(NonFiniteError, match="after 10 samples"):
        trainer.fit((x, LABELS), **SETTINGS)
    assert trainer.optimizer.state[net[0].weight]["count"] == 2


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_trainer_clips(any_driver, precision):
    net = nn.Linear(6, 3)
    trainer = pz.Trainer(
        net, weighted(), optim.SGD(net.parameters(), 1), max_grad_norm=0.01, precision=precision
    )
    for _ in range(3):
        before = net.state_dict()
        trainer.step(X, LABELS)
        moves = np.concatenate([(each - before[key]).ravel() for key, each in net.state_dict().items()])
        assert_close(np.linalg.norm(moves), 0.01, 1e-3)
    with pytest.raises(ArgumentError, match="max_grad_norm"):
        pz.Trainer(net, weighted(), trainer.optimizer, max_grad_norm=0)


@pytest.mark.parametrize("callback", ["optimizer", "step", "fit"])
def test_a_callback_that_uses_the_device_never_follows_a_bad_step(any_driver, monkeypatch, callback):
    monkeypatch.setattr(Transfer, "is_done", False)
    x, trainer, calls = X.copy(), stateful()[0], []
    x[11], second = np.nan, optim.SGD(trainer.net[0].parameters(), 0.1)
    work = {
        "optimizer": second.step,
        "step": lambda: trainer.step(X[:5], LABELS[:5]),
        "fit": lambda: trainer.fit((X[:5], LABELS[:5]), progress=False),
    }[callback]
    with pytest.raises(NonFiniteError, match="after 10 samples"):
        trainer.fit((x, LABELS), on_step=lambda: calls.append(work()), **SETTINGS)
    assert len(calls) == 2 and np.isfinite(trainer.net[0].weight.get()).all()


def test_ctrl_c_in_the_last_wait_still_undoes_the_bad_steps(any_driver, monkeypatch):
    x, trainer, wait, interrupts = X[:20].copy(), stateful()[0], Reading.wait, [KeyboardInterrupt]

    def interrupted(transfer):
        if interrupts:
            raise interrupts.pop()
        return wait(transfer)

    x[11] = np.nan
    monkeypatch.setattr(Transfer, "is_done", False)
    monkeypatch.setattr(Reading, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit((x, LABELS[:20]), **SETTINGS)
    assert trainer.optimizer.state_dict()["state"][0]["step"] == 2


def test_bad_losses_in_half_are_counted_across_calls(any_driver):
    trainer, x = stateful(precision="fp16")[0], np.full((30, 6), np.inf)
    trainer.fit((x, LABELS[:30]), **SETTINGS)
    with pytest.raises(NonFiniteError, match="after 15 samples"):
        trainer.fit((x, LABELS[:30]), **SETTINGS)


def test_the_net_may_move_between_epochs_and_a_huge_double_is_finite(any_driver):
    net = nn.Linear(6, 3).double()
    trainer = pz.Trainer(net, lambda y, labels: y.sum() + 1e40, optim.SGD(net.parameters()))
    move = lambda epoch: net.to(pz.Driver(schedule="cpu"))  # noqa: E731
    assert len(trainer.fit((X[:10], X[:10]), epochs=2, on_epoch=move, **SETTINGS)) == 2


@pytest.mark.parametrize("ignore_index", [0, (0, 1)])
def test_a_weight_that_is_no_class_weight_is_left_alone(any_driver, ignore_index):
    def cost(y, labels):
        return y.mean()

    cost.ignore_index, cost.weight, cost.class_axis = ignore_index, pz.ones(()), None
    trainer = pz.Trainer(net := nn.Linear(6, 3), cost, optim.SGD(net.parameters()))
    assert trainer.fit((X, LABELS), **SETTINGS)[0].train_accuracy is None
