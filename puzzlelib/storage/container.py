"""Named arrays and text in a safetensors file: an 8-byte length, a JSON header, then the arrays' bytes."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from ..errors import ArgumentError, DTypeError, FileError, FormatError, MissingFileError
from ..files import expect_room, writing
from ..opencl.dtypes import is_number

_METADATA = "__metadata__"
_LENGTH_BYTES = 8
_READABLE = {"F64", "F32", "F16", "BF16", "I64", "I32", "I16", "I8", "U64", "U32", "U16", "U8", "BOOL"}

_PICKLE = (
    "is a pickle or a zip archive, as torch.save writes. Loading a pickle can run code, so puzzlelib does "
    "not; convert it in PyTorch with safetensors.torch.save_file(net.state_dict(), 'net.safetensors')"
)
_LOOK_ALIKES = {
    (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): _PICKLE,
    (b"\x89HDF",): "is an HDF5 file, not a safetensors file",
    (b"version https://git-lfs",): "is a Git LFS pointer; fetch the weights with `git lfs pull`",
}


def write(path: Path, arrays: Mapping[str, NDArray[Any]], metadata: Mapping[str, str]) -> None:
    """Replace `path` atomically. The bytes depend on the content alone, not on the order of keys."""
    for key, text in metadata.items():
        if not (isinstance(key, str) and isinstance(text, str)):
            raise DTypeError(f"metadata must map strings to strings, got {key!r}: {text!r}")
        try:
            (key + text).encode()
        except UnicodeEncodeError as error:
            raise ArgumentError(f"the metadata under {key!r} is not valid Unicode: {text!r}") from error
    packed = memoryview(safetensors.numpy.save({name: _dense(name, array) for name, array in arrays.items()}))
    data_start = _LENGTH_BYTES + int.from_bytes(packed[:_LENGTH_BYTES], "little")
    # The library writes metadata in a random order, so it is added to the header here.
    entries = json.loads(bytes(packed[_LENGTH_BYTES:data_start])) | {_METADATA: dict(metadata)}
    header = json.dumps(entries, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
    header += b" " * (-len(header) % 8)  # Keeps every array aligned for readers that map the file.
    with writing(path) as file:
        file.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
        file.write(packed[data_start:])


def _dense(name: str, array: NDArray[Any]) -> NDArray[Any]:
    # The library ignores strides, and ascontiguousarray would turn a 0-d array into a 1-d one.
    array = np.asarray(array, order="C")
    if not is_number(array.dtype) or array.itemsize > 8:
        raise DTypeError(f"cannot save {name!r}: its dtype {array.dtype} is not supported")
    if name == _METADATA:
        raise ArgumentError(f"cannot save {name!r}: safetensors reserves that name")
    return array


@dataclass(frozen=True)
class Reader:
    """An open file whose header has been checked."""

    path: Path
    _file: Any

    def metadata(self) -> dict[str, str]:
        return dict(sorted((self._file.metadata() or {}).items()))

    def arrays(self) -> dict[str, NDArray[Any]]:
        names = self._file.keys()
        for name in names:
            dtype = self._file.get_slice(name).get_dtype()
            if dtype not in _READABLE:
                raise FormatError(
                    f"{self.path} holds {name!r} as {dtype}, which is not supported; save it as F32"
                )
        return {name: self._file.get_tensor(name) for name in names}


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    """Open `path`, or raise an error that says what it is instead of a safetensors file."""
    try:
        # The library's own errors do not tell a folder or a forbidden file from a missing one.
        with path.open("rb") as file:
            start = file.read(32)
        expect_room(path, path.stat().st_size)
        opened: Any = safetensors.safe_open(path, framework="np")
    except FileNotFoundError:
        raise MissingFileError(f"the file {path} does not exist") from None
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
    except safetensors.SafetensorError as error:
        raise FormatError(f"{path} {_diagnose(start, error)}") from error
    with opened:
        yield Reader(path, opened)


def _diagnose(start: bytes, error: Exception) -> str:
    if not start:
        return "is empty"
    # A header's length can begin with the same bytes as a pickle, so look for the header first.
    if start[_LENGTH_BYTES : _LENGTH_BYTES + 1] == b"{":
        return f"is truncated or damaged ({error})"
    for magic, description in _LOOK_ALIKES.items():
        if start.startswith(magic):
            return description
    return f"is not a safetensors file ({error})"
