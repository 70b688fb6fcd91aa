"""Early stopping: the best epoch so far, and its weights."""

import math
from collections.abc import Sequence
from typing import Any

from ..errors import ArgumentError
from ..modules import Module
from ..modules.state import checked_load
from .meter import Epoch

MONITORS = "val_loss", "val_accuracy", "train_loss", "train_accuracy"


class BestEpoch:
    def __init__(self, modules: Sequence[Module], monitor: str, patience: int) -> None:
        self._modules, self._monitor, self._patience = modules, monitor, patience
        self._number = 0  # of the best epoch, or the last one before the watch began
        self._badness = math.inf
        self._weights: list[dict[str, Any]] = []  # on the host, of each module

    def is_exhausted(self, epochs: int) -> bool:
        return epochs - self._number >= self._patience

    def see(self, epoch: Epoch) -> None:
        """The modules have its weights."""
        figure = getattr(epoch, self._monitor)
        if figure is None:
            raise ArgumentError(f"this run has no {self._monitor}, for want of class labels: monitor a loss")
        badness = -figure if self._monitor.endswith("accuracy") else figure
        if badness < self._badness:
            weights = [each.state_dict() for each in self._modules]
            self._number, self._badness, self._weights = epoch.epoch, badness, weights

    def bring_back(self) -> int | None:
        """Returns its number, if there is one."""
        for module, weights in zip(self._modules, self._weights, strict=False):
            module.load_state_dict(weights)
        return self._number if self._weights else None

    def snapshot(self) -> dict[str, Any]:
        return {
            "monitor": self._monitor,
            "epoch": self._number,
            "badness": self._badness if self._weights else None,
            "weights": self._weights,
        }

    def restore(self, saved: dict[str, Any] | None, epochs: int) -> None:
        """After a run that watched nothing, or another figure, the watch begins here."""
        self._number = epochs
        if saved and saved["monitor"] == self._monitor:
            for module, weights in zip(self._modules, saved["weights"], strict=False):
                checked_load(module._stored_tensors(), weights)
            self._number, self._weights = int(saved["epoch"]), saved["weights"]
            self._badness = float(saved["badness"]) if self._weights else math.inf
