"""The operators that a record in ops/ names as its own. Their readers follow from the record."""

import functools
from typing import Any

import numpy as np
import onnx

from ...opencl.dtypes import BOOL
from ...ops.record import Op, records
from .node import OPERATORS, Node, Operator, Run

DECLARED = {op.onnx: op for op in records() if op.onnx}

# Sizes pass through these, so they also take arrays.
_ON_HOST: dict[str, Run] = {
    **{"Abs": np.abs, "Neg": np.negative, "Add": np.add, "Sub": np.subtract, "Mul": np.multiply},
    **{"Sqrt": np.sqrt, "Ceil": np.ceil, "Floor": np.floor, "Round": np.rint, "Where": np.where},
    **{"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor, "Not": np.invert},
    **{"Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal},
    **{"Greater": np.greater, "GreaterOrEqual": np.greater_equal},
}


def _build(kind: str, op: Op, node: Node) -> Run:
    if op.dtype_rule == "float":
        node.expect_floats()
    node.dtypes = [BOOL if op.dtype_rule == "bool" else node.inputs[len(op.operands) - 1]]
    settings = [node.get(name, _default(kind, node.opset, name)) for name in op.onnx_attributes]
    function = _ON_HOST[kind] if node.on_host else op
    return lambda *inputs: function(*inputs, *settings)


def _default(kind: str, opset: int, name: str) -> Any:
    """ONNX's, which need not be the record's."""
    return onnx.helper.get_attribute_value(onnx.defs.get_schema(kind, opset).attributes[name].default_value)


def enter_the_rest() -> None:
    """Those for which no reader is written out."""
    for kind, op in DECLARED.items():
        family = "elementwise" if op.is_pointwise else "products" if kind == "MatMul" else "others"
        OPERATORS.setdefault(
            kind, Operator(family, functools.partial(_build, kind, op), (), kind in _ON_HOST)
        )
