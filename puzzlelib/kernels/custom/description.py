"""Reading the description of one operation, in the JSON format of AKG."""

import json
from collections.abc import Mapping
from inspect import Parameter
from typing import Any, NamedTuple

import numpy as np

from ...errors import ArgumentError, DTypeError
from ...opencl.dtypes import C_NAMES, DType, Number
from ...opencl.shapes import Shape, broadcast_shapes
from ...opencl.tensor import OPERATIONS, Operation

# AKG's names, where they are neither ours nor ONNX's.
_OTHER_NAMES = {
    **{"RealDiv": "divide", "TensorAdd": "add", "Select": "where", "Cast": "astype"},
    **{"BatchMatMul": "matmul", "Conv2D": "conv", "ReduceAny": "any", "ReduceAll": "all"},
}
_OTHER_ATTRIBUTES = {"keep_dims": "keepdims", "perm": "axes", "dst_type": "dtype", "multiples": "reps"}
_FORMATS = "DefaultFormat", "ND", "NCHW", "NCDHW"
_DTYPES = {dtype.name: dtype for dtype in C_NAMES}


class TensorType(NamedTuple):
    shape: Shape
    dtype: DType

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"


class Description(NamedTuple):
    op: Operation
    inputs: list[TensorType | Number]  # a number is a constant
    settings: dict[str, Any]
    outputs: list[TensorType]  # if they are stated
    first_axis: int | None  # where the operand with fewer axes starts in the other, if not at the end


def read_description(description: Mapping[str, Any] | str | bytes) -> Description:
    if not isinstance(description, Mapping | str | bytes):
        raise DTypeError(f"a description is a dict or JSON text, got {type(description).__name__}")
    try:
        fields = description if isinstance(description, Mapping) else json.loads(description)
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"the description is not JSON: {error}") from None
    if not isinstance(fields, Mapping):
        raise ArgumentError(f"a description is a JSON object, got {fields!r:.60}")
    if fields.get("composite") or "op_desc" in fields:
        raise ArgumentError("a description is of one operation, not a composite: kernels.fuse joins several")
    op = _operation(fields)
    if "attrs" in fields:  # ignoring it would silently compute something else
        raise ArgumentError('the attributes are under "attr", not "attrs"')
    inputs = _inputs(op, _tensors(fields, "input_desc"))
    outputs = [_type_of(op, each) for each in _tensors(fields, "output_desc")]
    fewest = sum(op.parameters[name] is Parameter.empty for name in op.operands) or 1
    if len(inputs) < fewest or 0 < len(op.operands) < len(inputs):
        names = ", ".join(op.operands) or "one or more"
        raise ArgumentError(f"{op.name} takes the inputs ({names}), and input_desc has {len(inputs)}")
    settings = _settings(op, fields.get("attr"), outputs)
    first_axis = None if "axis" in op.parameters else settings.pop("axis", None)
    return Description(op, inputs, settings, outputs, first_axis)


def _operation(fields: Mapping[str, Any]) -> Operation:
    """Where AKG writes both keys, "name" is the operation, and "op" a name for the kernel."""
    known = {name: op for name, op in OPERATIONS.items() if op.in_json}
    names = {op.onnx: name for name, op in known.items() if op.onnx} | _OTHER_NAMES
    names |= {name: name for name in known}
    plain = {key.lower().replace("_", ""): name for key, name in names.items()}
    given = [fields[key] for key in ("name", "op") if fields.get(key) is not None]
    wanted = str(given[0]) if given else ""
    if name := names.get(wanted) or plain.get(wanted.lower().replace("_", "")):
        return known[name]
    problem = f"unknown op {given[0]!r}" if given else 'the description has no "op"'
    raise ArgumentError(f"{problem}: the known ones are {', '.join(sorted(known))}")


def _tensors(fields: Mapping[str, Any], key: str) -> list[Any]:
    """An operand is a list, since some are several Tensors."""
    groups = fields.get(key) or []
    if not isinstance(groups, list | tuple):
        raise ArgumentError(f"{key} is a list, got {groups!r:.60}")
    return [each for group in groups for each in (group if isinstance(group, list | tuple) else [group])]


