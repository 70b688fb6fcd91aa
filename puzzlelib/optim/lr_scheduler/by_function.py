"""A schedule that the user writes as a function."""

import copy
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from ...errors import DTypeError
from ..optimizer import Optimizer
from .arguments import per_group
from .base import LRScheduler


class LambdaLR(LRScheduler):
    """The rate is the initial one times `lr_lambda(step)`. A list has a function for each group.

    The state includes the attributes of callable objects, but no functions.
    """

    _unsaved = "optimizer", "lr_lambdas"

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, optimizer)
        if not all(map(callable, self.lr_lambdas)):
            raise DTypeError(f"lr_lambda must be a function of the step, got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            base * factor(self.last_epoch)
            for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]

    def state_dict(self) -> dict[str, Any]:
        attributes = [
            None if isinstance(f, FunctionType) else getattr(f, "__dict__", None) for f in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": copy.deepcopy(attributes)}

    def _load(self, saved: Mapping[str, Any]) -> None:
        super()._load(saved)
        for factor, attributes in zip(self.lr_lambdas, saved["lr_lambdas"], strict=False):
            if attributes:
                vars(factor).update(copy.deepcopy(attributes))
