"""What PoCL, the embedded CPU device, needs from us before it works everywhere."""

import atexit
import ctypes
import importlib.util
import os
import re
import shutil
import struct
import sys
import tempfile
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path

import pyopencl as cl

from ..errors import BuildError, OutOfMemoryError
from ..files import is_writable_folder
from .limits import COMPILER_BYTES, lack_of_memory, lack_of_room, usable_cores

_HASWELL = frozenset({"avx", "avx2", "fma", "f16c", "bmi1", "bmi2", "abm", "movbe"})
# LLVM processor names, best first, each with the processor flags that its code needs.
_PROCESSORS: tuple[tuple[str, frozenset[str]], ...] = (
    ("skylake-avx512", _HASWELL | {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}),
    ("haswell", _HASWELL),
    ("sandybridge", frozenset({"avx"})),
    ("x86-64", frozenset()),
)
_MISNAMED = re.compile(r"HSTR: \w+-(?P<triple>x86_64-\w+-linux-gnu)-(?P<name>generic|znver3)$")
_SEARCHED_WORDS = 256
_naming_lock = threading.Lock()
_LIBRARY_BYTES = 140 << 20
_THREAD_BYTES, _THREAD_RESERVED = 25 << 20, 48 << 20  # used, and what else its heap takes in addresses
_WITH_HEADER_BYTES = 2 << 20  # of a preprocessed program
_FILES_OF_PROGRAM = 8  # with its folders
_OTHER_BYTES = 1536 << 10  # its bitcode, and the machine code of all kernels that are still queued
_LOOP_BARRIERS = "POCL_FORCE_PARALLEL_OUTER_LOOP"


def cache_folder(environ: Mapping[str, str]) -> Path:
    """Where PoCL keeps compiled programs on a POSIX system."""
    if "POCL_CACHE_DIR" in environ:
        return Path(environ["POCL_CACHE_DIR"])
    return Path(
        environ.get("XDG_CACHE_HOME") or Path(environ.get("HOME", "/tmp"), ".cache"), "pocl", "kcache"
    )


def share_cores(processes: int) -> None:
    """Each would start a thread for every core."""
    if processes > 1 and hasattr(os, "sched_getaffinity"):
        threads = usable_cores(processes)
        for name in "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT":  # before PoCL 4, and since
            os.environ.setdefault(name, os.environ.get("POCL_MAX_PTHREAD_COUNT", str(threads)))


def require_memory_for_threads() -> None:
    """Short of it, the embedded PoCL aborts as it loads, or lists no device."""
    given = os.environ.get("POCL_MAX_PTHREAD_COUNT", "")
    threads = int(given) if given.isdecimal() else os.cpu_count() or 1
    used, reserved = COMPILER_BYTES + threads * _THREAD_BYTES, _LIBRARY_BYTES + threads * _THREAD_RESERVED
    if (cause := lack_of_memory(used, reserved)) and importlib.util.find_spec("pocl_binary_distribution"):
        raise OutOfMemoryError(
            f"PoCL cannot start with {threads} threads: {cause}. "
            "Raise the limit, or ask for fewer with POCL_MAX_PTHREAD_COUNT"
        )


def provide_cache_folder() -> None:
    """PoCL lists no device if it cannot write its own cache, so give it a temporary one in that case."""
    if os.name != "posix" or "POCL_CACHE_DIR" in os.environ:
        return
    if not is_writable_folder(cache_folder(os.environ)):
        try:
            folder, owner = tempfile.mkdtemp(prefix="puzzlelib-pocl-"), os.getpid()
        except OSError:  # a GPU can do without
            warnings.warn(
                f"PoCL can write neither its kernel cache {cache_folder(os.environ)} nor a temporary one, "
                "and so lists no device. Set POCL_CACHE_DIR to a folder with room",
                stacklevel=1,
            )
            return
        os.environ["POCL_CACHE_DIR"] = folder
        atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)


def leave_loops_alone(device: cl.Device) -> bytes:
    """Unasked, PoCL 7 puts barriers into the loops of kernels that have none. It then aborts on some
    of ours, and sorts and sums wrongly in others. Gives a build option, since its cache ignores the setting.
    """
    if not is_pocl(device) or re.search(r"PoCL [1-6]\.", device.platform.version):
        return b""
    return b" -DLOOPS_LEFT_ALONE" if os.environ.setdefault(_LOOP_BARRIERS, "0") == "0" else b""


def is_pocl(device: cl.Device) -> bool:
    return bool(device.platform.name == "Portable Computing Language")


def shares_machine_code(device: cl.Device) -> bool:
    """Whether pocl_machine_code.py can leave it in PoCL's cache for another process."""
    is_cached = os.environ.get("POCL_KERNEL_CACHE", "1").startswith("1")
    is_known = bool(re.search(r"PoCL [3-7]\.", device.platform.version))  # it uses no public interface
    return sys.platform == "linux" and is_cached and is_known and bool(device.type & cl.device_type.CPU)


