"""Schedules that take turns."""

import bisect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...errors import ArgumentError, DTypeError
from ..optimizer import Optimizer
from .arguments import steps_in
from .base import LRScheduler
from .plateau import ReduceLROnPlateau


class SequentialLR(LRScheduler):
    """One schedule after another. At each of the `milestones`, the next begins from its initial rates."""

    _unsaved = "optimizer", "_schedulers"

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Iterable[int],
        last_epoch: int = -1,
    ) -> None:
        self._schedulers, self._milestones = list(schedulers), steps_in(milestones)
        for scheduler in self._schedulers:
            if not isinstance(scheduler, LRScheduler):
                raise DTypeError(f"SequentialLR takes schedulers, got a {type(scheduler).__name__}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ArgumentError("SequentialLR has no metric to give a ReduceLROnPlateau")
            if scheduler.optimizer is not optimizer:
                raise ArgumentError(f"the {type(scheduler).__name__} belongs to another optimizer")
        if len(self._milestones) != len(self._schedulers) - 1 or self._milestones != sorted(self._milestones):
            raise ArgumentError(
                f"milestones are in rising order, one between each two schedulers: got {self._milestones} "
                f"for {len(self._schedulers)}"
            )
        if last_epoch != -1:
            raise ArgumentError(f"SequentialLR resumes by load_state_dict, not by last_epoch={last_epoch}")
        super().__init__(optimizer)

    def step(self) -> None:
        self._advance(self._step_current)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [each.state_dict() for each in self._schedulers]}

    def _step_current(self) -> list[float]:
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch == 0 or self.last_epoch in self._milestones:
            current._take_over()
        else:
            current.step()
        return current.get_last_lr()

    def _check_saved(self, saved: Mapping[str, Any]) -> None:
        super()._check_saved(saved)
        if len(saved["_schedulers"]) != len(self._schedulers):
            raise ArgumentError(
                f"{len(saved['_schedulers'])} schedulers were saved, not {len(self._schedulers)}"
            )
        for scheduler, each in zip(self._schedulers, saved["_schedulers"], strict=True):
            scheduler._check_saved(each)

    def _load(self, saved: Mapping[str, Any]) -> None:
        super()._load(saved)
        for scheduler, each in zip(self._schedulers, saved["_schedulers"], strict=True):
            scheduler._load(each)
