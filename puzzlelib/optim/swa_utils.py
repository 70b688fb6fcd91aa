"""An average of a net's weights, as in torch.optim.swa_utils. The Trainer's checkpoints have it."""

import copy
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..errors import ArgumentError, DTypeError
from ..kernels.updates.averages import average, copy_all
from ..modules import BatchNorm1d, BatchNorm2d, BatchNorm3d, Module
from ..modules.summary import driver_of, evaluating
from ..opencl import Tensor, no_grad, zeros
from ..opencl.dtypes import is_float

__all__ = ["AveragedModel", "get_ema_multi_avg_fn", "update_bn"]

Averaging = Callable[[list[Tensor], list[Tensor], Tensor], object]

# Each living average, with the net that it was made of.
_sources: "weakref.WeakKeyDictionary[AveragedModel, weakref.ref[Module]]" = weakref.WeakKeyDictionary()


def averages_of(net: Module) -> list["AveragedModel"]:
    """Of it or its parts, in the order in which they were made."""
    parts = set(net.modules())
    return [each for each, source in list(_sources.items()) if source() in parts]


@dataclass(frozen=True)
class _RunningAverage:
    """It copies the first value itself, so the host need not know the count."""

    share: float | None

    def __call__(self, averages: list[Tensor], newest: list[Tensor], count: Tensor) -> None:
        average(averages, newest, count, self.share)


def get_ema_multi_avg_fn(decay: float = 0.999) -> Averaging:
    """For AveragedModel: average = decay · average + (1 − decay) · weight."""
    if not (isinstance(decay, Real) and 0 <= decay <= 1):
        raise ArgumentError(f"decay is a number from 0 to 1, got {decay!r}")
    return _RunningAverage(1 - decay)


class AveragedModel(Module):
    """A copy of `model`, as `module`, whose weights are the mean of all that `update_parameters` has seen.

    `multi_avg_fn(averages, weights, n_averaged)` makes another average, in place: see `get_ema_multi_avg_fn`.
    With `use_buffers`, float buffers are averaged too. Other buffers are copied at each update.
    """

    n_averaged: Tensor

    def __init__(
        self, model: Module, *, multi_avg_fn: Averaging | None = None, use_buffers: bool = False
    ) -> None:
        _expect_module(model)
        if not (multi_avg_fn is None or callable(multi_avg_fn)):
            raise DTypeError(f"multi_avg_fn must be a function, got {multi_avg_fn!r}")
        self.module = copy.deepcopy(model)
        self.module.zero_grad()
        self.register_buffer("n_averaged", zeros((), np.int64, driver=driver_of(model)))
        self.multi_avg_fn, self.use_buffers = multi_avg_fn or _RunningAverage(None), use_buffers
        _sources[self] = weakref.ref(model)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Take `model`'s present weights into the average. The first call copies them."""
        _expect_module(model)
        averages, own_rest = self._parts_of(self.module)
        newest, rest = self._parts_of(model)
        if [each.shape for each in averages + own_rest] != [each.shape for each in newest + rest]:
            raise ArgumentError(
                f"this average is of a {type(self.module).__name__} with other weights or buffers than the "
                f"{type(model).__name__} that it was given"
            )
        with no_grad():
            if isinstance(self.multi_avg_fn, _RunningAverage) or self.n_averaged.item():
                self.multi_avg_fn(averages, newest, self.n_averaged)
            else:
                copy_all(averages, newest)
            copy_all(own_rest, rest)
            self.n_averaged += 1

    def _parts_of(self, net: Module) -> tuple[list[Tensor], list[Tensor]]:
        """Those that are averaged, and those that are copied."""
        averaged, copied = list[Tensor](), list[Tensor]()
        for tensors, is_wanted in (net.parameters(), True), (net.buffers(), self.use_buffers):
            for tensor in tensors:
                (averaged if is_wanted and is_float(tensor.dtype) else copied).append(tensor)
        return averaged, copied


def update_bn(loader: Iterable[Any], model: Module) -> None:
    """Measure the batch norms' running statistics anew, as the means over the batches of `loader`.

    A batch is the input, or a tuple that begins with it.
    """
    _expect_module(model)
    kinds = BatchNorm1d | BatchNorm2d | BatchNorm3d
    momenta = {each: each.momentum for each in model.modules() if isinstance(each, kinds)}
    if not momenta:
        return
    with evaluating(model):
        model.train()
        try:
            for number, batch in enumerate(loader):
                for norm in momenta:
                    norm.momentum = 1 / (number + 1)
                    if number == 0 and norm.num_batches_tracked is not None:
                        norm.num_batches_tracked.fill(0)
                model(batch[0] if isinstance(batch, tuple | list) else batch)
        finally:
            for norm, momentum in momenta.items():
                norm.momentum = momentum


def _expect_module(model: Any) -> None:
    if not isinstance(model, Module):
        raise DTypeError(f"model must be a Module, got a {type(model).__name__}")