def _inputs(op: Operation, entries: list[Any]) -> list[TensorType | Number]:
    types = [_type_of(op, entry) for entry in entries]
    if len(layouts := {entry.get("format") for entry in entries} - {None, "", *_FORMATS[:2]}) > 1:
        raise ArgumentError(f"the inputs of {op.name} have different formats: {', '.join(sorted(layouts))}")
    values = [entry.get("value") for entry in entries]
    tensors = [own.shape for own, value in zip(types, values, strict=True) if value is None]
    for own, value in zip(types, values, strict=True):
        if not (value is None or (op.is_pointwise and isinstance(value, int | float))):
            raise ArgumentError(
                f'a "value" is one number, for an element-wise op; {op.name} got {value!r:.60}'
            )
        if value is not None and own.shape != (1,):
            shape = broadcast_shapes((), *tensors)
            if broadcast_shapes(shape, own.shape) != shape:
                raise ArgumentError(f'a "value" of shape {own.shape} is larger than the inputs of {op.name}')
    return [own if value is None else value for own, value in zip(types, values, strict=True)]


def _type_of(op: Operation, entry: Any) -> TensorType:
    if not isinstance(entry, Mapping) or not {"shape", "data_type"} <= entry.keys():
        raise ArgumentError(f'a tensor is described by its "shape" and "data_type", got {entry!r:.80}')
    shape, layout = entry["shape"], entry.get("format") or "ND"
    if not isinstance(shape, list | tuple) or not all(type(size) is int and size >= 0 for size in shape):
        raise ArgumentError(f"a shape is a list of integers of 0 or more, got {shape!r:.60}")
    if layout not in (known := _FORMATS + ("NHWC", "NDHWC") * op.is_pointwise):
        raise ArgumentError(f"unknown format {layout!r} for {op.name}: the known ones are {', '.join(known)}")
    return TensorType(tuple(shape), _dtype(entry["data_type"]))


def _dtype(name: Any) -> DType:
    if not isinstance(name, str) or name not in _DTYPES:
        raise ArgumentError(f"unknown dtype {name!r}: the known ones are {', '.join(_DTYPES)}")
    return _DTYPES[name]


def _settings(op: Operation, attributes: Any, outputs: list[TensorType]) -> dict[str, Any]:
    settings = {name: default for name, default in op.parameters.items() if name not in op.operands}
    if op.is_pointwise and len(op.operands) == 2:
        settings.setdefault("axis", None)
    if op.name == "astype" and outputs:
        settings["dtype"] = outputs[0].dtype
    if not isinstance(attributes, list | tuple | None):
        raise ArgumentError(f'"attr" is a list or null, got {attributes!r:.60}')
    given = {}
    for entry in attributes or ():
        if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str) or "value" not in entry:
            raise ArgumentError(f'an attribute has a "name" and a "value", got {entry!r:.80}')
        name = _OTHER_ATTRIBUTES.get(entry["name"], entry["name"])
        if name not in settings:
            known = f"the known ones are {', '.join(settings)}" if settings else "it has none"
            raise ArgumentError(f"unknown attribute {entry['name']!r} of {op.name}: {known}")
        if name in given:
            raise ArgumentError(f"the attribute {name} of {op.name} is given twice")
        given[name] = _value(name, entry["value"], settings[name])
    if missing := [name for name, value in (settings | given).items() if value is Parameter.empty]:
        raise ArgumentError(f"{op.name} needs the attribute {' and '.join(missing)}")
    return settings | given


def _value(name: str, value: Any, default: Any) -> Any:
    if name == "dtype":
        return _dtype(value)
    if isinstance(default, bool) and value not in (True, False):
        raise ArgumentError(f"the attribute {name} is true or false, got {value!r:.60}")
    if isinstance(default, float) and type(value) not in (int, float):
        raise ArgumentError(f"the attribute {name} is a number, got {value!r:.60}")
    if name == "axis" and not all(type(each) is int for each in np.array(value or [], object).flat):
        raise ArgumentError(f"the attribute axis is an integer or a list of them, got {value!r:.60}")
    if name == "axis" and isinstance(value, list | tuple) and len(value) < 2:
        return value[0] if value else None  # in AKG, no axis stands for all
    return _frozen(value)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