def _is_pocl_3(device: cl.Device) -> bool:
    return is_pocl(device) and "PoCL 3." in device.platform.version


def lacks_linker(device: cl.Device) -> bool:
    """Whether this is a PoCL that runs `ld` for each kernel, and would not find it."""
    return _is_pocl_3(device) and bool(device.type & cl.device_type.CPU) and not shutil.which("ld")


def require_linker(device: cl.Device) -> None:
    """Without `ld` a program still builds, and PoCL aborts the process at the first launch."""
    if lacks_linker(device):
        raise BuildError("PoCL needs the linker `ld`, which is not on PATH: `apt install binutils`")


def require_room(device: cl.Device, source_bytes: int | None) -> None:
    """PoCL writes each program out twice, even to find it in its cache, and aborts if that fails halfway.

    `source_bytes` is None for a program that does not bring its own declarations.
    """
    if is_pocl(device):
        folder, size = cache_folder(os.environ), source_bytes or _WITH_HEADER_BYTES
        if cause := lack_of_room(folder, _FILES_OF_PROGRAM, size, 2 * size + _OTHER_BYTES):
            raise BuildError(
                f"PoCL's kernel cache {folder} has no room for a program: {cause}. "
                "Lift the limit or free some space, or set POCL_CACHE_DIR to a folder with room"
            )


def buffer_flags(device: cl.Device) -> int:
    """With ALLOC_HOST_PTR, a failed malloc is an error. Without, PoCL allocates later, and crashes."""
    is_host = is_pocl(device) and device.type & cl.device_type.CPU
    return int(cl.mem_flags.READ_WRITE | (cl.mem_flags.ALLOC_HOST_PTR if is_host else 0))


def processor_flags(cpuinfo: Path = Path("/proc/cpuinfo")) -> frozenset[str]:
    """The x86 features that all cores have; none where the system does not say."""
    try:
        lines = cpuinfo.read_text(errors="replace").splitlines()
    except OSError:
        return frozenset()
    cores = [frozenset(line.partition(":")[2].split()) for line in lines if line.startswith("flags")]
    return frozenset.intersection(*cores) if cores else frozenset()


def name_unknown_processor(device: cl.Device) -> str | None:
    """Tell PoCL which processor to compile for, where its LLVM is older than the processor.

    LLVM then calls the processor "generic", a name that Clang refuses on x86-64, and no program builds.
    Or it takes Zen 4 for "znver3": PoCL picks its built-in functions by the processor's flags, so AVX2 code
    calls AVX-512 code, the two pass wide vectors differently, and kernels crash.

    PoCL 3 has no option or variable that overrides the name, so it is replaced in PoCL's record of the
    device. One pointer is written, and only if it and its neighbour point to the very name and triple that
    the device reports. Returns the name now in force, or None if it is still PoCL's own.
    """
    # Only a "DISTRO" build has built-in functions for every processor.
    if not (_is_pocl_3(device) and "DISTRO" in device.platform.version):
        return None
    reported, flags = _MISNAMED.search(device.version), processor_flags()
    if not reported or not flags:
        return None
    name = next(name for name, needed in _PROCESSORS if needed <= flags)
    if reported["name"] == "znver3" and name != "skylake-avx512":
        return None  # a true Zen 3
    with _naming_lock:
        return name if _replace_name(device.int_ptr, reported["triple"], reported["name"], name) else None


def _replace_name(record: int, triple: str, old: str, new: str) -> bool:
    """Make the word after the pointer to `triple` point to `new`, if it points to `old`."""
    pointers = words_at(record, _SEARCHED_WORDS)
    # Only the first triple is this device's: the next device's record follows directly.
    index = next((i + 1 for i, pointer in enumerate(pointers[:-1]) if _points_to(pointer, triple)), None)
    if index is None:
        return False
    if not _points_to(pointers[index], old):
        return _points_to(pointers[index], new)  # an earlier Driver has done it
    duplicate = ctypes.CDLL(None).strdup  # PoCL frees the name, so it must come from malloc
    duplicate.restype = ctypes.c_void_p
    if copy := duplicate(new.encode()):
        ctypes.c_void_p.from_address(record + 8 * index).value = copy
    return bool(copy)


def _points_to(address: int, text: str) -> bool:
    return _read_memory(address, len(text) + 1) == text.encode() + b"\0"


def words_at(address: int, count: int) -> list[int]:
    """Of 64 bits: as many as can be read there."""
    words = _read_memory(address, 8 * count)
    return [word for (word,) in struct.iter_unpack("Q", words[: len(words) // 8 * 8])]


def _read_memory(address: int, size: int) -> bytes:
    # Reading through the file turns a word that is no pointer into an error instead of a crash.
    try:
        with Path("/proc/self/mem").open("rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)
    except (OSError, OverflowError):
        return b""
