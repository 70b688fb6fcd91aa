"""Finding and loading libMIOpen, and calling it."""

import ctypes
import ctypes.util
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import DeviceError, OutOfMemoryError
from .api import HIP_OUT_OF_MEMORY, HIP_SIGNATURES, SIGNATURES, Status

_NAMES = "libMIOpen.so.1", "libMIOpen.so"
_FOLDERS = "lib", "lib64", "miopen/lib"
_BUILDS = "OpenCL", "HIP"
_REFUSALS = Status.StatusBadParm, Status.StatusNotImplemented, Status.StatusUnsupportedOp


class NotInstalled(DeviceError):
    """There is no library, and none was asked for."""


class Declined(DeviceError):
    """A problem that MIOpen does not solve, or solves wrongly. No argument has been changed."""


class Failed(Declined):
    """A call that went wrong for another reason than its arguments."""


class Library:
    def __init__(self, path: str) -> None:
        try:
            self._dll = ctypes.CDLL(path)
        except OSError as error:
            raise DeviceError(f"MIOpen at {path} does not load: {error}") from None
        self.path, self.build = path, _build_of(self._dll, path)
        self._functions = self._declare("miopen", SIGNATURES)
        # Looked up through MIOpen, these are of the very runtime that it was linked with.
        self._hip = self._declare("hip", HIP_SIGNATURES) if self.build == "HIP" else {}
        numbers = [ctypes.c_size_t() for _ in range(3)]
        self.call("GetVersion", *map(ctypes.byref, numbers))
        self.version = tuple(number.value for number in numbers)

    def __str__(self) -> str:
        return f"MIOpen {'.'.join(map(str, self.version))} ({self.build} build)"

    def call(self, name: str, *arguments: Any) -> None:
        status = self._functions[name](*arguments)
        if status == Status.StatusAllocFailed:
            raise OutOfMemoryError(f"out of device memory in miopen{name}. A smaller batch needs less")
        if status:
            reason = f"miopen{Status(status).name}" if status in set(Status) else f"status {status}"
            raise (Declined if status in _REFUSALS else Failed)(f"miopen{name} returned {reason}")

    def hip(self, name: str, *arguments: Any) -> None:
        status = self._hip[name](*arguments)
        if status == HIP_OUT_OF_MEMORY:
            raise OutOfMemoryError(f"out of device memory in hip{name}. A smaller batch needs less")
        if status:
            raise Failed(f"hip{name} returned error {status}")

    def _declare(self, prefix: str, signatures: Mapping[str, tuple[Any, ...]]) -> dict[str, Any]:
        functions = {}
        for name, parameters in signatures.items():
            function = getattr(self._dll, prefix + name, None)
            if function is None:
                raise DeviceError(f"MIOpen at {self.path} lacks {prefix}{name}: it is too old or incomplete")
            function.argtypes, function.restype = parameters, ctypes.c_int
            functions[name] = function
        return functions


def _build_of(dll: ctypes.CDLL, path: str) -> str:
    """The functions of both builds are the same, and a HIP build would crash on an OpenCL queue."""
    dlvsym = getattr(ctypes.CDLL(None), "dlvsym", None)
    builds = []
    if dlvsym is not None:
        dlvsym.argtypes, dlvsym.restype = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p), ctypes.c_void_p
        builds = [
            each for each in _BUILDS if dlvsym(dll._handle, b"miopenCreate", f"MIOPEN_{each}_1".encode())
        ]
    if len(builds) == 1:
        return builds[0]
    # Recent releases have no symbol versions, and so answer to both. Their runtime tells.
    if hasattr(dll, "hipMalloc") and not hasattr(dll, "clCreateBuffer"):
        return "HIP"
    raise DeviceError(f"{path} is neither the OpenCL nor the HIP build of MIOpen")


def _in_folder(root: Path) -> Iterator[Path]:
    return (path for folder in ("", *_FOLDERS) for name in _NAMES if (path := root / folder / name).is_file())


def find(environ: Mapping[str, str] = os.environ, opt: Path = Path("/opt")) -> str:
    """The library's path, or a name for the system's loader."""
    if chosen := environ.get("PUZZLELIB_MIOPEN_LIB"):
        path = Path(chosen).expanduser().absolute()
        if found := path if path.is_file() else next(_in_folder(path), None):
            return str(found)
        raise DeviceError(f"PUZZLELIB_MIOPEN_LIB is {chosen}, where there is no MIOpen library")
    if sys.platform != "linux":
        raise NotInstalled("MIOpen is used on Linux only")
    newest_first = sorted(opt.glob("rocm-*"), key=_version_in, reverse=True)
    for root in [*map(Path, filter(None, [environ.get("ROCM_PATH")])), opt / "rocm", *newest_first]:
        if found := next(_in_folder(root), None):
            return str(found)
    if name := ctypes.util.find_library("MIOpen"):
        return name
    raise NotInstalled(
        f"MIOpen is not in ROCM_PATH, {opt}/rocm* or the system's library folders. "
        "Install it, or give its path in PUZZLELIB_MIOPEN_LIB"
    )


def _version_in(folder: Path) -> list[int]:
    return [int(part) for part in folder.name.removeprefix("rocm-").split(".") if part.isdecimal()]


def load() -> Library:
    return _loaded(find())


_loaded = functools.cache(Library)
