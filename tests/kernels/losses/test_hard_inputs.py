"""Inputs that toolkits get wrong and that a check record cannot express."""

import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.errors import OutOfRangeError


@pytest.mark.parametrize("label", [10, -5, 2**40])
def test_a_bad_label_raises_at_the_next_wait_and_only_once(driver, label):
    scores, labels = pz.zeros((3, 10)), pz.to_device([1, label, 2])
    loss, saved = kernels.cross_entropy(scores, labels)
    gradient = kernels.cross_entropy_backward(pz.ones(()), scores, labels, saved)
    with pytest.raises(OutOfRangeError, match=f"label {label} is out of range for 10 classes"):
        loss.get()
    assert not gradient.get()[1].any()
