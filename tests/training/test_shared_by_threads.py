"""Threads that share a Driver, a net or a Trainer get their own results and their own errors."""

import copy
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.compiler import lazily
from puzzlelib.errors import OutOfRangeError

X = np.random.default_rng(0).normal(size=(16, 8)).astype(np.float32)
LABELS = np.arange(16) % 3


@pytest.fixture(autouse=True)
def without_waits(monkeypatch):
    monkeypatch.setattr(pz.opencl.driver, "_default", pz.Driver(schedule="cpu", debug=False))


@pytest.fixture
def other():
    """Runs a function in one other thread, which stays alive."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda function, *arguments: thread.submit(function, *arguments).result(60)


def look_up(table, index):
    with pz.no_grad():
        return table(pz.to_device(np.array([index])))


@pytest.mark.parametrize("wrap", [pz.compile, lambda net: net], ids=["compiled", "eager"])
def test_a_bad_index_raises_in_its_own_thread_alone(other, wrap):
    table = wrap(nn.Embedding(10, 4))
    for _ in range(3):  # a plan keeps its arguments from the second run on
        bad = look_up(table, 99)
        other(lambda: (look_up(table, 3).get(), table.state_dict(), pz.synchronize()))
        with pytest.raises(OutOfRangeError, match="index 99"):
            bad.get()
        bad = other(look_up, table, 77)
        look_up(table, 3).get()
        with pytest.raises(OutOfRangeError, match="index 77"):
            other(bad.get)


@pytest.mark.parametrize("use", [pz.Tensor.get, lambda x: (x + 1).get()], ids=["read", "computed with"])
def test_the_error_follows_a_result_that_is_handed_over(other, use):
    table = nn.Embedding(10, 4)
    with pytest.raises(OutOfRangeError, match="index 99"):
        use(other(look_up, table, 99))
    use(other(look_up, table, 3))


def test_synchronize_raises_what_an_ended_thread_left():
    thread = threading.Thread(target=look_up, args=(nn.Embedding(10, 4), 99))
    thread.start()
    thread.join()
    with pytest.raises(OutOfRangeError, match="index 99"):
        pz.synchronize()
    pz.synchronize()


def test_backward_goes_through_the_threads_own_call(other):
    net = nn.ReLU()
    net(pz.full(2, 1.0))
    other(net, pz.full(2, -1.0))
    assert net.backward(pz.ones(2)).get().tolist() == [1, 1]
    assert other(net.backward, pz.ones(2)).get().tolist() == [0, 0]


def test_the_garbage_collector_ends_up_on(other):
    """The second thread sees it off, and starts only when the first has ended."""
    with lazily(pz.default_driver()):
        late = other(lazily, pz.default_driver())
    other(late.__enter__)
    other(late.__exit__, None)
    assert gc.isenabled()


class Meets(nn.Module):
    """In its first call it starts `work` in another thread, and gives that time to get in the way."""

    def __init__(self):
        self.work, self.modes = [], []

    def forward(self, x):
        if self.work:
            self.thread = threading.Thread(target=self.work.pop())
            self.thread.start()
            self.thread.join(0.3)
        self.modes.append(self.training)
        return x


def trainer_with(layer, **settings):
    pz.manual_seed(0)
    net = nn.Sequential(nn.Linear(8, 16), layer, nn.BatchNorm1d(16), nn.Linear(16, 3))
    return pz.Trainer(net, costs.CrossEntropyLoss(), optim.SGD(net.parameters(), lr=0.1), **settings)


CALLS = {
    "step": lambda trainer: float(trainer.step(X, LABELS)),
    "predict": lambda trainer: trainer.predict(X).tolist(),
    "evaluate": lambda trainer: trainer.evaluate((X, LABELS)),
}


@pytest.mark.parametrize(
    ("first", "second"), [("step", "step"), ("step", "predict"), ("predict", "step"), ("evaluate", "step")]
)
def test_calls_of_a_trainer_take_turns(first, second):
    alone = trainer_with(Meets())
    expected = [CALLS[first](alone), CALLS[second](alone)]
    layer, results = Meets(), [None, None]
    shared = trainer_with(layer)
    layer.work.append(lambda: results.__setitem__(1, CALLS[second](shared)))
    results[0] = CALLS[first](shared)
    layer.thread.join()
    assert results == expected and layer.modes == [first == "step", second == "step"]


def test_the_error_follows_through_a_third_thread_and_into_ones_own_tensor(other):
    table, out = nn.Embedding(10, 4), pz.zeros((1, 4))
    with ThreadPoolExecutor(1) as third, pytest.raises(OutOfRangeError, match="index 99"):
        third.submit(abs, other(look_up, table, 99)).result().get()
    other(lambda: out.__setitem__(..., look_up(table, 77)))
    with pytest.raises(OutOfRangeError, match="index 77"):
        out.get()


@pytest.mark.parametrize("compile", [True, False])
def test_a_bad_label_raises_in_its_own_step_alone(other, compile):
    trainer = trainer_with(Meets(), compile=compile)
    for _ in range(2):
        loss = other(trainer.step, X, pz.to_device(LABELS + 1))
        float(trainer.step(X, LABELS)), trainer.predict(X), trainer.net.state_dict()
        with pytest.raises(OutOfRangeError, match="label 3"):
            other(float, loss)


def test_a_datasets_thread_may_predict_during_evaluate(other):
    trainer = trainer_with(Meets())

    class Asking:
        def __len__(self):
            return len(X)

        def __getitem__(self, rows):
            return X[rows], other(trainer.predict, X[rows]).argmax(1)

    assert trainer.evaluate(Asking()).accuracy == 1


def test_a_lists_tensor_gets_its_gradient_from_a_thread_that_forward_starts(other):
    net = nn.Module()
    net.forward = lambda xs: xs[0] + other(lambda: 2 * xs[0])
    net([pz.ones(1)])
    assert float(net.backward(pz.ones(1))[0]) == 3


def test_what_threads_take_turns_with_is_not_copied(monkeypatch):
    monkeypatch.setattr(nn.Sequential, "__getstate__", lambda self: vars(self).copy())
    trainer = trainer_with(Meets())
    trainer.step(X, LABELS)
    trainer.net(pz.to_device(X))
    assert float(copy.deepcopy(trainer).step(X, LABELS)) == float(trainer.step(X, LABELS))
