"""What all schedules share, and finding those of an optimizer."""

import copy
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from ...errors import ArgumentError, DTypeError
from ...modules.arguments import count
from ..optimizer import Optimizer
from .arguments import expect_resumed, groups_of

living: "weakref.WeakKeyDictionary[LRScheduler, None]" = weakref.WeakKeyDictionary()


def schedules_of(optimizer: Optimizer) -> list["LRScheduler"]:
    """In the order in which they were made, so that a checkpoint has them without being told."""
    return [each for each in list(living) if each.optimizer is optimizer]


class LRScheduler:
    """The base of the schedules. A subclass writes `get_lr`, from `last_epoch` and `base_lrs`.

    `last_epoch` is the number of steps so far. As an argument it is −1, or the last step of an earlier run.
    """

    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = groups_of(optimizer)
        self.optimizer, self.last_epoch = optimizer, count("last_epoch", last_epoch, least=-1)
        if last_epoch >= 0:
            expect_resumed(groups, "initial_lr")
        for group in groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in groups]
        self._start()
        living[self] = None

    def get_lr(self) -> list[float]:
        """Each group's rate at step `last_epoch`. Only `step` should call it."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def step(self) -> None:
        self._advance(self.get_lr)

    def get_last_lr(self) -> list[float]:
        """Each group's rate as the latest step set it."""
        return list(self._last_lr)

    def state_dict(self) -> dict[str, Any]:
        """A copy of everything but the optimizer, which saves the rates that are in force."""
        return copy.deepcopy({name: each for name, each in vars(self).items() if name not in self._unsaved})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._check_saved(state_dict)
        self._load(state_dict)

    def _check_saved(self, saved: Mapping[str, Any]) -> None:
        if not isinstance(saved, Mapping):
            raise DTypeError(f"a scheduler's state is a dict, got a {type(saved).__name__}")
        if missing := self.state_dict().keys() - saved.keys():
            raise ArgumentError(f"the saved state lacks {sorted(missing)} of {type(self).__name__}")

    def _load(self, saved: Mapping[str, Any]) -> None:
        vars(self).update({name: copy.deepcopy(saved[name]) for name in saved if name not in self._unsaved})

    def _start(self) -> None:
        """The step that the constructor takes."""
        self.step()

    def _take_over(self) -> None:
        """Begin anew, after another schedule."""
        self.last_epoch = -1
        self._start()

    def _advance(self, rates: Callable[[], list[float]]) -> None:
        self.last_epoch += 1
        self._last_lr = list(rates())
        groups = self.optimizer.param_groups
        if len(self._last_lr) != len(groups):
            raise ArgumentError(
                f"{type(self).__name__} has rates for {len(self._last_lr)} groups, and the optimizer has "
                f"{len(groups)}: add groups before making the scheduler"
            )
        for group, rate in zip(groups, self._last_lr, strict=True):
            group["lr"] = rate
