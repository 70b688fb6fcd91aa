"""A schedule that follows a metric."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from ...errors import ArgumentError, DTypeError
from ...kernels.launch import one_of
from ...modules.arguments import count
from ..optimizer import Optimizer
from .arguments import number, per_group
from .base import LRScheduler, living


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` steps.

    An improvement is one by more than `threshold`, relative or absolute. After a cut, `cooldown` steps do not
    count. The rate stays at `min_lr` or above, and a cut by less than `eps` is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self.min_lrs = [number("min_lr", each) for each in per_group("min_lr", min_lr, optimizer)]
        self.mode = one_of("mode", mode, ("min", "max"))
        self.threshold_mode = one_of("threshold_mode", threshold_mode, ("rel", "abs"))
        self.factor = number("factor", factor)
        if factor >= 1:
            raise ArgumentError(f"factor must be below 1, got {factor}")
        self.threshold, self.eps = number("threshold", threshold), number("eps", eps)
        self.patience, self.cooldown = count("patience", patience, 0), count("cooldown", cooldown, 0)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        # Unlike the others, it leaves no initial_lr in the groups for a later schedule to start from.
        self.optimizer, self._last_lr = optimizer, [group["lr"] for group in optimizer.param_groups]
        living[self] = None

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """`metrics` is one number, such as an epoch's `val_loss`."""
        if not hasattr(metrics, "__float__"):
            raise DTypeError(
                f"ReduceLROnPlateau.step takes a number, such as epoch.val_loss, got {metrics!r}"
            )
        per_group("min_lr", self.min_lrs, self.optimizer)
        if self._is_better(value := float(metrics)):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            rates = list(map(self._cut, rates, self.min_lrs))
        self._advance(lambda: rates)

    def _is_better(self, value: float) -> bool:
        margin = self.threshold if self.mode == "max" else -self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value > bar if self.mode == "max" else value < bar

    def _cut(self, rate: float, least: float) -> float:
        lower = max(rate * self.factor, least)
        return lower if rate - lower > self.eps else rate
