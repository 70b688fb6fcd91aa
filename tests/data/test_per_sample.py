import multiprocessing
import multiprocessing.connection
import os
import random
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.data import PerSample
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError, WorkerError
from tests.training.runs import outcome, start

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


class Made:
    def __init__(self, make, size=23):
        self.make, self.size = make, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


def noisy(index):
    return np.random.normal(size=6) + random.random(), index % 3  # noqa: NPY002


def test_each_field_is_stacked_and_a_reused_array_is_copied():
    reused = np.zeros(2, np.uint8)

    def make(index):
        reused[:] = index
        return [(reused, [index, 0.5]), {"name": str(index), "label": index}]

    (pixels, pairs), labels = PerSample(Made(make))[np.array([4, -1])]
    assert (pixels.tolist(), pixels.dtype) == ([[4, 4], [22, 22]], np.uint8)
    assert pairs.tolist() == [[4, 0.5], [22, 0.5]]
    assert (labels["name"], labels["label"].tolist()) == (["4", "22"], [4, 22])


def test_a_collate_fn_gets_the_samples_as_they_are():
    assert PerSample(Made(range), num_workers=2, collate_fn=tuple)[[1, 3, 2]] == (
        range(1),
        range(3),
        range(2),
    )


def test_random_numbers_differ_by_sample_and_epoch_but_not_by_workers():
    def epochs(workers):
        pz.manual_seed(3)
        data = PerSample(Made(noisy), num_workers=workers)
        return np.concatenate([x for _ in range(2) for x, _ in data.batches(5, shuffle=True)])

    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    alone = epochs(0)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
    assert np.unique(alone).size == 2 * 23 * 6
    assert np.array_equal(alone, epochs(3))


@pytest.mark.parametrize(
    ("size", "drop_last", "sizes"),
    [(10, False, [10, 10, 3]), (10, True, [10, 10]), (23, True, [23]), (24, True, [])],
)
def test_batches(size, drop_last, sizes):
    batches = list(PerSample(Made(int)).batches(size, drop_last=drop_last))
    assert list(map(len, batches)) == sizes
    assert [each for batch in batches for each in batch] == list(range(sum(sizes)))


def test_workers_share_a_batch_and_end_when_closed():
    others, meeting = set(multiprocessing.active_children()), multiprocessing.Barrier(2)
    data = PerSample(Made(lambda _: (meeting.wait(60), os.getpid())), num_workers=2)
    assert len({*data[[0, 1]][1], os.getpid()}) == 3
    data.close()
    assert set(multiprocessing.active_children()) <= others


def test_batches_that_were_announced_and_never_fetched_are_dropped():
    data = PerSample(Made(int), num_workers=1)
    for row in range(4):
        data.prefetch([row])
    assert data[[2]].tolist() == [2]
    assert list(data._begun) == [(3,)]


def test_a_resumed_run_with_workers_is_the_whole_run_without(any_driver, tmp_path):
    def run(workers, **options):
        pz.manual_seed(0)
        net = nn.Linear(6, 3)
        trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optim.SGD(net.parameters(), 0.1))
        train, val = (PerSample(Made(noisy), num_workers=workers) for _ in range(2))
        trainer.fit(train, val, batch_size=5, progress=False, **options)
        return outcome(trainer)

    run(2, epochs=1, checkpoint=tmp_path / "run")
    assert run(1, epochs=3, resume=tmp_path / "run") == run(0, epochs=3)


@pytest.mark.parametrize("workers", [0, 2])
def test_errors_name_the_sample(workers):
    with pytest.raises(ZeroDivisionError, match="in sample 7 of the Made"):
        PerSample(Made(lambda index: 1 / (index - 7)), num_workers=workers)[np.arange(9)]
    with pytest.raises(ArgumentError, match=r"dataset\[1\]\[0\] has shape \(1,\), and dataset\[2\]\[0\] has"):
        PerSample(Made(lambda index: (np.ones(index), 0)), num_workers=workers)[[1, 2]]
    with pytest.raises(DTypeError, match="got None: pass a collate_fn"):
        PerSample(Made(lambda _: None), num_workers=workers)[[0]]
    with pytest.raises(OutOfRangeError, match="index 23"):
        PerSample(Made(int), num_workers=workers)[[23]]


def test_a_worker_that_is_ended_is_replaced_but_not_for_ever():
    data = PerSample(Made(lambda index: os._exit(1) if index else os.getpid()), num_workers=1)
    (first,) = data[[0]]
    os.kill(first, signal.SIGINT)
    assert data[[0]] == [first]
    os.kill(first, signal.SIGTERM)
    assert data[[0]] != [first]
    with pytest.raises(WorkerError, match=r"ended twice while it read the samples \[0, 1\]"):
        data[[0, 1]]
    assert data[[0]] != [first]


