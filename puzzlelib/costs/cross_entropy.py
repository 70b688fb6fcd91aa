"""Cross-entropy, of scores and of logarithms of probabilities."""

from typing import Any

from .. import functional as F
from ..functional.targets import Values
from ..kernels.losses.cross_entropy import check_smoothing
from ..opencl import Tensor
from ..opencl.shapes import as_integers
from .base import Cost


class _ClassCost(Cost):
    weight: Tensor | None

    def __init__(
        self, weight: Values | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        (self.ignore_index,) = as_integers([ignore_index], "ignore_index")
        self._register_weight("weight", weight)


class CrossEntropyLoss(_ClassCost):
    """−weight[label] · log softmax(scores)[label], for (batch, classes, ...) scores and (batch, ...) labels.

    Labels are integers, or probabilities of the scores' shape. Samples labelled `ignore_index` do not count.
    `label_smoothing` is the share of the target that is spread over all classes. `reduction` is "mean",
    which divides by the labels' weights, "sum" or "none". A label out of range raises OutOfRangeError: at
    once in a host array, and at the next wait for the device in a Tensor.
    """

    def __init__(
        self,
        weight: Values | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction)
        check_smoothing(label_smoothing)
        self.label_smoothing = label_smoothing

    def forward(self, input: Tensor, target: Values) -> Any:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class NLLLoss(_ClassCost):
    """As CrossEntropyLoss with integer labels, for scores that have been through LogSoftmax."""

    def forward(self, input: Tensor, target: Values) -> Any:
        return F.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )
