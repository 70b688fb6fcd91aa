"""NaN, too little memory, and runs that go on for long."""

import gc
import sys
from pathlib import Path

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import NonFiniteError, OutOfMemoryError
from tests.autograd.oracle import assert_close, normal
from tests.conftest import as_default
from tests.training.runs import DATA, start


class Root(nn.Module):
    def forward(self, x):
        return x.sqrt()


def make_trainer(*middle, width=9, cost=None, **options):
    pz.manual_seed(0)
    net = nn.Sequential(nn.Linear(6, width), nn.Sequential(nn.Tanh(), *middle), nn.Linear(width, 3))
    return pz.Trainer(net, cost or costs.CrossEntropyLoss(), optim.SGD(net.parameters(), 0.1, 0.9), **options)


def assert_same_weights(trainer, other):
    for key, array in other.net.state_dict().items():
        assert_close(trainer.net.state_dict()[key], array, name=key)


@pytest.mark.parametrize("compile", [True, False])
def test_nan_stops_the_run_and_names_its_source(any_driver, compile):
    trainer = make_trainer(Root(), compile=compile)
    with pytest.raises(NonFiniteError, match=r"epoch 1 after 0 samples.*Root '1\.1' is the first layer"):
        trainer.fit(DATA)
    assert_same_weights(trainer, make_trainer())
    with pytest.raises(NonFiniteError, match=r"after 20 samples.*input holds NaN"):
        x = np.where(np.arange(23)[:, None] == 21, np.nan, DATA[0])
        make_trainer(compile=compile).fit((x, DATA[1]), batch_size=5, shuffle=False)
    with pytest.raises(NonFiniteError, match="the cost gave it"):
        make_trainer(cost=costs.MSELoss(), compile=compile).fit((DATA[0], np.full((23, 3), np.inf)))


@pytest.mark.parametrize(
    "cost",
    [
        costs.CrossEntropyLoss,
        lambda: costs.CrossEntropyLoss(reduction="sum"),
        lambda: costs.CrossEntropyLoss(pz.to_device(np.float32([1, 5, 2])), ignore_index=2),
        lambda: costs.WeightedSum(
            [
                costs.CrossEntropyLoss(reduction="sum"),
                costs.WeightedSum([costs.CrossEntropyLoss(ignore_index=2), costs.CrossEntropyLoss()], [2, 1]),
            ],
            [0.1, 0.5],
        ),
    ],
    ids=["mean", "sum", "weighted", "several"],
)
def test_accumulation_is_a_larger_batch(any_driver, cost):
    large, small = make_trainer(cost=cost()), make_trainer(cost=cost())
    for trainer, sizes in (large, {"batch_size": 8}), (small, {"batch_size": 2, "accumulate": 4}):
        pz.manual_seed(1)
        trainer.fit(DATA, epochs=2, progress=False, **sizes)
    assert_same_weights(small, large)
    assert small.history[-1].train_loss == pytest.approx(large.history[-1].train_loss, rel=1e-5)


@pytest.mark.parametrize("compile", [True, False])
def test_after_running_out_of_memory_smaller_batches_give_the_large_one(any_driver, monkeypatch, compile):
    data, large = (normal(4096, 6), np.arange(4096) % 3), make_trainer(width=512)
    large.fit(data, batch_size=4096, shuffle=False)
    as_default(pz.Driver(memory_limit=6 << 20), monkeypatch)
    trainer = make_trainer(width=512, compile=compile)
    with pytest.raises(OutOfMemoryError, match=r"(Linear|Tanh) '[\d.]+'.*\d MiB"):
        trainer.fit(data, batch_size=4096)
    trainer.fit(data, batch_size=256, accumulate=16, shuffle=False)
    assert_same_weights(trainer, large)


def levels_of_a_long_run():
    """Of resident memory, Python's objects, and the pool."""
    trainer = make_trainer(nn.BatchNorm1d(64), nn.Dropout(0.1), width=64)
    x, labels, pool = normal(300, 6), np.arange(300) % 3, pz.default_driver().pool
    random = np.random.default_rng(0)
    sizes = random.choice(np.arange(2, 300), 70, replace=False)  # more than there are plans kept
    trainer.step(x, labels)  # the largest batch sizes the arena, which empties the pool
    for steps in 3000, 10_000:  # the first part fills the caches, and the gaps in the heap settle
        for size in random.choice(sizes, steps):
            loss = trainer.step(x[:size], labels[:size])
            if size % 10 == 0:
                float(loss)
        float(trainer.step(x, labels))
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
        print(resident, sys.getallocatedblocks(), pool.held)


@pytest.mark.full
def test_ten_thousand_steps_of_changing_size_grow_no_memory(tmp_path):
    with start("from tests.training.test_trouble import *\nlevels_of_a_long_run()", tmp_path) as process:
        out, error = process.communicate()
    assert process.returncode == 0, error
    before, after = np.array([line.split() for line in out.splitlines()], int)
    assert (after - before <= [2 << 20, 5000, 0]).all(), out