def test_a_worker_that_is_ended_while_it_answers_is_replaced(tmp_path):
    """As when a cluster sends SIGTERM to all."""

    def cut_short(connection, message):
        os.write(connection.fileno(), b"\0\1\0\0 and no more")
        os._exit(1)

    def make(index):
        if not (tmp_path / "once").exists():
            (tmp_path / "once").touch()
            multiprocessing.connection.Connection._send_bytes = cut_short  # in this worker alone
        return index

    assert PerSample(Made(make), num_workers=1)[[3]].tolist() == [3]


def test_ctrl_c_ends_a_worker_that_is_stuck():
    def make(index):
        has_begun.wait(60)
        os.kill(os.getppid(), signal.SIGUSR1)
        time.sleep(60)

    others, has_begun = set(multiprocessing.active_children()), multiprocessing.Event()
    data, before = (
        PerSample(Made(make), num_workers=1),
        signal.signal(signal.SIGUSR1, signal.default_int_handler),
    )
    try:
        data.prefetch([0])
        threading.Timer(0.1, has_begun.set).start()
        with pytest.raises(KeyboardInterrupt):
            data[[0]]
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert set(multiprocessing.active_children()) <= others


class Unpicklable(Exception):
    def __init__(self, path, reason):
        super().__init__(f"{path} is {reason}")


def test_an_error_that_cannot_be_sent_keeps_its_text():
    def make(index):
        raise EOFError("cut short") if index else Unpicklable("cat.png", "empty")

    data = PerSample(Made(make), num_workers=1)
    with pytest.raises(WorkerError, match=r"(?s)in make.*Unpicklable: cat\.png is empty.*in sample 0"):
        data[[0]]
    with pytest.raises(EOFError, match="cut short") as caught:
        data[[1]]
    assert "in make" in str(caught.value.__cause__)


def linear_trainer():
    net = nn.Linear(6, 3)
    return pz.Trainer(net, costs.CrossEntropyLoss(), optim.SGD(net.parameters(), 0.1))


def test_no_worker_outlives_a_pass_or_keeps_an_old_data_set(any_driver):
    others, trainer, dataset = set(multiprocessing.active_children()), linear_trainer(), Made(noisy)
    data = PerSample(dataset, num_workers=1)
    trainer.fit(data, batch_size=5, progress=False)
    assert set(multiprocessing.active_children()) <= others
    data[[0]]
    dataset.make = lambda index: (np.ones(6), 0)
    assert trainer.evaluate(data, batch_size=5) == trainer.evaluate(PerSample(dataset), batch_size=5)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(data, batch_size=5, progress=False, on_step=lambda: 1 / 0)
    for _ in data.batches(5):
        break
    PerSample(dataset, num_workers=1)[[0]]
    assert set(multiprocessing.active_children()) <= others


def test_two_epochs_side_by_side_have_their_own_random_numbers():
    data = PerSample(Made(noisy))
    views = [np.stack([a, b]) for (a, _), (b, _) in zip(data.batches(5), data.batches(5), strict=True)]
    assert np.unique(np.concatenate(views, 1)).size == 2 * 23 * 6


def test_the_random_numbers_of_a_collate_fn_repeat_too():
    def epoch():
        pz.manual_seed(0)
        data = PerSample(Made(lambda _: random.random()), collate_fn=lambda own: [*own, random.random()])
        return list(data.batches(1))

    assert epoch() == epoch()
    assert np.unique(epoch()).size == 2 * 23


@pytest.mark.parametrize("sample", [{"x": np.ones(6), "y": 0}, (np.ones(6), 0, 0)])
def test_the_trainer_says_what_a_batch_must_be(any_driver, sample):
    with pytest.raises(DTypeError, match=r"must give \(inputs, targets\), got a (dict|tuple of 3)"):
        linear_trainer().fit(PerSample(Made(lambda _: sample)), progress=False)


SPAWNED = """
import multiprocessing
from puzzlelib.data import PerSample
from tests.data.test_per_sample import Made, noisy
multiprocessing.set_start_method("spawn")
assert np.array_equal(*(PerSample(Made(noisy), num_workers=n)[[1, 2]][0] for n in (0, 1)))
data = PerSample(range(9), num_workers=2)
data[[1, 2]]
print(*(each.pid for each in multiprocessing.active_children()), flush=True)
os.kill(os.getpid(), 9)
"""


@pytest.mark.full
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_workers_end_with_a_killed_parent(tmp_path, method):
    def is_alive(pid):
        try:
            return "zombie" not in Path(f"/proc/{pid}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False

    with start(SPAWNED.replace("spawn", method), tmp_path) as parent:
        workers = parent.communicate(timeout=120)[0].split()
    deadline = time.monotonic() + 30
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert workers and not any(map(is_alive, workers))
