"""Finding the layer in which a loss stopped being a number."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ..autograd.nested import tensors_in
from ..errors import NonFiniteError
from ..modules import Module
from ..opencl import Tensor, is_float, no_grad


def _fault_in(value: Any, infinity_counts: bool = True) -> str | None:
    for tensor in tensors_in(value):
        if is_float(tensor.dtype) and not tensor.isfinite().all():
            if (tensor != tensor).any():
                return "NaN"
            if infinity_counts:
                return "infinity"
    return None


def explain(net: Module, loss: float, forward: Callable[[], object], is_mixed: bool) -> NonFiniteError:
    """`forward` runs the net once more on the batch, whose update has not been made."""
    findings: list[str] = []

    def before(module: Module, inputs: Any) -> None:
        if fault := _fault_in(inputs, infinity_counts=len(inputs) == 1):  # a mask may hold −infinity
            findings.append(f"the net's input holds {fault}. Check the data")

    def after(name: str, module: Module, inputs: Any, output: Any) -> None:
        if findings or not (fault := _fault_in(output)):
            return
        layer = f"{type(module).__name__} {name!r}" if name else type(module).__name__
        bad = [
            own for own, tensor in module._own_attributes(Tensor) if _fault_in(tensor, infinity_counts=False)
        ]
        remedy = "Try a lower learning rate" + (", or fp32" if is_mixed else "")
        if _fault_in(inputs) and name:
            findings.append(f"{fault} first appears in the operations before {layer}. {remedy}")
        elif bad and not bad[0].startswith("running_"):
            findings.append(f"{layer} is the first layer to give {fault}, as its {bad[0]} has NaN. {remedy}")
        else:
            findings.append(f"{layer} is the first layer to give {fault}. {remedy}")

    with ExitStack() as hooks, no_grad():
        hooks.enter_context(net.register_forward_pre_hook(before))
        for name, module in net.named_modules():
            hooks.enter_context(module.register_forward_hook(lambda *call, name=name: after(name, *call)))
        forward()
    findings.append(
        "the net's outputs are finite, so the cost gave it. Check the targets, and try a lower learning rate"
    )
    return NonFiniteError(f"the loss became {loss}: {findings[0]}")
