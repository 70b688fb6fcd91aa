"""One call of an imported graph: its values, each in the place and precision that a step wants."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..errors import ArgumentError, OutOfMemoryError, PuzzleError
from ..kernels.pointwise.constants import constant
from ..opencl import Driver, Tensor, full, recording, to_device
from ..opencl.dtypes import FLOAT32, NARROW_FLOATS, DType
from .step import Precision, Step


class Evaluation:
    """`narrow` has the file's types that are half or bfloat16 in this call, and which of the two."""

    def __init__(self, values: dict[str, Any], driver: Driver, narrow: Mapping[DType, DType]) -> None:
        self._values, self._driver, self._narrow = values, driver, narrow
        self._is_mixed = recording.state.autocast is not None
        # One for all readers, so that the parts of a half value's gradient cancel in float32.
        self._converted: dict[str, Tensor] = {}
        self._truths: dict[str, bool] = {}

    def run(self, step: Step) -> None:
        if all(self._truth_of(name) == wanted for name, wanted in step.conditions):
            self._compute(step)
        for name in step.spent:
            self._values.pop(name, None)
            self._converted.pop(name, None)

    def _truth_of(self, name: str) -> bool:
        if name not in self._truths:
            if (value := self._values[name]).size != 1:
                raise ArgumentError(f"the condition {name!r} of an If must be one value, got {value.shape}")
            self._truths[name] = bool(np.asarray(value).item())
        return self._truths[name]

    def _compute(self, step: Step) -> None:
        is_layer = step.precision is Precision.OF_LAYERS
        floats: DType | None = FLOAT32 if step.precision is Precision.WIDE else None
        if is_layer:  # mixed precision converts a layer's arguments itself
            floats = self._narrow.get(step.dtype, None if self._is_mixed else FLOAT32)
        try:
            inputs = [self._input(step, index, floats) for index in range(len(step.inputs))]
            # Other products keep their operands' type, even under a half Trainer.
            with np.errstate(all="ignore"), nullcontext() if is_layer else recording.setting(autocast=None):
                results = step.run(*inputs) if inputs else step.run(self._driver)
        except PuzzleError as error:
            error.args = (f"{step.label}: {error}",)
            raise
        except MemoryError as error:
            raise OutOfMemoryError(f"{step.label}: {error}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            shapes = ", ".join(str(self._values[name].shape) for name in step.inputs if name)
            raise ArgumentError(f"{step.label} cannot work on inputs of shapes {shapes}: {error}") from error
        for name, result in zip(
            step.outputs, results if isinstance(results, tuple) else [results], strict=False
        ):
            if name:
                self._values[name] = np.asarray(result) if step.on_host else result

    def output(self, name: str, dtype: DType | None) -> Tensor:
        """Mixed precision would only widen it again."""
        with np.errstate(over="ignore"):
            return self._tensor(name, None if dtype is None or self._is_mixed else self._narrow.get(dtype))

    def _input(self, step: Step, index: int, floats: DType | None) -> Any:
        if not (name := step.inputs[index]):
            return None
        value = self._values[name]
        if index in step.settings:
            return np.asarray(value)
        if not step.on_host:
            return self._tensor(name, floats)
        return value if (dtype := _dtype_for(value, floats)) == value.dtype else value.astype(dtype)

    def _tensor(self, name: str, floats: DType | None) -> Tensor:
        value = self._values[name]
        dtype = _dtype_for(value, floats)
        if isinstance(value, Tensor):
            if dtype == value.dtype:
                return value
            if name not in self._converted:
                self._converted[name] = value.astype(dtype)
            return self._converted[name]
        if value.size == 1:
            return constant(value.shape, value.item(), dtype, driver=self._driver)
        if value.size and not any(value.strides):
            return full(value.shape, value.flat[0].item(), dtype, driver=self._driver)
        return to_device(value, dtype, driver=self._driver)


def _dtype_for(value: Any, floats: DType | None) -> DType:
    """Only float32 and the 16-bit floats stand in for each other."""
    own: DType = value.dtype
    return floats if floats is not None and own in (*NARROW_FLOATS, FLOAT32) else own
