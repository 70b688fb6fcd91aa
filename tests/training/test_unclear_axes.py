"""Metrics and `predict` say so where the classes or the batch axis are unclear."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError

pytestmark = pytest.mark.usefixtures("any_driver")
RANDOM = np.random.default_rng(0)


class Passes(nn.Module):
    def __init__(self, function=lambda x: x):
        self.gain, self.function = nn.Parameter(pz.ones(1)), function

    def forward(self, x):
        return self.function(x * self.gain)


def trainer_of(cost=None, net=None, **attributes):
    def own(scores, labels):
        return scores.mean()

    vars(own).update(attributes)
    net = net or Passes()
    return pz.Trainer(net, cost or own, optim.SGD(net.parameters(), lr=0), compile=False)


def scores(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "labels", "cause"),
    [
        ((8, 1), np.arange(8) % 2, "single score"),
        ((8, 3, 3), np.zeros((8, 3), int), "axis 1 or 2"),
        ((8, 2), np.array([0, 1, 0, 1, 0, 1, 0, 7]), "target 7 is none of the 2 classes"),
        ((8, 2), np.array([-100, 1, 0, 1, 0, 1, 0, 1]), "ignore_index"),
    ],
)
def test_no_accuracy_is_guessed(shape, labels, cause):
    x = scores(*shape)
    with pytest.warns(UserWarning, match=f"{cause}.*class_axis"):
        loss, accuracy = trainer_of().evaluate((x, labels), batch_size=4)
    assert accuracy is None and loss == pytest.approx(x.mean(), abs=1e-6)
    assert trainer_of(class_axis=None).evaluate((x, labels)).accuracy is None


@pytest.mark.parametrize(
    ("cost", "attributes", "shape", "axis"),
    [
        (None, {}, (8, 3), 1),
        (None, {}, (8, 3, 5), 1),
        (None, {"class_axis": -1}, (8, 3, 3), -1),
        (None, {"class_axis": 2}, (8, 5, 3), 2),
        (costs.CrossEntropyLoss, {}, (8, 3, 3), 1),
    ],
)
def test_a_clear_axis_gives_the_accuracy(cost, attributes, shape, axis):
    x = scores(*shape)
    labels = RANDOM.integers(0, 3, x.argmax(axis).shape)
    accuracy = trainer_of(cost and cost(), **attributes).evaluate((x, labels)).accuracy
    assert accuracy == (x.argmax(axis) == labels).mean()


def test_an_axis_that_does_not_fit_is_refused():
    with pytest.raises(ArgumentError, match=r"class_axis is 1.*\(8, 5, 3\)"):
        trainer_of(class_axis=1).evaluate((scores(8, 5, 3), np.zeros((8, 5), int)))


def test_a_resumed_epoch_remembers_the_doubt(tmp_path):
    data, path = (scores(8, 2), np.array([7, 1, 0, 1, 0, 1, 0, 1])), tmp_path / "checkpoint"
    settings = {"batch_size": 2, "shuffle": False, "progress": False, "checkpoint": path}
    steps = iter(range(2))
    with pytest.warns(UserWarning, match="target 7"), pytest.raises(StopIteration):
        trainer_of().fit(data, checkpoint_every=0, on_step=lambda: next(steps), **settings)
    assert trainer_of().fit(data, resume=True, **settings)[0].train_accuracy is None


@pytest.mark.parametrize(("samples", "batch_size"), [(8, 4), (10, 4), (4, 2), (3, 1)])
def test_predict_refuses_a_first_axis_that_only_looks_like_the_batch(samples, batch_size):
    x = scores(samples, batch_size, 5)
    with pytest.raises(ArgumentError, match="return the batch first"):
        trainer_of(net=Passes(lambda x: x.swapaxes(0, 1))).predict(x, batch_size=batch_size)
    np.testing.assert_array_equal(trainer_of().predict(x, batch_size=batch_size), x)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_predict_sends_each_sample_through_the_net_once(size):
    x, seen = scores(3 * size, size), []
    trainer_of(net=Passes(lambda x: seen.append(x.get()) or x)).predict(x, batch_size=size)
    np.testing.assert_array_equal(np.concatenate(seen), x)


def test_predict_still_takes_a_net_for_one_batch_size():
    x = scores(8, 4)
    predicted = trainer_of(net=Passes(lambda x: x.reshape(4, 4))).predict(x, batch_size=4)
    np.testing.assert_array_equal(predicted, x)
