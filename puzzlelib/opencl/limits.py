"""Limits that the system sets: on the process's memory, and on the room in a folder.

Drivers and their compilers abort or hang when they meet one, so we look before they do.
"""

import ctypes
import errno
import mmap
import os
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

COMPILER_BYTES = 128 << 20  # PoCL's first build takes about 105 MiB


def _memory_limits() -> list[tuple[int, str, int]]:
    """For each that is set: its bytes, its name, and the field of /proc/self/statm that counts towards it."""
    if sys.platform != "linux":
        return []
    import resource

    limits = [
        (resource.getrlimit(resource.RLIMIT_AS)[0], "address space (ulimit -v)", 0),
        (resource.getrlimit(resource.RLIMIT_DATA)[0], "data (ulimit -d)", 5),
    ]
    return [each for each in limits if each[0] != resource.RLIM_INFINITY]


def is_memory_limited() -> bool:
    return bool(_memory_limits())


def lack_of_memory(size: int, reserved: int = 0) -> str | None:
    """The limit, if any, that leaves no room for `size` more bytes and `reserved` unused addresses."""
    for limit, name, field in _memory_limits():
        with suppress(OSError):
            left = limit - int(Path("/proc/self/statm").read_bytes().split()[field]) * mmap.PAGESIZE
            if left < size + (reserved if field == 0 else 0):
                return (
                    f"the limit on the process's {name} leaves {max(left, 0) >> 20:,} of {limit >> 20:,} MiB"
                )
    return None


def lack_of_headroom(size: int) -> str | None:
    """For `size` bytes in small pieces, which may also come from what malloc keeps of freed blocks."""
    return lack_of_memory(size) and lack_of_memory(size - _free_in_heap())


class _Mallinfo(ctypes.Structure):
    _fields_ = (("others", ctypes.c_size_t * 8), ("fordblks", ctypes.c_size_t), ("keepcost", ctypes.c_size_t))


def _free_in_heap() -> int:
    with suppress(AttributeError):  # only glibc has it
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = _Mallinfo
        return int(mallinfo().fordblks)
    return 0


def lack_of_room(folder: Path, files: int, largest: int, total: int) -> str | None:
    """Why `folder` cannot take so many files, of these sizes in bytes. Only trying finds a quota."""
    if sys.platform != "linux":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    piece = total if limit == resource.RLIM_INFINITY else limit  # each that gets blocks costs a millisecond
    if piece < largest:
        return (
            f"the limit on a file's size (ulimit -f) is {limit >> 10:,} KiB, and one needs {largest >> 10:,}"
        )
    try:
        with ExitStack() as stack:
            for start in range(0, files * piece, piece):
                file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                if start < total:
                    os.posix_fallocate(file.fileno(), 0, min(piece, total - start))
    except OSError as error:
        return {errno.ENOSPC: "its disk is full", errno.EDQUOT: "the disk quota is used up"}.get(
            error.errno or 0
        )
    return None
