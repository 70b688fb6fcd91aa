"""Counting wrong predictions. Each count is an int64 Tensor of no axes."""

import math

from ...errors import ArgumentError
from ...opencl.tensor import Tensor
from ..launch import expect_floats, expect_shape, expect_tensor, unrecorded
from ..pointwise.elementwise import elementwise
from ..reducing.distance import distance
from ..reducing.reductions import argmax, total
from .arguments import expect_classes


@unrecorded
def class_mistakes(scores: Tensor, labels: Tensor) -> Tensor:
    """The (batch, ...) labels that are not the class of the first highest of (batch, classes, ...) scores."""
    expect_classes(scores, labels)
    return _differences(argmax(scores, 1), labels)


@unrecorded
def bce_mistakes(scores: Tensor, labels: Tensor) -> Tensor:
    """The labels, one for each score, that are not 1 where it is positive and 0 where it is not."""
    expect_floats(scores=scores)
    expect_tensor("labels", labels)
    expect_shape("labels", labels, scores.shape)
    return _differences(elementwise("less", 0, scores), labels)


@unrecorded
def l1_hinge_mistakes(x1: Tensor, x2: Tensor, labels: Tensor) -> Tensor:
    """The labels that are not 1 where a sample's mean of |x1 − x2| is at most 1, and 0 where it is more."""
    expect_floats(x1=x1, x2=x2)
    expect_tensor("x2", x2)
    expect_tensor("labels", labels)
    if x1.ndim == 0:
        raise ArgumentError("x1 must be (batch, ...), got shape ()")
    expect_shape("x2", x2, x1.shape)
    expect_shape("labels", labels, x1.shape[:1])
    rows = (len(x1), math.prod(x1.shape[1:]))
    return _differences(
        elementwise("less_equal", distance(x1._view(rows), x2._view(rows), 1), rows[1]), labels
    )


def _differences(predicted: Tensor, labels: Tensor) -> Tensor:
    return total(elementwise("not_equal", predicted, labels))
