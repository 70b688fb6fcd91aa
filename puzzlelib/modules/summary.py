"""A table of a net's layers, with their output shapes and parameter counts."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..autograd.nested import tensors_in
from ..opencl import Driver, Tensor, default_driver, zeros
from ..opencl.recording import state
from ..opencl.unwinding import ensuring
from .module import Module
from .parameter import Parameter


class _Turn:
    def __init__(self) -> None:
        self.lock = threading.RLock()

    def __reduce__(self) -> Any:
        return _Turn, ()


def driver_of(net: Module) -> Driver:
    first = next(itertools.chain(net.parameters(), net.buffers()), None)
    return default_driver() if first is None else first.driver


@contextmanager
def turn_of(net: Module) -> Iterator[None]:
    """Threads take turns at what changes the net's mode or its weights."""
    lock = (vars(net).get("_turn") or vars(net).setdefault("_turn", _Turn())).lock
    if lock._is_owned():
        yield
        return
    with ensuring(lambda: lock._is_owned() and lock.release()):
        lock.acquire()
        yield


@contextmanager
def evaluating(net: Module) -> Iterator[None]:
    """Eval mode without a record. Afterwards each module is back in its own mode."""
    with turn_of(net):
        modes = [(module, module.training) for module in net.modules()]
        was_enabled = state.enabled

        def put_back() -> None:
            state.enabled = was_enabled
            for module, mode in modes:
                module.training = mode

        with ensuring(put_back):
            net.eval()
            state.enabled = False
            yield


def summary(net: Module, *inputs: Tensor | tuple[int, ...]) -> str:
    """Run `net` once, without changing it, and list its layers in the order in which they were called.

    Each input is a Tensor, or the shape of a float32 one.
    """
    rows = [("layer", "type", "output", "parameters")]
    counted: set[Parameter] = set()

    def add_row(name: str, module: Module, output: Any) -> None:
        own = [parameter for _, parameter in module._own_attributes(Parameter)]
        if own or next(module.children(), None) is None:
            new = sum(parameter.size for parameter in own if parameter not in counted)
            shapes = ", ".join(str(tensor.shape) for tensor in tensors_in(output))
            rows.append((name, type(module).__name__, shapes, "shared" if own and not new else f"{new:,}"))
            counted.update(own)

    with evaluating(net), ExitStack() as hooks:
        for name, module in net.named_modules():
            hooks.enter_context(module.register_forward_hook(lambda m, _, y, name=name: add_row(name, m, y)))
        net(*(zeros(x, driver=driver_of(net)) if isinstance(x, tuple) else x for x in inputs))

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in rows]
    total = sum(parameter.size for parameter in net.parameters())
    trained = sum(parameter.size for parameter in net.parameters() if parameter.requires_grad)
    return "\n".join([*lines, f"{total:,} parameters, {trained:,} of them trainable"])
