"""An ONNX graph as a module."""

import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ArgumentError, DTypeError, FormatError, OutOfMemoryError, PuzzleError
from ..kernels.constants import constant
from ..modules import Module, Parameter
from ..modules.arguments import several
from ..opencl import Driver, Tensor, default_driver, full, to_device
from .plan import Input, Plan, Step
from .reading import read_model

_RESERVED = {*dir(Module), "forward", "training", "input_names", "output_names"}


def import_model(path: Path) -> Module:
    try:
        return ONNXModel(Plan(read_model(path), path))
    except PuzzleError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:  # names that are not text, say
        raise FormatError(f"{path} is damaged: {error}") from error


class ONNXModel(Module):
    """Initializers keep their names as far as those can be a module's keys: "fc.weight" is net.fc.weight."""

    def __init__(self, plan: Plan) -> None:
        self.input_names, self.output_names = tuple(each.name for each in plan.inputs), tuple(plan.outputs)
        self._inputs, self._steps, self._host = plan.inputs, plan.steps, plan.host
        self._paths: dict[str, list[str]] = {}
        for name, array in (plan.trained | plan.stored).items():
            owner, self._paths[name] = self._place_for(name)
            if name in plan.trained:
                setattr(owner, self._paths[name][-1], Parameter(array))
            else:
                owner.register_buffer(self._paths[name][-1], array)

    def _place_for(self, name: str) -> tuple[Module, list[str]]:
        owner: Module = self
        parts = [
            f"{part}_" if part in _RESERVED else part.lstrip("_") or "unnamed" for part in name.split(".")
        ]
        for index, part in enumerate(parts):
            is_last = index == len(parts) - 1
            choices = (part + "_" * count for count in itertools.count())
            parts[index] = next(
                each
                for each in choices
                if not hasattr(owner, each) or (not is_last and isinstance(getattr(owner, each), Module))
            )
            if not is_last:
                owner = vars(owner).setdefault(parts[index], Module())
        return owner, parts

    def forward(self, *inputs: Any, **named: Any) -> Any:
        given = dict(zip(self.input_names, several(inputs), strict=False)) | named
        if len(several(inputs)) + len(named) != len(self._inputs) or given.keys() != set(self.input_names):
            got = f"{len(several(inputs))} in order and {list(named)} by name"
            raise ArgumentError(f"expected the inputs {self.input_names}, got {got}")
        values: dict[str, Any] = {
            name: functools.reduce(getattr, path, self) for name, path in self._paths.items()
        }
        tensors = (each for each in (*values.values(), *given.values()) if isinstance(each, Tensor))
        driver = next((tensor.driver for tensor in tensors), None) or default_driver()
        values |= {each.name: _checked(each, given[each.name], driver) for each in self._inputs} | self._host
        for step in self._steps:
            results = _run(step, [values[name] if name else None for name in step.inputs], driver)
            values.update((name, each) for name, each in zip(step.outputs, results, strict=False) if name)
            for name in step.spent:
                values.pop(name, None)
        outputs = tuple(_on_device(values[name], driver) for name in self.output_names)
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        inputs, outputs = map(", ".join, (self.input_names, self.output_names))
        return f"ONNXModel({inputs} -> {outputs}; {len(self._steps)} nodes)"


def _checked(expected: Input, value: Any, driver: Driver) -> Tensor:
    """Fixed sizes are not enforced, since many a graph that states a batch of 1 takes any."""
    x = value if isinstance(value, Tensor) else to_device(value, driver=driver)
    if expected.sizes is not None and x.ndim != len(expected.sizes):
        raise ArgumentError(f"the input {expected.name!r} must have shape {expected.sizes}, got {x.shape}")
    are_pixels = expected.dtype == np.uint8 and x is value  # which the Trainer has made floats
    if (x.dtype.kind == "f") != (expected.dtype.kind == "f") and not are_pixels:
        raise DTypeError(f"the input {expected.name!r} must be {expected.dtype}, got {x.dtype}")
    keeps_type = x.dtype == expected.dtype or (
        isinstance(value, Tensor) and x.dtype.kind == expected.dtype.kind == "f"
    )
    return x if keeps_type else x.astype(expected.dtype)


def _on_device(value: Any, driver: Driver) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if value.size == 1:
        return constant(value.shape, value.item(), value.dtype, driver=driver)
    if value.size and not any(value.strides):
        return full(value.shape, value.flat[0].item(), value.dtype, driver=driver)
    return to_device(value, driver=driver)


def _run(step: Step, inputs: list[Any], driver: Driver) -> tuple[Any, ...]:
    try:
        for index, value in enumerate(inputs):
            if value is not None and index in step.settings:
                inputs[index] = np.asarray(value)
            elif value is not None and not step.on_host:
                inputs[index] = _on_device(value, driver)
        with np.errstate(all="ignore"):
            results = step.run(*inputs)
    except PuzzleError as error:
        error.args = (f"{step.label}: {error}",)
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"{step.label}: {error}") from None
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        shapes = ", ".join(str(each.shape) for each in inputs if each is not None)
        raise ArgumentError(f"{step.label} cannot work on inputs of shapes {shapes}: {error}") from error
    results = results if isinstance(results, tuple) else (results,)
    return tuple(map(np.asarray, results)) if step.on_host else results
