"""An ONNX graph as a module."""

import functools
import itertools
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ..autograd import Context, Function
from ..errors import ArgumentError, DTypeError, FormatError, PuzzleError
from ..modules import Module, Parameter
from ..modules.arguments import several
from ..opencl import Driver, Tensor, default_driver, recording, to_device
from ..opencl.dtypes import NARROW_FLOATS, DType, is_float
from .evaluation import Evaluation
from .parsing import Input, ParsedGraph
from .reading import read_model

_RESERVED = {*dir(Module), "forward", "training", "input_names", "output_names"}
_CAVEAT = (
    "may not train as the net that it was exported from. An exporter may have folded batch norms into the "
    "layers before them, merged weights that were equal, and untied shared ones. Batch norms that are left "
    "keep their stored statistics"
)


def import_model(path: Path) -> Module:
    try:
        return ONNXModel(ParsedGraph(read_model(path), path), path)
    except PuzzleError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:  # names that are not text, say
        raise FormatError(f"{path} is damaged: {error}") from error


class ONNXModel(Module):
    """Initializers keep their names as far as those can be a module's keys: "fc.weight" is net.fc.weight."""

    def __init__(self, graph: ParsedGraph, path: Path) -> None:
        self.input_names, self.output_names = tuple(each.name for each in graph.inputs), tuple(graph.outputs)
        self._inputs, self._steps, self._host = graph.inputs, graph.steps, graph.host
        self._output_dtypes, self._caveats = graph.output_dtypes, [f"{path} {_CAVEAT}"]
        self._dtypes = {each.name: each.dtype for each in graph.inputs}  # in the file
        self._paths: dict[str, list[str]] = {}
        for name, array in (graph.trained | graph.stored).items():
            owner, self._paths[name] = self._place_for(name)
            self._dtypes[name] = array.dtype
            if name in graph.trained:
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
        call = Evaluation(values, driver, self._narrow_types(values))
        for step in self._steps:
            call.run(step)
        outputs = tuple(map(call.output, self.output_names, self._output_dtypes))
        if self._caveats and recording.state.enabled and any(p.requires_grad for p in self.parameters()):
            outputs = tuple(WarnInBackward.apply(y, self._caveats) if y.requires_grad else y for y in outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def _narrow_types(self, values: dict[str, Any]) -> dict[DType, DType]:
        """The file's types that have 16 bits in this call: `half()`, `float()` and the inputs change them."""
        found: dict[DType, set[DType]] = {}
        for name, dtype in self._dtypes.items():
            found.setdefault(dtype, set()).add(values[name].dtype)
        found = {dtype: {dtype} for dtype in NARROW_FLOATS} | found
        return {dtype: narrow for dtype in found for narrow in NARROW_FLOATS if found[dtype] == {narrow}}

    def __repr__(self) -> str:
        inputs, outputs = map(", ".join, (self.input_names, self.output_names))
        return f"ONNXModel({inputs} -> {outputs}; {len(self._steps)} nodes)"


class WarnInBackward(Function):
    """Inference records too, unless it is under no_grad. Only a backward pass tells training from it."""

    @staticmethod
    def forward(ctx: Context, y: Tensor, untold: list[str]) -> Tensor:
        ctx.untold = untold
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        if ctx.untold:
            warnings.warn(ctx.untold.pop(), stacklevel=1)
        return dy


def _checked(expected: Input, value: Any, driver: Driver) -> Tensor:
    """Fixed sizes are not enforced, since many a graph that states a batch of 1 takes any."""
    x = value if isinstance(value, Tensor) else to_device(value, driver=driver)
    if expected.sizes is not None and x.ndim != len(expected.sizes):
        raise ArgumentError(f"the input {expected.name!r} must have shape {expected.sizes}, got {x.shape}")
    are_pixels = expected.dtype == np.uint8 and x is value  # which the Trainer has made floats
    if is_float(x.dtype) != is_float(expected.dtype) and not are_pixels:
        raise DTypeError(f"the input {expected.name!r} must be {expected.dtype}, got {x.dtype}")
    keeps_type = x.dtype == expected.dtype or (
        isinstance(value, Tensor) and is_float(x.dtype) and is_float(expected.dtype)
    )
    return x if keeps_type else x.astype(expected.dtype)
