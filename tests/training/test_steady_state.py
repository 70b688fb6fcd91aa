"""What holds for every step of the cnn, on a Driver that does not wait after each launch."""

import gc
import threading

import numpy as np
import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib import costs, models, optim
from puzzlelib import modules as nn
from puzzlelib.opencl import driver as driver_module
from tests.autograd.oracle import assert_same, normal

BATCH = 16
X, LABELS = normal(40, 1, 8, 8), np.arange(40) % 4


@pytest.fixture
def quick(driver, monkeypatch):
    quick = pz.Driver(schedule=driver.schedule, debug=False)
    monkeypatch.setattr(driver_module, "_default", quick)
    return quick


def make_trainer(seed=0):
    pz.manual_seed(seed)
    net = nn.Sequential(models.cnn(4, image_size=8), nn.Dropout(0.1))
    return pz.Trainer(net, costs.CrossEntropyLoss(), optim.Adam(net.parameters()))


def but_for_few_rows(sources):
    """Up to 8 rows have their own kernel. Were it chosen by the batches so far, so would the rounding be."""
    return {source for source in sources if "KERNEL few_rows" not in source}


def test_a_short_last_batch_builds_no_program(quick):
    trainer = make_trainer()
    trainer.fit((X[:BATCH], LABELS[:BATCH]), (X[:BATCH], LABELS[:BATCH]), epochs=2, progress=False)
    built = but_for_few_rows(quick.runtime.programs._programs)
    for size in 1, 2, 3, 8, 15:
        data = X[: BATCH + size], LABELS[: BATCH + size]
        trainer.fit(data, data, batch_size=BATCH, progress=False)
        assert but_for_few_rows(quick.runtime.programs._programs) == built, size


@pytest.mark.parametrize(
    ("make", "image", "batch"),
    [(models.cnn, (1, 28, 28), 128), (models.resnet18, (3, 32, 32), 32)],
    ids=["cnn", "resnet18"],
)
@pytest.mark.full
def test_no_smaller_batch_of_a_real_workload_asks_for_a_new_program(quick, monkeypatch, make, image, batch):
    """Nothing is built or run, so every size can be tried."""
    sources = {}
    monkeypatch.setattr(
        quick.runtime, "launch", lambda kernel, *args: sources.update({kernel.source: kernel.label})
    )
    net = make()
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optim.Adam(net.parameters()), compile=False)
    for size in range(batch, 1, -1):
        known = len(sources)
        for each in batch, size:  # as at the end of an epoch
            trainer.step(pz.empty((each, *image)), np.zeros(each, int))
        new = list(sources)[known:]
        assert size == batch or not [
            sources[each] for each in (new if size > 8 else but_for_few_rows(new))
        ], size


def test_the_pool_is_flat_after_the_second_step(quick):
    trainer, levels = make_trainer(), []
    gc.disable()
    try:
        for _ in range(6):
            trainer.step(X[:BATCH], LABELS[:BATCH])
            levels.append((quick.pool.live, quick.pool.held, quick.pool.peak))
    finally:
        gc.enable()
    assert len(set(levels[1:])) == 1


def test_steps_return_while_the_device_stands_still(quick):
    """The queue is blocked, so a step that waited for it would never come back by itself."""
    trainer = make_trainer()
    float(trainer.step(X[:BATCH], LABELS[:BATCH]))
    float(trainer.step(X[:BATCH], LABELS[:BATCH]))
    gate, losses = cl.UserEvent(quick.context), []
    cl.enqueue_barrier(quick.queue, wait_for=[gate])
    stepping = threading.Thread(target=lambda: losses.append(trainer.step(X[:BATCH], LABELS[:BATCH])))
    stepping.start()
    stepping.join(timeout=60)
    returned = len(losses)
    gate.set_status(cl.command_execution_status.COMPLETE)
    stepping.join()
    assert returned == 1
    assert np.isfinite(float(losses[0]))


def test_an_epoch_waits_only_at_its_end(quick, monkeypatch):
    trainer, events = make_trainer(), []
    trainer.net.register_forward_hook(lambda *args: events.append("step"))
    for name in "download", "synchronize":
        wait = getattr(quick.runtime, name)
        monkeypatch.setattr(
            quick.runtime, name, lambda *args, wait=wait: events.append("wait") or wait(*args)
        )
    trainer.fit((X, LABELS), batch_size=BATCH)
    assert events[:4] == ["step", "step", "step", "wait"]


def test_one_seed_gives_the_same_bits(quick):
    states = []
    for seed in 1, 1, 2:
        trainer = make_trainer(seed)
        history = trainer.fit((X, LABELS), epochs=4, batch_size=BATCH, progress=False)
        assert history[-1].train_loss < history[0].train_loss
        states.append(trainer.net.state_dict())
    for key, array in states[0].items():
        assert_same(array, states[1][key])
    assert (states[0]["0.conv1.weight"] != states[2]["0.conv1.weight"]).all()
