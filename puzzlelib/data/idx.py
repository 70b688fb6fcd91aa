"""The IDX file format of MNIST: 0, 0, a type code, the rank, big-endian sizes, then the values."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import FormatError
from ..files import expect_room, reading

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTE = 0x08
_TYPES = {0x08: "uint8", 0x09: "int8", 0x0B: "int16", 0x0C: "int32", 0x0D: "float32", 0x0E: "float64"}


def read_idx(path: Path, rank: int) -> NDArray[np.uint8]:
    """The read-only array in an IDX file, gzipped or not, which must have `rank` axes of unsigned bytes."""
    with reading(path) as file:
        # Go by content: some browsers unpack a download and leave ".gz" on its name.
        is_zipped = file.read(2) == _GZIP_MAGIC
        file.seek(0)
        try:
            return _read_array(path, gzip.GzipFile(fileobj=file) if is_zipped else file, rank, is_zipped)
        except EOFError as error:
            raise FormatError(f"{path} is truncated: its gzip stream ends early") from error
        except (gzip.BadGzipFile, zlib.error) as error:
            raise FormatError(f"{path} is a damaged gzip file: {error}") from error


def _read_array(path: Path, stream: Any, rank: int, is_zipped: bool) -> NDArray[np.uint8]:
    header = stream.read(4 + 4 * rank)
    if len(header) < 4:
        raise FormatError(f"{path} is truncated: it has only {len(header)} bytes")
    if header[:2] != b"\0\0" or header[2] not in _TYPES:
        raise FormatError(f"{path} is not an IDX file: wrong magic number, it starts with {header!r}")
    if header[2] != _UNSIGNED_BYTE:
        raise FormatError(f"{path} holds {_TYPES[header[2]]} values; only uint8 is supported")
    if header[3] != rank:
        raise FormatError(
            f"{path} holds a {header[3]}-d array, expected {rank}-d: "
            "images are (count, height, width) and labels are (count,)"
        )
    if len(header) < 4 + 4 * rank:
        raise FormatError(f"{path} is truncated: it ends inside its header")
    shape = struct.unpack_from(f">{rank}I", header, 4)
    expected, found, content = math.prod(shape), path.stat().st_size - len(header), b""
    if is_zipped or found == expected:
        expect_room(path, expected)
        content = stream.read(expected + 1)
        found = len(content)
    if found != expected:
        fault, has = (
            ("truncated", found) if found < expected else ("too long", "more" if is_zipped else found)
        )
        raise FormatError(f"{path} is {fault}: shape {shape} needs {expected} bytes of data, it has {has}")
    if expected == 0:
        raise FormatError(f"{path} is empty: its shape is {shape}")
    return np.frombuffer(content, np.uint8).reshape(shape)
