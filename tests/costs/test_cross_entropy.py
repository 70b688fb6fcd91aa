import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.costs import CrossEntropyLoss
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError
from tests.autograd.oracle import assert_close, assert_same, check_gradients, cross_entropies, normal

SCORES, LABELS = normal(5, 3), np.array([2, 0, 1, 1, 0])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("ignored", [-100, 1])
def test_loss_and_gradient(driver, reduction, ignored):
    def reference(scores):
        losses = cross_entropies(scores, LABELS) * counted
        return {"mean": losses.sum() / counted.sum(), "sum": losses.sum(), "none": losses}[reduction]

    cost, counted = CrossEntropyLoss(ignore_index=ignored, reduction=reduction), ignored != LABELS
    check_gradients(lambda scores: cost(scores, pz.to_device(LABELS)), SCORES, reference=reference)


@pytest.mark.parametrize("labels", [LABELS.tolist(), LABELS.astype(np.uint8), LABELS.astype(np.int16)])
def test_host_labels_of_any_integer_type(any_driver, labels):
    assert_close(CrossEntropyLoss()(pz.to_device(SCORES), labels), cross_entropies(SCORES, LABELS).mean())


def test_extreme_scores_stay_finite(any_driver):
    cost = CrossEntropyLoss()
    loss = cost(pz.to_device(np.float32([[1e4, -1e4], [1e4, -1e4]])), [0, 1])
    dscores, dlabels = cost.backward()
    assert_same(loss, np.float32(1e4))
    assert_same(dscores, np.float32([[0, 0], [0.5, -0.5]]))
    assert dlabels is None


@pytest.mark.parametrize("label", [3, -5])
def test_a_bad_label_on_the_host_raises_at_once(any_driver, label):
    with pytest.raises(OutOfRangeError, match=f"CrossEntropyLoss: label {label} .* 3 classes"):
        CrossEntropyLoss()(pz.to_device(SCORES), [0, -100, label, 0, 0])


@pytest.mark.parametrize("wait", [float, lambda loss: pz.synchronize()], ids=["read", "synchronize"])
def test_a_bad_label_on_the_device_raises_at_the_next_wait_and_once(any_driver, wait):
    cost, scores = CrossEntropyLoss(), pz.to_device(SCORES)
    loss = cost(scores, pz.to_device([0, 0, 2**40, 0, 0]))
    cost.backward()
    with pytest.raises(OutOfRangeError, match=f"label {2**40} .* 3 classes"):
        wait(loss)
    assert_close(cost(scores, pz.to_device(LABELS)), cross_entropies(SCORES, LABELS).mean())


def test_bad_arguments(any_driver):
    cost, scores = CrossEntropyLoss(), pz.to_device(SCORES)
    for attempt, error, text in [
        (lambda: CrossEntropyLoss(reduction="max"), ArgumentError, "'max'"),
        (lambda: CrossEntropyLoss(ignore_index=0.5), DTypeError, "ignore_index"),
        (lambda: CrossEntropyLoss(label_smoothing=1.1), ArgumentError, "label_smoothing"),
        (lambda: cost(scores, LABELS.astype(np.float32)), DTypeError, "integer"),
        (lambda: cost(scores, LABELS[:4]), ArgumentError, r"\(5,\), got \(4,\)"),
        (lambda: cost(scores[0, 0], 0), ArgumentError, "batch, classes"),
        (lambda: cost(SCORES, LABELS), DTypeError, "to_device"),
    ]:
        with pytest.raises(error, match=text):
            attempt()
