"""Connectionist temporal classification (Graves, Fernández, Gomez and Schmidhuber, 2006)."""

from typing import Any

from .. import functional as F
from ..functional.targets import Values
from ..opencl import Tensor
from .base import Cost


class CTCLoss(Cost):
    """−log of the probability of each target, summed over its alignments with the frames.

    `log_probs` is (frames, batch, classes), as LogSoftmax gives it. Targets are padded to (batch, longest) or
    joined into one axis. The mean is of each loss over its target's length. A target that cannot fit costs
    infinity, or with `zero_infinity` nothing. The batch axis may be left out.

    The gradient is the true one. PyTorch's differs by exp(log_probs), which LogSoftmax's backward cancels.
    """

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(
        self, log_probs: Tensor, targets: Values, input_lengths: Values, target_lengths: Values
    ) -> Any:
        settings = self.blank, self.reduction, self.zero_infinity
        return F.ctc_loss(log_probs, targets, input_lengths, target_lengths, *settings)
