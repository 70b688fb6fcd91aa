import errno
import itertools
import os
import signal
import time

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib.errors import ArgumentError, DTypeError, FileError, FormatError, NonFiniteError
from puzzlelib.storage import container
from puzzlelib.training import checkpoints
from tests.training.runs import DATA, outcome, start, stateful


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.safetensors"


def signal_at(step, number):
    steps = itertools.count(1)
    return lambda: next(steps) == step and os.kill(os.getpid(), number)


@pytest.mark.parametrize(
    "precision", ["fp32", *(pytest.param(each, marks=pytest.mark.full) for each in ("fp16", "bf16"))]
)
def test_a_run_that_is_stopped_again_and_again_has_the_same_bits(driver, path, precision):
    whole, fit = stateful(precision=precision)
    fit()
    # Within an epoch, at its last step, and at the first of the next.
    for seed, (step, number) in enumerate([(2, signal.SIGINT), (3, signal.SIGTERM), (1, signal.SIGINT)]):
        with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit):
            stateful(seed, precision=precision)[1](signal_at(step, number), checkpoint=path, resume=True)
    for _ in "to the end", "nothing left to do":
        resumed, fit = stateful(seed=7, precision=precision)
        fit(resume=path)
        assert outcome(resumed) == outcome(whole)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.full
@pytest.mark.full
@pytest.mark.parametrize("precisions", [("fp16", "bf16"), ("bf16", "fp16")])
def test_a_run_goes_on_in_another_precision(any_driver, path, precisions):
    stateful(precision=precisions[0])[1](epochs=2, checkpoint=path)
    trainer, fit = stateful(precision=precisions[1])
    history = fit(epochs=3, resume=path)
    assert (trainer.loss_scale == 1) == (precisions[1] == "bf16")
    assert history[-1].val_loss == pytest.approx(stateful()[1](epochs=3)[-1].val_loss, rel=0.02)


def test_the_loss_scale_is_kept(any_driver, path):
    first, fit = stateful(precision="fp16")
    first.step(DATA[0] * 1e9, DATA[1])
    fit(checkpoint=path, epochs=1)
    second, fit = stateful(precision="fp16")
    fit(resume=path, epochs=1)
    assert (second.loss_scale, second.skipped_steps) == (first.loss_scale, first.skipped_steps)
    assert second.loss_scale < 65536


def test_a_checkpoint_that_does_not_fit_changes_nothing(any_driver, path):
    trainer, fit = stateful()
    fit(checkpoint=path, epochs=1)
    saved, (wider, wider_fit) = path.read_bytes(), stateful(width=10)
    before = outcome(wider)
    with pytest.raises(ArgumentError, match=r"0\.weight"):
        wider_fit(resume=path)
    assert outcome(wider) == before
    with pytest.raises(ArgumentError, match="Adam with OneCycleLR, and this is SGD:"):
        pz.Trainer(trainer.net, costs.MSELoss(), optim.SGD(trainer.net.parameters())).fit(DATA, resume=path)
    with pytest.raises(ArgumentError, match="'samples': 23"):
        trainer.fit((DATA[0][:9], DATA[1][:9]), resume=path)
    with pytest.raises(FileError, match="resume=True"):
        fit(checkpoint=path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("metadata", "text"),
    [
        ({}, "not a checkpoint"),
        ({"puzzlelib_checkpoint": "2"}, "upgrade"),
        ({"puzzlelib_checkpoint": "1", "state": "{"}, "damaged"),
        ({"puzzlelib_checkpoint": "1", "state": '{"dict": []}'}, "damaged"),
    ],
)
def test_other_files(any_driver, path, metadata, text):
    container.write(path, {}, metadata)
    with pytest.raises(FormatError, match=text):
        stateful()[1](resume=path)


def test_what_cannot_be_saved_or_called_is_refused_before_the_first_step(any_driver, path):
    trainer, fit = stateful()
    before = outcome(trainer)
    with pytest.raises(DTypeError, match=r"on_epoch\(epoch\)"):
        fit(on_epoch=lambda: None)
    schedule = optim.lr_scheduler.StepLR(trainer.optimizer, 2)
    schedule.at = {2, 5}
    with pytest.raises(DTypeError, match="at is a set"):
        fit(checkpoint=path, resume=None)
    assert outcome(trainer) == before


def test_infinite_weights_do_not_replace_a_checkpoint(any_driver, path):
    trainer, fit = stateful()
    fit(checkpoint=path, epochs=1)
    saved = path.read_bytes()
    with pytest.raises(NonFiniteError, match=r"3\.bias"):
        fit(lambda: trainer.net[3].bias.detach().fill(np.inf), resume=path, checkpoint_every=0)
    assert path.read_bytes() == saved


def test_a_full_disk_keeps_the_old_checkpoint(any_driver, path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    trainer, fit = stateful()
    fit(checkpoint=path, epochs=1)
    saved = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(UserWarning, match="Training goes on"), pytest.raises(FileError, match="No space"):
        fit(resume=path, checkpoint_every=0, epochs=2)
    assert (len(trainer.history), path.read_bytes(), list(path.parent.iterdir())) == (2, saved, [path])


SCRIPT = """
trainer, fit = stateful(width=4000)
fit(lambda: print(flush=True), 10_000, checkpoint="checkpoint.safetensors", checkpoint_every=0, resume=True)
"""


@pytest.mark.full
@pytest.mark.parametrize("kills", [15, pytest.param(50, marks=pytest.mark.sweep)])
def test_kills_lose_nothing(any_driver, path, kills):
    progress, partials = [], 0
    for number, delay in enumerate(np.random.default_rng(0).uniform(0, 0.03, kills + 1)):
        with start(SCRIPT, path.parent) as process:
            assert all(process.stdout.readline() for _ in "12"), process.stderr.read()
            time.sleep(delay)
            # Every fifth kill waits for a save to be under way.
            while number % 5 == 4 and not any(path.parent.glob(".*.partial")) and process.poll() is None:
                pass
            process.send_signal(signal.SIGKILL if number < kills else signal.SIGTERM)
            error = process.communicate()[1]
        partials += any(path.parent.glob(".*.partial"))
        state = checkpoints.read(path)
        progress.append((len(state["history"]), state["position"]["samples"]))
    assert process.returncode == 128 + signal.SIGTERM and "has the checkpoint" in error
    assert progress == sorted(set(progress)) and partials and list(path.parent.iterdir()) == [path]
    outcomes = []
    for resume in False, path:
        trainer, fit = stateful(width=4000)
        fit(epochs=progress[-1][0] + 1, resume=resume)
        outcomes.append(outcome(trainer))
    assert outcomes[0] == outcomes[1]
