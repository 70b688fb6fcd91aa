"""An average of a net's weights, as in torch.optim.swa_utils. The Trainer's checkpoints have it."""

import copy
import weakref
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..errors import ArgumentError, DTypeError
from ..kernels.updates.averages import average, copy_all
from ..modules import BatchNorm1d, BatchNorm2d, BatchNorm3d, Module
from ..modules.inputs import upload
from ..modules.summary import driver_of, evaluating
from ..opencl import Tensor, no_grad, zeros
from ..opencl.dtypes import is_float, main_float
from ..ops.public import where
from .gating import gated

__all__ = ["AveragedModel", "get_ema_multi_avg_fn", "update_bn"]

Averaging = Callable[[list[Tensor], list[Tensor], Tensor], object]

# Each living average, with the Parameters that it was made of. A net and its compiled twin have the same.
_sources: "weakref.WeakKeyDictionary[AveragedModel, list[weakref.ref[Tensor]]]" = weakref.WeakKeyDictionary()


def averages_of(net: Module) -> list["AveragedModel"]:
    """Of it, of a part of it, or of a module that holds it, in the order in which they were made."""
    own, found = set(map(id, net.parameters())), []
    for each, references in list(_sources.items()):
        source = {id(parameter) for reference in references if (parameter := reference()) is not None}
        if source and own and (source <= own or own <= source):
            found.append(each)
    return found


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
        _sources[self] = [weakref.ref(each) for each in model.parameters()]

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
        is_ours = isinstance(self.multi_avg_fn, _RunningAverage)
        with no_grad(), gated() if is_ours else nullcontext() as is_wanted:
            count = self.n_averaged
            if is_wanted is not None:
                count = where(is_wanted := is_wanted.to(count.driver), count, -1)
            if is_ours or count.item():
                self.multi_avg_fn(averages, newest, count)
            else:
                copy_all(averages, newest, count)
            copy_all(own_rest, rest, count)
            self.n_averaged += 1 if is_wanted is None else is_wanted

    def _parts_of(self, net: Module) -> tuple[list[Tensor], list[Tensor]]:
        """Those that are averaged, and those that are copied."""
        averaged, copied = list[Tensor](), list[Tensor]()
        for tensors, is_wanted in (net.parameters(), True), (net.buffers(), self.use_buffers):
            for tensor in tensors:
                (averaged if is_wanted and is_float(tensor.dtype) else copied).append(tensor)
        return averaged, copied


def update_bn(loader: Iterable[Any], model: Module) -> None:
    """Measure the batch norms' running statistics anew, as the means over the batches of `loader`.

    A batch is the input, or a tuple that begins with it or with a tuple of inputs. Arrays are converted as
    by a Trainer.
    """
    _expect_module(model)
    kinds = BatchNorm1d | BatchNorm2d | BatchNorm3d
    momenta = {each: each.momentum for each in model.modules() if isinstance(each, kinds)}
    if not momenta:
        return
    floats, number = main_float([each.dtype for each in model.parameters() if is_float(each.dtype)]), None

    def placed(x: Any) -> Any:
        return upload(x, driver_of(model), floats, pixels=True) if hasattr(x, "__array__") else x

    with evaluating(model):
        model.train()
        try:
            for number, batch in enumerate(loader):
                for norm in momenta:
                    norm.momentum = 1 / (number + 1)
                    if number == 0 and norm.num_batches_tracked is not None:
                        norm.num_batches_tracked.fill(0)
                inputs = batch[0] if isinstance(batch, tuple | list) else batch
                model(*(placed(x) for x in (inputs if isinstance(inputs, tuple) else [inputs])))
        finally:
            for norm, momentum in momenta.items():
                norm.momentum = momentum
    if number is None:
        raise ArgumentError(
            "the loader gave no batch. An iterator, such as `batches` returns, serves only once"
        )


def _expect_module(model: Any) -> None:
    if not isinstance(model, Module):
        raise DTypeError(f"model must be a Module, got a {type(model).__name__}")
