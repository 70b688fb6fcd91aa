"""Costs that ask for a margin. A label that is not allowed raises OutOfRangeError, as in CrossEntropyLoss."""

from typing import Any

from .. import functional as F
from ..functional.losses import check_triplets, triplet_loss
from ..functional.targets import Values, beside, binary_labels, class_labels
from ..kernels.launch import expect_floats
from ..kernels.losses.cost_pass import Comparison, Formula
from ..kernels.losses.costs import is_squared
from ..opencl import Tensor
from ..ops.losses import pointwise_loss
from .base import Cost, spread


class HingeLoss(Cost):
    """max(0, 1 − label · score), with a label of 1 or −1 for each score."""

    def forward(self, scores: Tensor, labels: Values) -> Any:
        expect_floats(scores=scores)
        how = Comparison(Formula.HINGE, self.reduction, 0, binary_labels(scores, labels, -1))
        return pointwise_loss(how, scores, None)


class HingeEmbeddingLoss(Cost):
    """A distance where its label is 1, and max(0, margin − distance) where it is −1."""

    def __init__(self, margin: float = 1.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def forward(self, input: Tensor, target: Values) -> Any:
        return F.hinge_embedding_loss(input, target, self.margin, reduction=self.reduction)


class L1HingeLoss(Cost):
    """For each element: |x1 − x2| in samples labelled 1, and max(0, 1 − |x1 − x2|) in those labelled 0.

    It takes (x1, x2, labels) or ((x1, x2), labels).
    """

    def forward(self, *inputs: Any) -> Any:
        x1, x2, labels = spread(inputs, ("x1", "x2", "labels"))
        expect_floats(x1=x1)
        how = Comparison(Formula.L1_HINGE, self.reduction, 0, binary_labels(x1, labels, 0))
        return pointwise_loss(how, x1, beside(x1, x2))


class SVMLoss(Cost):
    """max(0, 1 − y · score), squared in mode "l2", with y = 1 at the label and −1 at the other classes.

    Scores are (batch, classes, ...) and labels (batch, ...). The mean is over all scores.
    """

    def __init__(self, mode: str = "l1", *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        is_squared(mode)
        self.mode = mode

    def forward(self, scores: Tensor, labels: Values) -> Any:
        expect_floats(scores=scores)
        labels = class_labels(scores, labels).detach()
        how = Comparison(Formula.ONE_VERSUS_REST, self.reduction, is_squared(self.mode), labels)
        return pointwise_loss(how, scores, None)


class TripletMarginLoss(Cost):
    """max(0, d(anchor, positive) − d(anchor, negative) + margin), for vectors along the last axis.

    d(a, b) is the p-norm of a − b + eps or, with `squared`, the sum of (a − b)². With `swap`, d(positive,
    negative) replaces d(anchor, negative) where it is smaller. The three may come as one tuple.
    """

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        *,
        reduction: str = "mean",
        squared: bool = False,
    ) -> None:
        super().__init__(reduction=reduction)
        check_triplets(margin, p, squared)
        self.margin, self.p, self.eps, self.swap, self.squared = margin, p, eps, swap, squared

    def forward(self, anchor: Any, positive: Any = None, negative: Any = None) -> Any:
        inputs = tuple(each for each in (anchor, positive, negative) if each is not None)
        anchor, positive, negative = spread(inputs, ("anchor", "positive", "negative"))
        distance = self.p, 0 if self.squared else self.eps, self.squared
        return triplet_loss(anchor, positive, negative, self.margin, distance, self.swap, self.reduction)
