"""Stopping `fit` at a loss that is not finite, without a wait.

The device judges each loss, and makes no update from a bad one on. The host reads the verdicts a few steps
later, and then takes back all else that those steps did.
"""

import functools
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels.losses.metrics import LabelCounts, judge_loss
from ..kernels.pointwise.random import Stream
from ..opencl import FLOAT64, Driver, Tensor, to_device
from ..opencl.readings import Reading
from ..opencl.trace import after_last_use
from ..opencl.transaction import Transaction
from ..ops.public import minimum, where
from .batches import as_tuple

_HALF_PATIENCE = 10  # batches in a row whose loss overflows. One alone is skipped
# The host runs ahead by two steps at least, and by more while those keep little memory.
_FEWEST_AHEAD, _MOST_AHEAD, _MOST_BYTES = 2, 8, 32 << 20


class Judged(NamedTuple):
    """A piece whose verdict is on its way."""

    verdict: Reading
    inputs: Any
    stream: Stream  # the first that it drew


class Unchecked(NamedTuple):
    """A step that may have to be taken back."""

    pieces: list[Judged]  # which it fills
    transaction: Transaction
    settings: Sequence[tuple[dict[str, Any], dict[str, Any]]]  # what schedules change, each with a copy
    when: str

    @property
    def nbytes(self) -> int:
        """That it keeps, on the device and on the host."""
        inputs = [x for each in self.pieces for x in as_tuple(each.inputs)]
        return self.transaction.nbytes + sum([getattr(x, "features", x).nbytes for x in inputs])


class BadLoss(NamedTuple):
    value: float
    judged: Judged
    when: str


class LossWatch:
    gate: Tensor  # for updates without a loss scale, and laid out as one
    streak: Tensor

    def __init__(self, scales_loss: bool) -> None:
        self._patience = _HALF_PATIENCE if scales_loss else 1
        self.steps: deque[Unchecked] = deque()
        self._driver: Driver | None = None  # of the gate, while that is open
        self.latest_verdict: Reading | None = None

    def __reduce__(self) -> Any:
        return LossWatch, (self._patience > 1,)

    def add(self, step: Unchecked, driver: Driver) -> None:
        """Before it begins, so that no interrupt can leave it unchecked."""
        if driver is not self._driver:
            self.gate = to_device([1, 0, 0, 0, 0], np.float32, driver=driver)
            self.streak, self._driver = to_device(0, np.float32, driver=driver), driver
        self.steps.append(step)

    def judge(self, loss: Tensor, terms: Sequence[LabelCounts], gate: Tensor) -> Tensor:
        """The loss may be NaN if one of the `terms` has no labels."""
        labelled = _fewest([each.labelled for each in terms], gate.driver)
        weight = _fewest([each.weight for each in terms], gate.driver)
        loss = loss.detach()
        if loss.dtype == FLOAT64:  # which may be finite beyond float32's range
            loss = where(loss.isfinite(), 0, loss)
        loss = to_device(loss.reshape(()), np.float32, driver=gate.driver)
        return judge_loss(loss, labelled, weight, self.streak, gate, self._patience)

    def is_sound(self) -> Tensor:
        """Whether no step so far will be taken back, as a bool on the device."""
        return self.streak < self._patience

    def send(self, verdict: Tensor) -> None:
        """To the host, as `latest_verdict`."""
        after_last_use(verdict, self._start_reading)

    def _start_reading(self, verdict: Tensor) -> None:
        self.latest_verdict = Reading(verdict)

    def first_bad_loss(self, waits: bool) -> BadLoss | None:
        """Among the verdicts that are in, or with `waits` among all. Its step and later ones are undone."""
        steps = self.steps
        while steps:
            oldest = steps[0]
            if not (waits or not oldest.pieces or oldest.pieces[-1].verdict.is_done or self._is_far_ahead()):
                break
            if bad := self.bad_loss_of(oldest):
                while steps:
                    steps[-1].transaction.roll_back()
                    for table, earlier in steps[-1].settings:
                        table.update(earlier)
                    steps.pop()
                return bad
            steps.popleft()
        return None

    def bad_loss_of(self, step: Unchecked) -> BadLoss | None:
        """It waits for its verdicts, and may be asked again."""
        for each in step.pieces:
            loss, _, stops = each.verdict.take()
            if stops:
                self._driver = None
                return BadLoss(loss, each, step.when)
        return None

    def _is_far_ahead(self) -> bool:
        count = len(self.steps)
        return count > _FEWEST_AHEAD and (count > _MOST_AHEAD or count * self.steps[-1].nbytes > _MOST_BYTES)


def _fewest(counts: Sequence[Tensor | None], driver: Driver) -> Tensor | None:
    present = [each.to(driver) for each in counts if each is not None]
    return functools.reduce(minimum, present) if present else None
