"""Operator sets before 7, through onnx's version converter.

The converter never sees the nodes that broadcast. It needs every size for those, so that it refuses a free
batch, and it leaves the slopes of a PRelu along the wrong axis. Nor does it see weights, or nodes that we
could not run.
"""

from collections.abc import Callable
from typing import Any

import onnx
from onnx import version_converter

from .operators import OPERATORS
from .operators.node import Run
from .reading import Unsupported
from .scopes import graphs_in

OLDEST_OPSET = 7

_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less"}
_BROADCASTING |= {"Gemm", "PRelu"}
_ASIDE = "puzzlelib.aside"  # the converter passes over other domains
_FAILURES = (
    *(RuntimeError, ValueError, LookupError, version_converter.ConvertError),
    *(onnx.checker.ValidationError, onnx.shape_inference.InferenceError),
)


def upgraded(
    model: onnx.ModelProto, check: Callable[[onnx.NodeProto], None]
) -> tuple[onnx.GraphProto, dict[str, int]]:
    """Its graph at OLDEST_OPSET, and the axes for `aligning`, by the result of each node that has one.

    It uses up `model`. `check` sees each node that is converted, since the converter trusts them.
    """
    graph, weights = model.graph, onnx.GraphProto(initializer=model.graph.initializer)
    graph.ClearField("initializer")
    inputs = {each.name for each in graph.input}
    graph.input.extend(
        onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        for each in weights.initializer
        if each.name not in inputs
    )
    nodes = [node for each in graphs_in(graph) for node in each.node if node.domain in ("", "ai.onnx")]
    known = [node.op_type in OPERATORS or node.op_type == "Constant" for node in nodes]
    axes: dict[str, int] = {}
    for node, is_known in zip(nodes, known, strict=True):
        node.domain = ""
        if is_known:
            check(node)
    try:
        # While all nodes still have a meaning: an Upsample is converted only if its input's rank is known.
        graph.value_info.extend(
            onnx.shape_inference.infer_shapes(model).graph.value_info[len(graph.value_info) :]
        )
        for node, is_known in zip(nodes, known, strict=True):
            if node.op_type in _BROADCASTING:
                axes |= _drop_broadcasting(node)
            node.domain = "" if is_known and node.op_type not in _BROADCASTING else _ASIDE
        model.opset_import.add(domain=_ASIDE, version=1)
        graph = version_converter.convert_version(model, OLDEST_OPSET).graph
    except _FAILURES as error:
        reason = str(error).strip().partition("\n")[0].rpartition("` failed: ")[2]
        raise Unsupported(f"what onnx's version converter refuses: {reason}") from None
    for node in (node for each in graphs_in(graph) for node in each.node if node.domain == _ASIDE):
        node.domain = ""
    graph.initializer.extend(weights.initializer)
    return graph, axes


def _drop_broadcasting(node: onnx.NodeProto) -> dict[str, int]:
    old = {each.name: each.i for each in node.attribute}
    for place in reversed(range(len(node.attribute))):
        if node.attribute[place].name in ("axis", "broadcast", "consumed_inputs"):
            del node.attribute[place]
    if node.op_type == "PRelu":
        return {node.output[0]: 1}
    return {node.output[0]: old["axis"]} if old.get("broadcast") and "axis" in old else {}


def aligning(run: Run, axis: int) -> Run:
    """For a second operand whose first axis lies along this one of the first operand."""

    def aligned(a: Any, b: Any) -> Any:
        missing = a.ndim - (axis + a.ndim if axis < 0 else axis) - b.ndim
        return run(a, b.reshape(*b.shape, *(1,) * missing) if missing > 0 else b)

    return aligned
