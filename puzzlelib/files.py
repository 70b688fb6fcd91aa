"""The cache folder, opening users' files, and writing files so that no reader sees half of one."""

import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from .errors import FileError, FormatError, MissingFileError, OutOfMemoryError, PuzzleError

_ALWAYS_PLAUSIBLE = 128 << 20
_MOST_EXPANSION = 100  # MNIST has 5, and zeros have 1,000


def cache_dir() -> Path:
    """Where programs, the tuning table and data sets are kept. It may not exist yet."""
    chosen = os.environ.get("PUZZLELIB_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("puzzlelib", appauthor=False)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_partials_of(path)}{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        _sync_folder(path.parent)
    finally:
        with suppress(OSError):
            partial.unlink()


def _sync_folder(folder: Path) -> None:
    """So that the new name outlasts a power cut. Not every system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _partials_of(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


def remove_partials(path: Path) -> None:
    """What killed processes left of their attempts to write `path`. No other may be writing it now."""
    for partial in path.parent.glob(f"{_partials_of(path)}*.partial"):
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """`atomic_write` for a user's file, with errors that name it."""
    try:
        if path.is_dir():
            raise IsADirectoryError("it is a folder")
        with atomic_write(path) as file:
            yield file
    except PuzzleError:
        raise
    except FileExistsError as error:
        raise FileError(f"cannot write {path}: {error.filename} is not a folder") from error
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Open a user's file, with errors that name it. A pipe or a device is refused, as it may never end."""
    try:
        if path.exists() and not path.is_file():
            raise IsADirectoryError("it is a folder" if path.is_dir() else "it is not a regular file")
        file = path.open("rb")
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist") from None
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
    with file:
        yield file


def expect_room(path: Path, size: int, overhead: int = 1) -> None:
    """Refuse a file that says it holds `size` bytes, before they are unpacked or room is made for them."""
    on_disk = path.stat().st_size
    if size > max(_ALWAYS_PLAUSIBLE, _MOST_EXPANSION * on_disk):
        raise FormatError(
            f"{path} is truncated or a decompression bomb: its {on_disk:,} bytes claim to hold {size:,}"
        )
    if hasattr(os, "sysconf") and size * overhead > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise OutOfMemoryError(
            f"reading {path} takes about {size * overhead:,} bytes, more than this machine has"
        )


def expect_version(path: Path, version: object, known: int) -> None:
    text = str(version)
    if text.isdecimal() and float(text) > known:
        raise FormatError(
            f"{path} has format version {text}, but this puzzlelib reads up to version {known}: "
            "upgrade puzzlelib"
        )
    if text != str(known):
        raise FormatError(f"{path} has an invalid format version, {version!r}")


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other processes from holding `folder` too, where the system can lock a folder.

    The lock is on the folder itself, so it needs no file, and it ends with the process.
    """
    import filelock

    with ExitStack() as stack:
        is_ours = True
        with suppress(OSError):
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            is_ours = filelock.lock_descriptor(descriptor, blocking=False)
        if not is_ours:
            raise FileError(f"another process is writing to {folder}")
        yield


def is_writable_folder(folder: Path) -> bool:
    """Whether files can be made in `folder`, which is created if it is missing."""
    # On Windows, tempfile takes a refusal for a name that is in use, and tries billions more.
    probe = folder / f".{uuid.uuid4().hex}.probe"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch(exist_ok=False)
    except OSError:
        return False
    with suppress(OSError):
        probe.unlink()
    return True
