"""Facts from OpenCL itself. Drivers run only in subprocesses, where they may crash or hang."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress

from . import probe
from .facts import TIMED_OUT, Device, Loader, Machine, Trial
from .machine import nearest_existing

_QUOTED_LINES = 3
_MOST_WAITS = 12  # a driver that hangs may keep printing
_PROBE = f"from {probe.__name__} import main"
# ctypes.CDLL would bind every symbol at once, and so refuse libraries that the loader accepts.
_DLOPEN = """
import ctypes, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
libc = ctypes.CDLL(None)
dlopen, dlerror = libc.dlopen, libc.dlerror
dlopen.restype, dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
if not dlopen(os.fsencode(sys.argv[1]), os.RTLD_LAZY):
    os.write(1, b"dlerror: " + dlerror())
"""


def load_error(library: str, environ: Mapping[str, str], timeout: float) -> str | None:
    """Why this shared library does not load, or None if it does."""
    output, crash = _python(["-I", "-S", "-c", _DLOPEN, library], environ, timeout)
    return f"loading it {crash}" if crash else output.partition("dlerror: ")[2] or None


def run(machine: Machine, loader: Loader, timeout: float) -> Trial:
    """List the devices, then check the cores on the chosen one."""
    # An empty cache proves that the compiler works, and leaves the user's as it is. It goes on the file
    # system of PoCL's real one, because PoCL runs what it stores and /tmp may forbid that.
    pocl_cache = machine.pocl_cache
    near = nearest_existing(pocl_cache.path) if pocl_cache.writable and machine.system == "Linux" else None
    with tempfile.TemporaryDirectory(
        prefix="puzzlelib-doctor-", dir=near, ignore_cleanup_errors=True
    ) as scratch:
        environ = {**machine.environ, "PYTHONPATH": os.pathsep.join(sys.path), "PYOPENCL_NO_CACHE": "1"}
        caches = ["PUZZLELIB_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"]
        if pocl_cache.writable:  # otherwise the trial must fail as a real run does
            caches.append("POCL_CACHE_DIR")
        environ |= dict.fromkeys(caches, scratch)
        trial = _probe(environ, timeout, compute=True)
        if trial.platforms is None:  # listing failed: try each driver alone
            environ.pop("OCL_ICD_FILENAMES", None)
            trial.crashing_icds = [
                icd.file
                for icd in loader.icds
                if icd.is_read
                and _probe({**environ, "OCL_ICD_VENDORS": str(icd.file)}, timeout, compute=False).crash
            ]
    return trial


def _probe(environ: Mapping[str, str], timeout: float, *, compute: bool) -> Trial:
    output, crash = _python(["-B", "-P", "-c", f"{_PROBE}; main(compute={compute})"], environ, timeout)
    fields = {}
    for line in output.splitlines():
        if line.startswith(probe.MARK):
            with suppress(ValueError):  # a crash may cut a line short
                fields.update(json.loads(line.removeprefix(probe.MARK)))
    devices = [Device(*device) for device in fields.pop("devices", [])]
    return Trial(**fields, devices=devices, crash=crash)


def _python(arguments: list[str], environ: Mapping[str, str], timeout: float) -> tuple[str, str | None]:
    """The output, and a description of any abnormal end."""
    # Files, not pipes: a linker that the driver started would hold a pipe open after the timeout.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            [sys.executable, *arguments], env=environ, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
        try:
            ending = _describe_status(_wait(process, stdout.fileno(), timeout))
        except subprocess.TimeoutExpired:
            ending = f"{TIMED_OUT} in {timeout:g} s"
        finally:
            process.kill()
            with suppress(subprocess.TimeoutExpired):  # a process stuck in a GPU's kernel driver never ends
                process.wait(5)
        stdout.seek(0)
        stderr.seek(0)
        output, errors = (file.read().decode(errors="replace") for file in (stdout, stderr))
    last_words = [line for line in errors.splitlines() if line.strip()][-_QUOTED_LINES:]
    return output, ending and "\n".join([ending, *last_words])


def _wait(process: "subprocess.Popen[bytes]", output: int, timeout: float) -> int:
    """A process that still reports gets more time: a slow compiler with many programs is not a hang."""
    written = 0
    for _ in range(_MOST_WAITS):
        with suppress(subprocess.TimeoutExpired):
            return process.wait(timeout)
        before, written = written, os.fstat(output).st_size
        if written == before:
            break
    raise subprocess.TimeoutExpired(process.args, timeout)


def _describe_status(status: int) -> str | None:
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    if status > 0xFF:  # a Windows exception code
        return f"crashed ({status:#x})"
    return f"ended with status {status}" if status else None
