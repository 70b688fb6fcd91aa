"""Trainer: steps, epochs, validation and prediction."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from ..autograd.nested import WithFeatures, map_tensors, tensors_in
from ..autograd.precision import in_half, scaled_backward
from ..compiler import lazily
from ..errors import ArgumentError, DTypeError
from ..kernels.launch import one_of
from ..kernels.loss_scale import ALL_SKIPS, FIRST_SCALE, SCALE, LossScale
from ..modules import Module
from ..modules.arguments import count
from ..modules.summary import driver_of, evaluating
from ..opencl import Driver, Tensor
from ..opencl.dtypes import FLOAT16, FLOAT32, FLOAT64, DType
from ..opencl.recording import without_probes
from ..optim.optimizer import Optimizer, gradients_of
from .batches import Arrays, as_dataset, batch_indices, for_each_batch, upload
from .meter import Metrics, meter_for

PRECISIONS = "fp32", "fp16"

_BAR = "{desc} |{bar}| {rate_noinv_fmt}{postfix}, {remaining} left"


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
        text = f"epoch {self.epoch}: train {_format(Metrics(self.train_loss, self.train_accuracy))}"
        if self.val_loss is not None:
            text += f"; validation {_format(Metrics(self.val_loss, self.val_accuracy))}"
        return f"{text}; {self.seconds:.1f} s"


def _format(metrics: Metrics, digits: int = 4) -> str:
    accuracy = "" if metrics.accuracy is None else f", accuracy {metrics.accuracy:.{digits - 2}%}"
    return f"loss {metrics.loss:.{digits}f}{accuracy}"


class Trainer:
    """Trains `net` to lower `cost(net(x), targets)`.

    Data is an (inputs, targets) pair of arrays, or a `puzzlelib.data.Dataset`. Inputs and targets may each be
    a tuple, for a net or a cost of several arguments. Floats, and uint8 inputs, become the net's float type.
    With `compile`, the net, the cost and their backward pass run as one plan: see `puzzlelib.compile`.

    With precision="fp16", activations and gradients are half, while the weights stay float32. The loss is
    scaled dynamically, and a step whose gradients overflow is skipped.
    """

    def __init__(
        self,
        net: Module,
        cost: Callable[..., Tensor],
        optimizer: Optimizer,
        *,
        precision: str = "fp32",
        compile: bool = True,
    ) -> None:
        if not isinstance(net, Module) or not callable(cost) or isinstance(cost, type):
            raise DTypeError(
                f"a Trainer takes a Module, a cost object and an optimizer, got {type(net)} and {cost!r}"
            )
        if isinstance(optimizer, Optimizer):
            ours = {*net.parameters(), *(cost.parameters() if isinstance(cost, Module) else ())}
            if not any(
                parameter in ours for group in optimizer.param_groups for parameter in group["params"]
            ):
                raise ArgumentError(
                    "the optimizer holds none of this net's parameters, so nothing would be trained"
                )
        if precision == "fp16" and not isinstance(optimizer, Optimizer):
            raise DTypeError(f"precision='fp16' needs a subclass of optim.Optimizer, got {type(optimizer)}")
        self.net, self.cost, self.optimizer = net, cost, optimizer
        self._compiles, self._in_half = compile, one_of("precision", precision, PRECISIONS) == "fp16"
        self._scale: LossScale | None = None
        if self._in_half and any(parameter.dtype == FLOAT64 for parameter in net.parameters()):
            raise DTypeError(
                "precision='fp16' needs float32 weights, and this net has float64: use net.float()"
            )

    @property
    def loss_scale(self) -> float:
        """What the next step multiplies its loss by, and with that each `grad`. It waits for the device."""
        return float(self._scale.field(SCALE)) if self._scale else FIRST_SCALE if self._in_half else 1.0

    @property
    def skipped_steps(self) -> int:
        """Those whose gradients overflowed. It waits for the device."""
        return int(self._scale.field(ALL_SKIPS)) if self._scale else 0

    def step(self, x: Any, labels: Any) -> Tensor:
        """One update on one batch, in the net's current mode. Returns the loss without waiting for it."""
        return self._step(x, labels, self._placement())[0].detach()

    def fit(
        self,
        train_data: Any,
        val_data: Any = None,
        *,
        epochs: int = 1,
        batch_size: int = 128,
        shuffle: bool = True,
        progress: bool = True,
        on_epoch: Callable[[Epoch], object] | None = None,
    ) -> list[Epoch]:
        """Put the net in training mode and train it. `on_epoch` gets each epoch's figures as it ends.

        With `progress`, a bar shows on a terminal, and a line is printed for each epoch.
        """
        train_data, val_data = as_dataset(train_data), None if val_data is None else as_dataset(val_data)
        history = []
        for number in range(1, count("epochs", epochs, least=0) + 1):
            start = time.perf_counter()
            skipped = self.skipped_steps
            label = f"epoch {number}/{epochs}" if progress else None
            train = self._train_epoch(train_data, batch_size, shuffle, label)
            val = None if val_data is None else self.evaluate(val_data, batch_size=batch_size)
            val_loss, val_accuracy = (None, None) if val is None else (val.loss, val.accuracy)
            seconds = time.perf_counter() - start
            history.append(Epoch(number, train.loss, train.accuracy, val_loss, val_accuracy, seconds))
            if progress:
                skipped = self.skipped_steps - skipped
                print(history[-1], *[f" steps skipped for overflow: {skipped}"] * bool(skipped), flush=True)
            if on_epoch:
                on_epoch(history[-1])
        return history

    def evaluate(self, data: Any, *, batch_size: int = 128) -> Metrics:
        """Loss and accuracy in eval mode."""
        data, placement = as_dataset(data), self._placement()
        meter = meter_for(placement[0], self.cost)
        with evaluating(self.net):

            def measure(samples: int, x: Any, labels: Any) -> None:
                with self._compiling(placement[0], x):
                    result = self._forward(x, labels, placement)
                meter.add(samples, *result)

            for_each_batch(data, batch_indices(len(data), batch_size), placement, measure)
        return meter.result()

    def predict(self, x: Any, *, batch_size: int = 128) -> Any:
        """The net's outputs in eval mode, as a NumPy array, or a tuple of them if the net has several.

        A sparse input is one batch, and a sparse output gives its features.
        """
        with evaluating(self.net):
            if _is_sparse(x):
                return map_tensors(Tensor.get, self._call_net(x, self._placement()))
            data, placement = Arrays(x), self._placement()
            parts = []
            for indices in batch_indices(len(data), batch_size):
                with self._compiling(placement[0], x):
                    output = self._call_net(data[indices], placement)
                parts.append([np.atleast_1d(tensor.get()) for tensor in tensors_in(output)])
                _expect_batch_first(output, len(indices), len(data))
        joined = (np.concatenate(each) for each in zip(*parts, strict=True))
        return map_tensors(lambda _: next(joined), output)

    def _train_epoch(self, data: Any, batch_size: int, shuffle: bool, label: str | None) -> Metrics:
        self.net.train()
        placement = self._placement()
        meter, hidden = (
            meter_for(placement[0], self.cost),
            None if label else True,
        )  # None: unless on a terminal
        with tqdm(
            desc=label,
            total=len(data),
            unit=" samples",
            unit_scale=True,
            bar_format=_BAR,
            leave=False,
            disable=hidden,
        ) as bar:

            def train(samples: int, x: Any, labels: Any) -> None:
                meter.add(samples, *self._step(x, labels, placement))
                if bar.update(samples) and (metrics := meter.peek()):
                    bar.set_postfix_str(_format(metrics, digits=3), refresh=False)

            for_each_batch(data, batch_indices(len(data), batch_size, shuffle), placement, train)
            return meter.result()

    def _placement(self) -> tuple[Driver, DType]:
        floats = [parameter.dtype for parameter in self.net.parameters() if parameter.dtype.kind == "f"]
        # The norms of a half net are float32.
        return driver_of(self.net), FLOAT16 if FLOAT16 in floats else next(iter(floats), FLOAT32)

    def _compiling(self, driver: Driver, x: Any) -> AbstractContextManager[None]:
        """A plan is for one shape, and a sparse input has a new one each time."""
        return lazily(driver) if self._compiles and not _is_sparse(x) else nullcontext()

    def _call_net(self, x: Any, placement: tuple[Driver, DType]) -> Any:
        inputs = [upload(each, *placement, pixels=True) for each in _as_tuple(x)]
        if not self._in_half:
            return self.net(*inputs)
        with in_half():
            return map_tensors(_widened, self.net(*inputs))

    def _forward(
        self, x: Any, labels: Any, placement: tuple[Driver, DType]
    ) -> tuple[Tensor, Any, tuple[Any, ...]]:
        output = self._call_net(x, placement)
        targets = self._targets(_as_tuple(labels), placement)
        loss = self.cost(output, *targets)
        if not isinstance(loss, Tensor) or loss.size != 1:
            raise DTypeError(
                f"the cost must return a Tensor of one element, got {getattr(loss, 'shape', loss)}"
            )
        return loss, output, targets

    def _targets(self, value: Any, placement: tuple[Driver, DType]) -> Any:
        if isinstance(value, tuple):
            return tuple(self._targets(each, placement) for each in value)
        if not getattr(self.cost, "_takes_host_targets", False):
            return upload(value, *placement)
        return value if isinstance(value, Tensor) else np.asarray(value)

    def _step(
        self, x: Any, labels: Any, placement: tuple[Driver, DType]
    ) -> tuple[Tensor, Any, tuple[Any, ...]]:
        self.optimizer.zero_grad()
        with self._compiling(placement[0], x):
            with without_probes():
                result = self._forward(x, labels, placement)
            scale = self._scale_on(result[0].driver)
            if scale is None:
                result[0].backward()
            else:
                scaled_backward(result[0], scale.field(SCALE))
        # Outside, so that a plan that fails for lack of memory leaves the optimizer's state whole.
        if scale is None:
            self.optimizer.step()
        else:
            scale.find_overflow(gradients_of(self.optimizer._parameters()))
            self.optimizer._step_scaled(scale)
            scale.end_step()
        placement[0].queue.flush()
        return result

    def _scale_on(self, driver: Driver) -> LossScale | None:
        if self._in_half and self._scale is None:
            self._scale = LossScale.first(driver)
        if self._scale and self._scale.state.driver is not driver:
            self._scale.state = self._scale.state.to(driver)
        return self._scale


def _is_sparse(x: Any) -> bool:
    return any(isinstance(each, WithFeatures) for each in _as_tuple(x))


def _widened(output: Tensor) -> Tensor:
    return output.astype(FLOAT32) if output.dtype == FLOAT16 else output


def _expect_batch_first(output: Any, batch: int, samples: int) -> None:
    for tensor in tensors_in(output) if batch < samples else ():
        if tensor.ndim and len(tensor) != batch:
            raise ArgumentError(
                f"predict joins batches along the first axis, but {batch} samples gave shape {tensor.shape}: "
                f"return the batch first, or pass batch_size={samples}"
            )


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
