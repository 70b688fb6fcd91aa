"""Trainer: steps, epochs, validation and prediction."""

import inspect
import os
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

from .. import ranks
from ..autograd.nested import map_tensors
from ..compiler.replayer import checked_replay
from ..errors import ArgumentError, DTypeError
from ..kernels.launch import one_of
from ..kernels.pointwise.random import continue_from, upcoming_stream
from ..kernels.updates.loss_scale import FIRST_SCALE, SCALE
from ..modules import Module
from ..modules.arguments import count
from ..modules.summary import turn_of
from ..opencl import Tensor
from ..opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from ..opencl.unwinding import restoring
from ..optim import KFAC
from ..optim.optimizer import Optimizer
from .batches import Arrays, as_dataset, is_sparse, own_share
from .best_epoch import MONITORS
from .epochs import Run, Settings
from .evaluation import evaluate
from .meter import Epoch, Metrics
from .passes import Passes
from .prediction import predict
from .stepping import Stepper

PRECISIONS: dict[str, DType] = {"fp32": FLOAT32, "fp16": FLOAT16, "bf16": BFLOAT16}


class Trainer:
    """Trains `net` to lower `cost(net(x), targets)`.

    Data is an (inputs, targets) pair of arrays, or a `puzzlelib.data.Dataset`. Inputs and targets may each be
    a tuple, for a net or a cost of several arguments. Floats, and uint8 inputs, become the net's float type.
    With `compile`, the net, the cost and their backward pass run as one plan: see `puzzlelib.compile`.
    Steps of our own layers and costs are replayed, without their Python. A `forward` or a cost of your own
    runs at each step, unless `replay` is True: you then promise that it depends only on its arguments and its
    modules' attributes. With False, nothing is replayed.

    With `max_grad_norm`, the gradients are scaled down to that norm before each update.

    With precision="bf16" or "fp16", activations and gradients have 16 bits, while the weights stay float32.
    "bf16" runs the net under `puzzlelib.autocast`. "fp16" differs in that only sums become float32, the loss
    is scaled dynamically, and a step whose gradients overflow is skipped.

    Under mpiexec, all ranks start from rank 0's weights and random state, and each takes its share of every
    batch. `history` has the epochs of the latest `fit`.
    """

    def __init__(
        self,
        net: Module,
        cost: Callable[..., Tensor],
        optimizer: Optimizer,
        *,
        precision: str = "fp32",
        compile: bool = True,
        replay: bool | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        if not isinstance(net, Module) or not callable(cost) or isinstance(cost, type):
            raise DTypeError(
                f"a Trainer takes a Module, a cost object and an optimizer, got {type(net)} and {cost!r}"
            )
        modules = [net, cost] if isinstance(cost, Module) else [net]
        if not isinstance(optimizer, Optimizer):
            raise DTypeError(f"a Trainer needs a subclass of optim.Optimizer, got {type(optimizer)}")
        if {each for module in modules for each in module.parameters()}.isdisjoint(optimizer._parameters()):
            raise ArgumentError(
                "the optimizer holds none of this net's parameters, so nothing would be trained"
            )
        narrow = (
            None if one_of("precision", precision, tuple(PRECISIONS)) == "fp32" else PRECISIONS[precision]
        )
        if narrow is not None and any(parameter.dtype == FLOAT64 for parameter in net.parameters()):
            raise DTypeError(
                f"precision={precision!r} needs float32 weights, and this net has float64: use net.float()"
            )
        if checked_replay(replay) and not compile:
            raise ArgumentError("replay=True needs compile=True")
        if max_grad_norm is not None and not (isinstance(max_grad_norm, Real) and max_grad_norm > 0):
            raise ArgumentError(f"max_grad_norm is a number above 0, or None, got {max_grad_norm!r}")
        world = ranks.join()
        if world.size > 1:
            if isinstance(optimizer, KFAC):
                raise ArgumentError("KFAC cannot train on several ranks, whose curvatures would differ")
            own = [module.state_dict() for module in modules], upcoming_stream()
            states, stream = world.broadcast("a new Trainer", own)
            for module, state in zip(modules, states, strict=True):
                module.load_state_dict(state)
            continue_from(stream)
        self._stepper = Stepper(Passes(net, cost, narrow, compile, replay), optimizer, world, max_grad_norm)
        self.history: list[Epoch] = []

    @property
    def net(self) -> Module:
        return self._stepper.net

    @property
    def cost(self) -> Callable[..., Tensor]:
        return self._stepper.cost

    @property
    def optimizer(self) -> Optimizer:
        return self._stepper.optimizer

    @property
    def loss_scale(self) -> float:
        """What the next step multiplies its loss by, and with that each `grad`. It waits for the device."""
        scale = self._stepper.scale
        return (
            float(scale.field(SCALE)) if scale else FIRST_SCALE if self._stepper.passes.scales_loss else 1.0
        )

    @property
    def skipped_steps(self) -> int:
        """Those whose gradients overflowed. It waits for the device."""
        return self._stepper.skipped_steps

    def step(self, x: Any, labels: Any) -> Tensor:
        """One update on one batch, in the net's current mode. Returns the loss without waiting for it."""
        return self._stepper.update(own_share(x, labels, self._stepper.world))

    @restoring
    def fit(
        self,
        train_data: Any,
        val_data: Any = None,
        *,
        epochs: int = 1,
        batch_size: int = 128,
        accumulate: int = 1,
        shuffle: bool = True,
        progress: bool = True,
        on_step: Callable[[], object] | None = None,
        on_epoch: Callable[[Epoch], object] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 300.0,
        resume: str | os.PathLike[str] | bool | None = False,
        patience: int | None = None,
        monitor: str = "val_loss",
    ) -> list[Epoch]:
        """Put the net in training mode, train it, and return each epoch's figures.

        An update takes `accumulate` batches, and is that of one batch so much larger. `on_step` is called
        after each, and `on_epoch` with each epoch's figures. With `progress`, a bar shows on a terminal,
        and a line is printed for each epoch. A loss that is not finite raises NonFiniteError, up to eight
        steps later, and those are undone.

        The file `checkpoint` is written every `checkpoint_every` seconds, at the end, and on Ctrl-C or
        SIGTERM. `resume` is a checkpoint to go on from, which is then also the one to write, or True for
        `checkpoint` if that exists. `epochs` counts those before it too.

        With `patience`, it stops after so many epochs in a row without a new best of `monitor`, a loss or an
        accuracy of Epoch. Early or not, the net then ends with the weights of its best epoch.
        """
        source = Path(resume) if isinstance(resume, str | os.PathLike) else bool(resume)
        path = Path(checkpoint) if checkpoint is not None else None if isinstance(source, bool) else source
        if (source is True and path is None) or not checkpoint_every >= 0:
            raise ArgumentError("resume=True needs a checkpoint, and checkpoint_every is 0 seconds or more")
        one_of("monitor", monitor, MONITORS)
        if patience is None and monitor != "val_loss":
            raise ArgumentError(f"monitor={monitor!r} needs a patience")
        if patience is not None and val_data is None and monitor.startswith("val_"):
            raise ArgumentError(f"patience watches {monitor}: pass val_data, or monitor='train_loss'")
        settings = Settings(
            epochs=count("epochs", epochs, least=0),
            batch_size=count("batch_size", batch_size),
            accumulate=count("accumulate", accumulate),
            shuffle=bool(shuffle),
            progress=progress,
            checkpoint=path,
            checkpoint_every=checkpoint_every,
            on_step=_callback("on_step", on_step),
            on_epoch=_callback("on_epoch", on_epoch, "epoch"),
            patience=None if patience is None else count("patience", patience),
            monitor=monitor,
        )
        self.history = history = list[Epoch]()
        val = None if val_data is None else as_dataset(val_data)
        run = Run(self._stepper, as_dataset(train_data), val, settings, history)
        run.prepare(source)
        run.run()
        return history

    @restoring
    def evaluate(self, data: Any, *, batch_size: int = 128) -> Metrics:
        """Loss and accuracy in eval mode."""
        return evaluate(self._stepper, as_dataset(data), count("batch_size", batch_size))

    @restoring
    def predict(self, x: Any, *, batch_size: int = 128) -> Any:
        """The net's outputs in eval mode, as a NumPy array, or a tuple of them if the net has several.

        A sparse input is one batch, and a sparse output gives its features.
        """
        passes = self._stepper.passes
        with turn_of(self.net):
            if is_sparse(x):
                return map_tensors(Tensor.get, passes.predict([x], passes.placement())[0])
            return predict(self._stepper, Arrays(x), count("batch_size", batch_size))


def _callback(name: str, function: Any, *arguments: str) -> Any:
    """Refused now, and not after an epoch."""
    try:
        if function is not None:
            inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise DTypeError(f"{name} is called as {name}({', '.join(arguments)}): {error}") from None
    except ValueError:  # a built-in without a signature
        pass
    return function
