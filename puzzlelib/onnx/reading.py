"""Reading an ONNX file and its tensors, without believing what they say of their own size or place."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ..errors import FormatError
from ..files import reading
from ..opencl.dtypes import BFLOAT16, C_NAMES, DType

_LARGEST_FILE = 2**31  # of any protobuf message
# Older onnx packages do not know ml_dtypes' bfloat16, so its values pass through them as uint16.
TYPE_NUMBERS: dict[DType, int] = {
    dtype: onnx.TensorProto.BFLOAT16 if dtype == BFLOAT16 else onnx.helper.np_dtype_to_tensor_dtype(dtype)
    for dtype in C_NAMES
}
_DTYPES = {number: dtype for dtype, number in TYPE_NUMBERS.items()}


class Unsupported(Exception):
    """Something valid that we do not compute. All are collected before one error is raised."""


def read_model(path: Path) -> onnx.ModelProto:
    with reading(path) as file:
        if path.stat().st_size > _LARGEST_FILE:
            raise FormatError(f"{path} is not an ONNX file: those have at most 2 GiB")
        content = file.read()
    if content.startswith(b"version https://git-lfs"):
        raise FormatError(f"{path} is a Git LFS pointer; fetch the model with `git lfs pull`")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
    except DecodeError:
        raise FormatError(f"{path} is truncated, damaged or not an ONNX file") from None
    if not (model.graph.output and model.opset_import):
        raise FormatError(f"{path} is truncated or not an ONNX model: it lacks outputs or an operator set")
    return model


def dtype_of(number: int) -> DType:
    if number not in _DTYPES:
        known = number in onnx.TensorProto.DataType.values()
        raise Unsupported(f"the type {onnx.TensorProto.DataType.Name(number) if known else number}")
    return _DTYPES[number]


def read_tensor(tensor: onnx.TensorProto, model_path: Path) -> NDArray[Any]:
    dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
    try:
        if min(shape, default=0) < 0:
            raise ValueError(f"its shape is {shape}")
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return _bfloat16_array(tensor) if dtype == BFLOAT16 else onnx.numpy_helper.to_array(tensor)
        content = _external_bytes(tensor, model_path, math.prod(shape) * dtype.itemsize)
        bits = np.frombuffer(content, f"<u{dtype.itemsize}").astype(f"=u{dtype.itemsize}", copy=False)
        return bits.view(dtype).reshape(shape)
    except (ValueError, TypeError) as error:
        raise FormatError(f"the tensor {tensor.name!r} of {model_path} is damaged: {error}") from None


def _bfloat16_array(tensor: onnx.TensorProto) -> NDArray[Any]:
    bits = onnx.TensorProto()
    bits.CopyFrom(tensor)
    bits.data_type = onnx.TensorProto.UINT16
    return onnx.numpy_helper.to_array(bits).view(BFLOAT16)


def _belongs_to_model(real_path: Path, model_path: Path) -> bool:
    folders = [model_path.parent.resolve()]
    # In Hugging Face's cache, each file of models--owner--name/snapshots links into that repository's
    # blobs, and from there perhaps into the blobs that all repositories share.
    for above in folders[0].parents:
        if above.name == "snapshots" and "--" in above.parent.name:
            folders += [above.parent / "blobs", above.parent.parent / "blobs"]
    return real_path.parent == model_path.resolve().parent or any(map(real_path.is_relative_to, folders))


def _external_bytes(tensor: onnx.TensorProto, model_path: Path, size: int) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = Path(entries.get("location", "")), int(entries.get("offset", 0))
    path = (model_path.parent / location).resolve()
    if location.is_absolute() or ".." in location.parts or not _belongs_to_model(path, model_path):
        raise ValueError(f"its data is said to be in {location}, which is outside the model's folder")
    with reading(path) as file:
        available = path.stat().st_size - offset
        if offset < 0 or size > available or int(entries.get("length", size)) != size:
            raise ValueError(f"it needs {size:,} bytes at offset {offset:,} of {path}, which are not there")
        file.seek(offset)
        return file.read(size)
