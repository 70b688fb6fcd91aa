"""ONNX in both directions. The onnx package is imported only when a function here is called."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import DTypeError
from ..extras import require
from ..modules import Module


def from_onnx(path: str | os.PathLike[str]) -> Module:
    """The model in an ONNX file, as a module whose float initializers are Parameters.

    Call it with the graph's inputs, in order or by name; `input_names` and `output_names` list them. Several
    outputs give a tuple. It computes what the graph says in either mode, so batch norms keep their stored
    statistics. If anything is unsupported, one FormatError lists all of it. The first backward pass into its
    weights warns of what an exporter may have done to them.
    """
    if not isinstance(path, str | os.PathLike):
        raise DTypeError(f"from_onnx takes the path of a file, got a {type(path).__name__}")
    require("onnx")
    from .imported import import_model

    return import_model(Path(path))


def to_onnx(
    net: Module,
    path: str | os.PathLike[str],
    example_input: Any,
    *,
    batch_axis: int | Sequence[int | None] | None = 0,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write what `net` computes in eval mode to an ONNX file.

    `example_input` is an array or a Tensor, or a tuple of them. Its sizes are fixed in the file, except
    along `batch_axis`: one axis for all inputs, one for each, or None. Inputs are named "input" or
    "input_0", "input_1" and so on, and outputs likewise.
    """
    if not isinstance(net, Module) or not isinstance(path, str | os.PathLike):
        raise DTypeError(
            f"to_onnx takes a Module and then a path, got a {type(net).__name__} and a {type(path).__name__}"
        )
    require("onnx")
    from .export import export_model

    export_model(net, Path(path), example_input, batch_axis, metadata or {})
