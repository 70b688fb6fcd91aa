"""Writing a net as an ONNX file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ..errors import ArgumentError, DTypeError
from ..files import writing
from ..modules import Module
from ..modules.summary import driver_of
from ..opencl import Tensor, to_device
from ..opencl.dtypes import BFLOAT16, is_float, is_number, main_float
from ..opencl.shapes import resolve_axis
from .batch import BATCHES, expect_alike, free_the_batch
from .graph import Graph
from .reading import TYPE_NUMBERS
from .watching import Watched, watch

# The operator set and the IR version. Set 19 is the first with DeformConv, and 22 has bfloat16 everywhere.
_VERSIONS, _VERSIONS_FOR_BFLOAT16 = (19, 9), (22, 10)
_MOST_INLINE_BYTES = 2_000_000_000  # a file has at most 2 GiB


def export_model(net: Module, path: Path, example: Any, batch_axis: Any, metadata: Mapping[str, str]) -> None:
    if not all(isinstance(each, str) for pair in metadata.items() for each in pair):
        raise DTypeError(f"metadata must map strings to strings, got {metadata!r:.80}")
    try:
        arrays = [np.asarray(each) for each in (example if isinstance(example, tuple) else (example,))]
    except ValueError:
        raise DTypeError("example_input is an array, or for several inputs a tuple of them") from None
    axes = _batch_axes(arrays, batch_axis)
    batched = [index for index, axis in enumerate(axes) if axis is not None]
    floats = main_float([parameter.dtype for parameter in net.parameters()])

    def watched(batch: int) -> Watched:
        own = [
            x if axis is None else x.take(range(batch), axis, mode="wrap")
            for x, axis in zip(arrays, axes, strict=True)
        ]
        return watch(
            net, [to_device(x, floats if is_float(x.dtype) else None, driver=driver_of(net)) for x in own]
        )

    calls = list(map(watched, BATCHES if batched else BATCHES[:1]))
    if batched:
        first, axis = batched[0], axes[batched[0]] or 0
        if (own := arrays[first].shape[axis]) > max(BATCHES):
            expect_alike([calls[0].graph, watched(own).graph])
        free_the_batch([call.graph for call in calls], list(calls[0].inputs)[first], axis)
    _write(path, calls, type(net).__name__, metadata)


def _batch_axes(arrays: Sequence[NDArray[Any]], batch_axis: Any) -> list[int | None]:
    axes = list(batch_axis) if isinstance(batch_axis, Sequence) else [batch_axis] * len(arrays)
    if len(axes) != len(arrays):
        raise ArgumentError(
            f"batch_axis needs one entry for each of the {len(arrays)} inputs, got {batch_axis}"
        )
    if any(x.size == 0 or not is_number(x.dtype) for x in arrays):
        raise ArgumentError("example_input is an array of numbers that is not empty, or a tuple of them")
    return [
        None if axis is None else resolve_axis(axis, x.shape) for x, axis in zip(arrays, axes, strict=True)
    ]


def _described(name: str, tensors: Sequence[Tensor], counted: Sequence[int] = ()) -> onnx.ValueInfoProto:
    columns = zip(*(tensor.shape for tensor in tensors), strict=True)
    sizes = [each[0] if len(set(each)) == 1 else "batch" if each == BATCHES else None for each in columns]
    sizes = [None if axis in counted else size for axis, size in enumerate(sizes)]
    return onnx.helper.make_tensor_value_info(name, TYPE_NUMBERS[tensors[0].dtype], sizes)


def _nodes(graph: Graph, outputs: Sequence[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """Those that lead to an output, and the names that they read."""
    nodes, needed = [], set(outputs)
    for kind, inputs, results, attributes in reversed(graph.lines):
        if needed.intersection(results):
            needed.update(inputs)
            if "to" in attributes:
                attributes = {"to": TYPE_NUMBERS[attributes["to"]]}
            nodes.append(onnx.helper.make_node(kind, inputs, results, results[0], **attributes))
    return nodes[::-1], needed


def _initializer(name: str, value: Any) -> onnx.TensorProto:
    array = np.asarray(value)
    tensor = onnx.numpy_helper.from_array(array.view(np.uint16) if array.dtype == BFLOAT16 else array, name)
    tensor.data_type = TYPE_NUMBERS[array.dtype]
    return tensor


def _write(path: Path, calls: list[Watched], title: str, metadata: Mapping[str, str]) -> None:
    graph = calls[0].graph
    inputs = [_described(name, [call.inputs[name] for call in calls]) for name in calls[0].inputs]
    outputs = [
        _described(name, [call.outputs[name] for call in calls], calls[0].counted_axes.get(name, ()))
        for name in calls[0].outputs
    ]
    nodes, needed = _nodes(graph, list(calls[0].outputs))
    values: dict[str, Any] = {
        name: each for name, each in (graph.weights | graph.constants).items() if name in needed
    }
    dtypes = {each.dtype for each in (*values.values(), *calls[0].inputs.values())}
    dtypes |= {line.attributes["to"] for line in graph.lines if "to" in line.attributes}
    opset, ir_version = _VERSIONS_FOR_BFLOAT16 if BFLOAT16 in dtypes else _VERSIONS
    for mode in (each for node in nodes if node.op_type == "GridSample" for each in node.attribute):
        if mode.name == "mode" and opset >= 20:  # which renamed "bilinear" and "bicubic"
            mode.s = mode.s.removeprefix(b"bi")
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, title, inputs, outputs),
        ir_version=ir_version,
        opset_imports=[onnx.helper.make_opsetid("", opset)],
        producer_name="puzzlelib",
    )
    onnx.helper.set_model_props(model, dict(metadata))
    if sum(each.nbytes for each in values.values()) <= _MOST_INLINE_BYTES:
        for name, value in values.items():
            model.graph.initializer.append(_initializer(name, value))
    else:
        _write_apart(path.with_name(f"{path.name}.data"), model, values)
    with writing(path) as file:
        file.write(model.SerializeToString())


def _write_apart(path: Path, model: onnx.ModelProto, values: Mapping[str, Any]) -> None:
    with writing(path) as file:
        for name, value in values.items():
            tensor = _initializer(name, value)
            if value.nbytes > 1024:  # runtimes want shapes and settings in the model itself
                onnx.external_data_helper.set_external_data(tensor, path.name, file.tell(), value.nbytes)
                file.write(tensor.raw_data)
                tensor.ClearField("raw_data")
            model.graph.initializer.append(tensor)
