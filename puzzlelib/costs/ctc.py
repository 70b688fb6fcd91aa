"""Connectionist temporal classification (Graves, Fernández, Gomez and Schmidhuber, 2006)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import OutOfRangeError
from ..kernels.launch import expect_floats
from ..opencl import INT64, Tensor, to_device
from ..ops.losses import ctc_loss
from .base import Cost, Values, on_host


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
        expect_floats(log_probs=log_probs)
        if not isinstance(targets, Tensor) and not isinstance(target_lengths, Tensor) and log_probs.ndim > 1:
            self._check_labels(on_host(targets), on_host(target_lengths), log_probs.shape[-1])
        labels, *lengths = (_integers(each, log_probs) for each in (targets, input_lengths, target_lengths))
        settings = self.blank, self.reduction, self.zero_infinity
        if log_probs.ndim != 2:
            return ctc_loss(log_probs, labels, *lengths, *settings)
        batch = log_probs.reshape(len(log_probs), 1, log_probs.shape[1])
        return ctc_loss(batch, labels, *(each.reshape(-1) for each in lengths), *settings).reshape(())

    def _check_labels(self, targets: NDArray[Any], lengths: NDArray[Any], classes: int) -> None:
        """Those that count. What else is wrong, the kernel names."""
        if targets.dtype.kind not in "iu" or lengths.dtype.kind not in "iu":
            return
        if targets.ndim == 2 and lengths.shape == targets.shape[:1]:
            used = targets[np.arange(targets.shape[1]) < lengths[:, None]]
        else:
            used = targets[: lengths.sum()] if targets.ndim == 1 else targets[:0]
        if (bad := used[(used < 0) | (used >= classes) | (used == self.blank)]).size:
            raise OutOfRangeError(
                f"label {bad[0]} is out of range for {classes} classes, of which {self.blank} is the blank"
            )


def _integers(values: Values, like: Tensor) -> Tensor:
    if isinstance(values, Tensor):
        return values
    host = on_host(values)
    return to_device(host, INT64 if host.dtype.kind in "iu" or not host.size else None, driver=like.driver)
