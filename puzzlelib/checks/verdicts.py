"""What the check of a driver found, kept in the cache folder."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from ..files import atomic_write, cache_dir
from ..opencl import Driver

_VERSION = 1
_LARGEST_FILE = 1 << 16
_PACKAGE = str(Path(__file__).parents[1])


class Verdict(NamedTuple):
    state: Literal["passed", "failed", "running"]
    detail: str = ""  # what was wrong, or what is running
    files: Iterable[str] = ()  # of this package, on which it rests
    shuffles: bool = False  # whether it passed with those that the device offers


def folder() -> Path:
    return cache_dir() / "verdicts"


def path_for(driver: Driver) -> Path:
    """Installations that share a cache keep their verdicts apart."""
    device, platform = driver.device, driver.device.platform
    key = device.name, device.version, device.driver_version, platform.name, platform.version
    # Verdicts decide on the fast paths, and some drivers report another size of memory at each start.
    plain = driver.runtime.target._replace(shuffles="none", matrix="none", matrix_stand_in=False)
    target = plain._replace(memory_bytes=0, memory_limit=0)
    digest = hashlib.sha256(repr((key, target, _PACKAGE)).encode()).hexdigest()
    return folder() / f"{digest[:32]}.json"


def matrix_path(path: Path) -> Path:
    """Of the verdict on the matrix instructions, beside that on the cores."""
    return path.with_suffix(".matrix.json")


def read(path: Path) -> Verdict | None:
    """None if there is none, if it is damaged or of another format, or if one of its files has changed."""
    with suppress(OSError, ValueError, RecursionError), path.open("rb") as file:
        match json.loads(file.read(_LARGEST_FILE)):
            case {
                "version": version,
                "state": "passed" | "failed" | "running" as state,
                "detail": str(detail),
                "files": dict(stamps),
                "shuffles": bool(shuffles),
            } if version == _VERSION and stamps == _stamps(stamps):
                return Verdict(state, detail, stamps, shuffles)
    return None


def write(path: Path, verdict: Verdict) -> bool:
    """Whether the cache folder took it."""
    content = {"version": _VERSION, **verdict._asdict(), "files": _stamps(verdict.files)}
    try:
        with atomic_write(path) as file:
            file.write(json.dumps(content, sort_keys=True).encode())
    except OSError:
        return False
    return True


def forget(path: Path) -> bool:
    """Whether it could be deleted."""
    try:
        path.unlink()
    except OSError:
        return False
    return True


def _stamps(names: Iterable[str]) -> dict[str, list[int]]:
    """The size and time of each that exists, as for Python's bytecode. Reading them would slow each start."""
    stamps = {}
    for name in names:
        with suppress(OSError):
            status = os.stat(f"{_PACKAGE}/{name}")  # noqa: PTH116, as a Path takes longer than the call
            stamps[name] = [status.st_size, status.st_mtime_ns]
    return stamps
