"""Loss and accuracy, summed on the device so that a step never waits for them."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..costs import WeightedSum
from ..kernels.movement.gather import take
from ..kernels.movement.indices import ignoring
from ..kernels.pointwise.elementwise import elementwise
from ..opencl import Driver, Tensor, to_device
from ..ranks import World
from .batches import Piece, as_tuple
from .class_axis import Unclear, class_axis


@dataclass(frozen=True)
class Metrics:
    """`loss` is the mean over the samples, or the weighted mean over the labels that are not ignored.

    `accuracy` is a fraction, or None if there are no class labels or it is unclear what the classes are.
    """

    loss: float
    accuracy: float | None

    def __iter__(self) -> Iterator[Any]:
        """For `loss, accuracy = trainer.evaluate(data)`, whatever else it may hold."""
        return iter((self.loss, self.accuracy))

    def _text(self, digits: int = 4) -> str:
        accuracy = "" if self.accuracy is None else f", accuracy {self.accuracy:.{digits - 2}%}"
        return f"loss {self.loss:.{digits}f}{accuracy}"


@dataclass(frozen=True)
class Epoch:
    """The figures of one epoch, counted from 1. Those that do not apply are None."""

    epoch: int
    train_loss: float
    train_accuracy: float | None
    val_loss: float | None
    val_accuracy: float | None
    seconds: float

    def __str__(self) -> str:
        text = f"epoch {self.epoch}: train {Metrics(self.train_loss, self.train_accuracy)._text()}"
        if self.val_loss is not None:
            text += f"; validation {Metrics(self.val_loss, self.val_accuracy)._text()}"
        return f"{text}; {self.seconds:.1f} s"


class Meter:
    def __init__(self, driver: Driver, cost: object) -> None:
        self._cost, self._is_unclear = cost, False
        self._summed = getattr(cost, "reduction", "mean") == "sum"
        self._ignored = getattr(cost, "ignore_index", None)
        self._class_weight = None if self._summed else getattr(cost, "weight", None)
        self._loss, self._weight = (to_device(np.float32(0), driver=driver) for _ in range(2))
        self._correct, self._labelled = (to_device(np.int64(0), driver=driver) for _ in range(2))
        self._samples = 0  # stays 0 where the labels, or their weights, are counted instead
        self._reading: tuple[int, list[Any]] | None = None
        self._latest: Metrics | None = None

    def add(self, piece: Piece, loss: Tensor, output: Any, targets: tuple[Any, ...]) -> None:
        """`targets` are those of the piece as the cost got them."""
        loss, axis = to_device(loss.detach().reshape(()), np.float32), self._class_axis(output, piece)
        if axis is not None:
            labels = to_device(targets[0], np.int64, driver=output.driver)
            self._correct += (output.argmax(axis) == labels).sum()
            counted = labels.size if self._ignored is None else (labels != self._ignored).sum()
            self._labelled += counted
            if self._ignored is not None:
                if isinstance(self._class_weight, Tensor):
                    rule = ignoring(self._class_weight.size, self._ignored)
                    counted = to_device(take(self._class_weight, 0, labels, rule).sum(), np.float32)
                    self._weight += counted
                # The mean over no labels is NaN, which this gate turns into 0.
                self._loss += loss if self._summed else elementwise("relu_backward", loss * counted, counted)
                return
        self._samples += piece.samples
        self._loss += loss if self._summed else loss * piece.samples

    def _class_axis(self, output: Any, piece: Piece) -> int | None:
        try:
            return class_axis(self._cost, output, as_tuple(piece.targets))
        except Unclear as doubt:
            if not self._is_unclear:
                advice = "Set the cost's class_axis to the axis of the scores, or to None"
                warnings.warn(f"no accuracy is reported, because {doubt}. {advice}", stacklevel=1)
            self._is_unclear = True
            return 1  # the labels still weigh the loss

    def totals(self) -> NDArray[np.float64]:
        """Waits for the device. The count of right answers is NaN where it means nothing."""
        return self._joined(self._samples, [total.get() for total in self._totals])

    def _joined(self, samples: int, totals: list[Any]) -> NDArray[np.float64]:
        loss, weight, correct, labelled = totals
        return np.array(
            [samples, loss, weight, math.nan if self._is_unclear else correct, labelled], np.float64
        )

    def start_from(self, totals: Sequence[Any], world: World) -> None:
        """Those of each rank in a checkpoint. If it had another number of ranks, rank 0 takes them all."""
        if len(totals) == world.size or (len(totals) and world.rank == 0):
            own = totals[world.rank] if len(totals) == world.size else np.sum(totals, 0)
            self._samples, self._is_unclear = int(own[0]), math.isnan(own[3])
            for total, value in zip(self._totals, np.nan_to_num(own[1:]), strict=True):
                total.driver.runtime.upload(total, np.array(value, total.dtype))

    def result(self, totals: Sequence[Any]) -> Metrics:
        """From those of each rank."""
        return _metrics(*np.sum(totals, 0).tolist())

    def peek(self) -> Metrics | None:
        """The latest figures that have arrived. Asks for newer ones, and does not wait."""
        if self._reading and all(download.is_done for download in self._reading[1]):
            samples, downloads = self._reading
            totals = self._joined(samples, [each.array for each in downloads])
            self._latest, self._reading = self.result([totals]), None
        if self._reading is None:
            downloads = [total.driver.runtime.start_download(total) for total in self._totals]
            self._reading = self._samples, downloads
        return self._latest

    @property
    def _totals(self) -> tuple[Tensor, ...]:
        return self._loss, self._weight, self._correct, self._labelled


class SumMeter:
    """Each term of a WeightedSum is averaged in its own way. The accuracy is the first that there is."""

    def __init__(self, driver: Driver, cost: WeightedSum) -> None:
        self._cost, self._meters = cost, [meter_for(driver, each) for each in cost.costs]

    def add(self, piece: Piece, loss: Tensor, output: Any, targets: tuple[Any, ...]) -> None:
        shares, given = self._cost._shares(output, targets), self._cost._shares(None, as_tuple(piece.targets))
        for meter, term, share, (_, own) in zip(self._meters, self._cost._losses, shares, given, strict=True):
            meter.add(piece._replace(targets=own), term, *share)

    def totals(self) -> list[Any]:
        return [meter.totals() for meter in self._meters]

    def start_from(self, totals: Sequence[Any], world: World) -> None:
        for index, meter in enumerate(self._meters):
            meter.start_from([each[index] for each in totals], world)

    def result(self, totals: Sequence[Any]) -> Metrics:
        return self._combined(
            [meter.result([each[index] for each in totals]) for index, meter in enumerate(self._meters)]
        )

    def peek(self) -> Metrics | None:
        arrived = [each for meter in self._meters if (each := meter.peek())]
        return self._combined(arrived) if len(arrived) == len(self._meters) else None

    def _combined(self, terms: list[Metrics]) -> Metrics:
        loss = sum(weight * term.loss for weight, term in zip(self._cost.weights, terms, strict=True))
        return Metrics(loss, next((term.accuracy for term in terms if term.accuracy is not None), None))


def meter_for(driver: Driver, cost: object) -> Meter | SumMeter:
    return SumMeter(driver, cost) if type(cost) is WeightedSum else Meter(driver, cost)


def _metrics(samples: float, loss: float, weight: float, correct: float, labelled: float) -> Metrics:
    count = samples or weight or labelled
    accuracy = correct / labelled if labelled and not math.isnan(correct) else None
    return Metrics(loss / count if count else math.nan, accuracy)
