"""Saving and loading a net, and the version of the format that this is done in."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from .. import ranks
from ..errors import ArgumentError, DTypeError
from ..files import expect_version
from ..modules.state import Mismatch
from ..opencl.dtypes import BFLOAT16, FLOAT32
from . import container

_VERSION_KEY = "puzzlelib_format"
_VERSION = 1


class Stateful(Protocol):
    """Anything with weights, such as a Module."""

    def state_dict(self) -> dict[str, NDArray[Any]]: ...

    def load_state_dict(self, state: dict[str, NDArray[Any]], /, *, strict: bool = True) -> Mismatch: ...


def save(path: str | os.PathLike[str], net: Stateful, metadata: Mapping[str, str] | None = None) -> None:
    """Write the parameters and buffers of `net`, and any text in `metadata`, to a safetensors file.

    The file is replaced only once the new one is complete. Equal weights and metadata give equal bytes.
    Of ranks that train together and save to one path, only rank 0 writes.
    """
    _check_arguments("save", path, net)
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, Mapping):
        raise DTypeError(f"metadata must map strings to strings, got {type(metadata).__name__}")
    if _VERSION_KEY in metadata:
        raise ArgumentError(f"the metadata key {_VERSION_KEY!r} is reserved for the format's version")
    with ranks.joined().one_writer(Path(path)) as is_writer:
        if is_writer:
            write_state(Path(path), net.state_dict(), metadata)


def write_state(path: Path, state: Mapping[str, NDArray[Any]], metadata: Mapping[str, str]) -> None:
    container.write(path, state, {**metadata, _VERSION_KEY: str(_VERSION)})


def load(path: str | os.PathLike[str], net: Stateful, strict: bool = True) -> Mismatch:
    """Fill `net` from a safetensors file, ours or PyTorch's. On any error `net` stays as it was.

    Without `strict`, the keys need not match, and the result lists `missing_keys` and `unexpected_keys`.
    """
    _check_arguments("load", path, net)
    state = read_state(Path(path))
    # An object that is no Module may not know of `strict`.
    return net.load_state_dict(state) if strict else net.load_state_dict(state, strict=False)


def read_state(path: Path) -> dict[str, NDArray[Any]]:
    with container.reading(path) as reader:
        _check_version(reader)
        arrays = reader.arrays()
    # Exactly, and for a `load_state_dict` that knows only NumPy's types
    return {name: x.astype(FLOAT32) if x.dtype == BFLOAT16 else x for name, x in arrays.items()}


def read_metadata(path: str | os.PathLike[str]) -> dict[str, str]:
    """The metadata that was given to `save`. The weights are not read."""
    with container.reading(Path(path)) as reader:
        _check_version(reader)
        return {key: text for key, text in reader.metadata().items() if key != _VERSION_KEY}


def _check_arguments(function: str, path: object, net: object) -> None:
    # torch.save takes them the other way round.
    if not isinstance(path, str | os.PathLike) or not hasattr(net, "state_dict"):
        raise DTypeError(
            f"{function}(path, net) expects a path and then a module, "
            f"got {type(path).__name__} and {type(net).__name__}"
        )


def _check_version(reader: container.Reader) -> None:
    expect_version(reader.path, reader.metadata().get(_VERSION_KEY, _VERSION), _VERSION)
