"""`from_json`: the kernel of one operation, built for the shapes in its description."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import ArgumentError, DTypeError, PuzzleError
from ...opencl import Driver, Tensor, default_driver, empty
from ...opencl.dry_run import PlanningDriver
from ...opencl.intercept import NONE
from ...opencl.recording import setting
from ...opencl.shapes import resolve_axis
from ..launch import expect_tensor, refuse_recorded
from ..pointwise.elementwise import convert
from .description import Description, TensorType, read_description


def from_json(description: Mapping[str, Any] | str, *, driver: Driver | None = None) -> "DescribedKernel":
    """The kernel of one operation, built for the shapes and dtypes in a dict or JSON text in AKG's format.

    It takes a Tensor for each entry of "input_desc", and records nothing. `source` is its OpenCL C. An
    unknown op, dtype or attribute is an error that lists the known ones.
    """
    if not isinstance(driver, Driver | None):
        raise DTypeError(f"driver must be a puzzlelib.Driver, got {driver!r}")
    return DescribedKernel(read_description(description), driver or default_driver())


class DescribedKernel:
    def __init__(self, description: Description, driver: Driver) -> None:
        self._description, self._driver, self._name = description, driver, description.op.name
        self._inputs = [each for each in description.inputs if isinstance(each, TensorType)]
        runtime = driver.runtime
        planner = PlanningDriver(runtime.target, runtime.tuning)
        planner.name = driver.name
        try:
            with setting(interceptors=NONE):
                self._run([empty(*each, driver=planner) for each in self._inputs])
        except PuzzleError:
            raise
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            raise ArgumentError(f"{self} cannot work with {description.settings}: {error}") from error
        kernels = dict.fromkeys(launch.kernel for launch in planner.launches)
        runtime.check_process()
        with runtime.lock:
            for kernel in kernels:
                runtime.programs.kernel(kernel)
        self.source = "\n".join(dict.fromkeys(kernel.source for kernel in kernels))

    def __call__(self, *tensors: Tensor) -> Any:
        if len(tensors) != len(self._inputs):
            raise ArgumentError(f"{self} takes {len(self._inputs)} Tensors, got {len(tensors)}")
        for index, (x, expected) in enumerate(zip(tensors, self._inputs, strict=True)):
            expect_tensor(f"input {index}", x)
            if (got := TensorType(x.shape, x.dtype)) != expected:
                error = DTypeError if x.shape == expected.shape else ArgumentError
                raise error(f"{self._name} was built for {expected} as input {index}, got {got}")
            self._driver.runtime.expect_own(x, self._name)
        refuse_recorded(self._name, tensors)
        return self._run(tensors)

    def _run(self, tensors: Sequence[Tensor]) -> Any:
        (op, inputs, settings, stated, first_axis), given = self._description, iter(tensors)
        operands: list[Any] = [next(given) if isinstance(each, TensorType) else each for each in inputs]
        if first_axis is not None and len(tensors) == 2:
            operands = _aligned(tensors, first_axis)
        values = op.parameters | settings | dict(zip(op.operands, operands, strict=False))
        with setting(enabled=False, autocast=None):
            result: Any = op(*values.values(), *operands[len(op.operands) :])
        # A transposition or a reshape has launched nothing so far.
        shared = {x._storage for x in tensors}
        outputs = [
            convert(y) if y._storage.lazy_copy or y._storage in shared else y
            for y in (result if isinstance(result, tuple) else (result,))
        ]
        if stated:
            outputs = self._as_stated(outputs, stated)
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]

    def _as_stated(self, outputs: list[Tensor], stated: list[TensorType]) -> list[Tensor]:
        """AKG has int32 where we have int64, and the shape [1] for a single number."""
        if len(outputs) != len(stated) or not all(
            (y.shape or (1,)) == (shape or (1,)) and (y.dtype == dtype or y.dtype.kind == dtype.kind == "i")
            for y, (shape, dtype) in zip(outputs, stated, strict=True)
        ):
            found = ", ".join(str(TensorType(y.shape, y.dtype)) for y in outputs)
            raise ArgumentError(f"{self} gives {found}, and output_desc says {', '.join(map(str, stated))}")
        return [
            (y if y.dtype == dtype else convert(y, dtype))._view(shape)
            for y, (shape, dtype) in zip(outputs, stated, strict=True)
        ]

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(map(str, self._inputs))})"


def _aligned(tensors: Sequence[Tensor], first_axis: int) -> list[Tensor]:
    """The one with fewer axes gets trailing ones of size 1, so that it starts at that axis of the other."""
    shape = max((x.shape for x in tensors), key=len)
    rest = len(shape) - resolve_axis(first_axis, shape)
    if any(rest < x.ndim < len(shape) for x in tensors):
        shapes = " and ".join(str(x.shape) for x in tensors)
        raise ArgumentError(f"shapes {shapes} do not broadcast from axis {first_axis} on")
    return [x._view(x.shape + (1,) * (rest - x.ndim)) for x in tensors]
