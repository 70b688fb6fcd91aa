"""Building programs, through a cache on disk that processes share.

This module alone uses private names of PyOpenCL, for which pyproject.toml has an upper bound.
"""

import hashlib
import os
import sqlite3
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
import pyopencl as cl

from .. import ranks
from ..errors import BuildError, OutOfMemoryError
from ..files import atomic_write, cache_dir, is_writable_folder
from . import pocl, pocl_header
from .build_bar import build_bar
from .build_log import located
from .builders import Builders, affordable_children
from .limits import COMPILER_BYTES, lack_of_headroom, lack_of_room

_OPTIONS = b"-cl-std=CL1.2 -w"  # some compilers print their warnings
_DIGEST_BYTES = 32
_FEWEST_FOR_CHILDREN = 3  # missing programs
_CHILD_DISK_BYTES = 4 << 20
_NVIDIA_BYTES_FOR_CHILD = 4 << 30  # of the card's memory, of which each context takes some hundred MiB
# On PoCL, these keep up with the parent's front end, and never spend half a second on loading the built-ins.
_FINISHERS = 2


class Kernel(NamedTuple):
    """A kernel, independent of any device."""

    source: str  # of its whole program
    function: str
    group_size: int
    label: str  # in profiles and errors


class BuilderDevice(NamedTuple):
    """How a child process finds the device, and knows that it builds for it as its parent would."""

    platform: int
    device: int
    identity: str
    uses_disk: bool


# Kernel.set_arg first tries every other type of argument, which takes a hundred times as long.
set_value = cl.Kernel._set_arg_buf
# These take a flat tuple: an index, its argument, the next index, and so on.
set_values, set_buffers = cl.Kernel._set_arg_buf_multi, cl.Kernel._set_arg_multi
pack_offset = struct.Struct("=q").pack
# The public ones are Python, which an interrupt can stop.
enqueue_marker, enqueue_barrier = (
    cl._cl._enqueue_marker_with_wait_list,
    cl._cl._enqueue_barrier_with_wait_list,
)
copy_buffer = cl._cl._enqueue_copy_buffer


def set_pointer(built: cl.Kernel, index: int, memory: cl.MemoryObjectHolder | None, offset: int) -> None:
    """The two parameters of a TENSOR in common.cl."""
    built.set_arg(index, memory)
    set_value(built, index + 1, pack_offset(offset))


def _mesa_options(device: cl.Device) -> bytes:
    """Mesa defines no name of its own for include/common.cl to test."""
    if device.platform.name != "rusticl":
        return b""
    # Its CPU device keeps calls, and crashes on some. This way it inlines them, as it does for a GPU.
    inlining = b" -DLLVMPIPE -disable-llvm-passes" if device.name.startswith("llvmpipe") else b""
    return b" -DRUSTICL" + inlining


class Programs:
    """The programs of one context, each built once."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        processor = pocl.name_unknown_processor(device)
        # PoCL's own cache knows the processor only as "generic": the definition keeps its entries apart.
        self._options = _OPTIONS + (f" -DPROCESSOR={processor}".encode() if processor else b"")
        self._options += _mesa_options(device) + pocl.leave_loops_alone(device)
        self.identity = repr(
            (device.platform.version, device.name, device.version, device.driver_version, self._options)
        )
        self._programs: dict[str, cl._cl._Program] = {}
        self._kernels: dict[Kernel, cl.Kernel] = {}
        self._spare: dict[Kernel, list[cl.Kernel]] = defaultdict(list)
        self._children_hang = False
        # PoCL keeps a disk cache itself, and answers a request for a binary by compiling everything again.
        self.uses_disk = not pocl.is_pocl(device)
        # Every kernel object goes through a cache of PyOpenCL's, which raises where it cannot write.
        if not is_writable_folder(platformdirs.user_cache_path("pytools", "pytools")):
            cl._PYOPENCL_NO_CACHE = True

    def __len__(self) -> int:
        return len(self._programs)

    def kernel(self, kernel: Kernel) -> cl.Kernel:
        built = self._kernels.get(kernel)
        if built is None:
            if kernel.source not in self._programs:
                self._programs[kernel.source] = self._obtain(kernel)
            built = self._kernels[kernel] = self._new_object(kernel)
            if not self.uses_disk:
                self._note_in_pocls_cache(kernel)
        return built

    def build_all(
        self, kernels: Iterable[Kernel], announce: Callable[[Kernel], object] = lambda _: None
    ) -> None:
        """As `kernel` for each, but side by side. `announce` is told what this process is about to build."""
        new = dict.fromkeys(kernel for kernel in kernels if kernel not in self._kernels)
        missing: dict[str, list[Kernel]] = defaultdict(list)
        for kernel in new:
            if self._is_missing(kernel):
                missing[kernel.source].append(kernel)
        if missing:
            self._build_missing(list(missing.values()), announce)
        for kernel in new:
            announce(kernel)
            self.kernel(kernel)

    def lend(self, kernel: Kernel) -> cl.Kernel:
        """An object of its own, which keeps the arguments that it is given."""
        if self._spare[kernel]:
            return self._spare[kernel].pop()
        self.kernel(kernel)
        return self._new_object(kernel)

    def take_back(self, kernel: Kernel, built: cl.Kernel) -> None:
        """A dropped object would leave functions of PyOpenCL's that only a full garbage collection frees."""
        self._spare[kernel].append(built)

    def _build_missing(self, jobs: list[list[Kernel]], announce: Callable[[Kernel], object]) -> None:
        """A job is the kernels of one program. The ranks of a machine start at different ones."""
        first = len(jobs) * ranks.local_rank() // ranks.local_size()
        with closing(Builders(jobs[first:] + jobs[:first])) as builders, build_bar(len(jobs)) as show:
            is_shared, finished = self._start_children(builders, len(jobs)), 0
            for job in builders.draw():
                announce(job[0])
                self.kernel(job[0])
                if is_shared and not self.uses_disk:  # PoCL has yet to generate the machine code
                    builders.hand_over(job)
                else:
                    finished += 1
                show(finished + builders.finished)
            while builders.wait():
                show(finished + builders.finished)
            self._children_hang |= builders.have_hung

    def _start_children(self, builders: Builders[list[Kernel]], jobs: int) -> bool:
        if jobs < _FEWEST_FOR_CHILDREN or self._children_hang:
            return False
        if not (self.uses_disk or pocl.shares_machine_code(self._device)):
            return False
        children = min(affordable_children() - self.uses_disk, jobs - 1)
        if self._device.platform.name.startswith("NVIDIA"):
            children = min(children, self._device.global_mem_size // _NVIDIA_BYTES_FOR_CHILD)
        folder, room = self._folder(), (children + 1) * _CHILD_DISK_BYTES
        if children < 1 or not is_writable_folder(folder) or lack_of_room(folder, 1, room, room):
            return False
        platform = self._device.platform
        try:
            place = cl.get_platforms().index(platform), platform.get_devices().index(self._device)
        except ValueError:  # a part of a device
            return False
        finishers = 0 if self.uses_disk else _FINISHERS
        builders.start(BuilderDevice(*place, self.identity, self.uses_disk), children, finishers)
        return True

    def _is_missing(self, kernel: Kernel) -> bool:
        if self.uses_disk and kernel.source in self._programs:
            return False
        return not os.path.exists(self._entry(kernel))  # noqa: PTH110, as Path.exists may raise

    def _folder(self) -> Path:
        return cache_dir() / "programs" if self.uses_disk else pocl.cache_folder(os.environ) / "puzzlelib"

    def _entry(self, kernel: Kernel) -> Path:
        key = self.identity + kernel.source + ("" if self.uses_disk else kernel.function)
        return self._folder() / hashlib.sha256(key.encode()).hexdigest()

    def _note_in_pocls_cache(self, kernel: Kernel) -> None:
        """PoCL cannot be asked what it has. An empty file in its cache says so, and is deleted with it."""
        if os.name == "posix" and not os.path.exists(note := self._entry(kernel)):  # noqa: PTH110
            with suppress(OSError):
                note.parent.mkdir(exist_ok=True)
                note.touch()

    def _new_object(self, kernel: Kernel) -> cl.Kernel:
        try:
            return cl.Kernel(self._programs[kernel.source], kernel.function)
        except sqlite3.OperationalError:  # PyOpenCL's cache has no room, and only saves time
            cl._PYOPENCL_NO_CACHE = True
            return cl.Kernel(self._programs[kernel.source], kernel.function)

    def _obtain(self, kernel: Kernel) -> "cl._cl._Program":
        if cause := lack_of_headroom(COMPILER_BYTES):
            raise OutOfMemoryError(
                f"building {kernel.label} needs {COMPILER_BYTES >> 20} MiB of host memory, and {cause}. "
                "Raise the limit"
            )
        if not self.uses_disk:
            return self._compile(kernel)
        entry = self._entry(kernel)
        program = self._load(entry)
        if program is None:
            program = self._compile(kernel)
            self._store(entry, program)
        return program

    # pyopencl.Program would add a second disk cache and turn every compiler remark into a warning.
    def _compile(self, kernel: Kernel) -> "cl._cl._Program":
        pocl.require_linker(self._device)
        if shortcut := pocl_header.with_declarations(self._device, kernel.source):
            pocl.require_room(self._device, len(shortcut) + len(kernel.source))  # its macros expand
            with suppress(cl.Error):  # the plain way then succeeds, or gives the error
                program = cl._cl._Program(self._context, shortcut)
                program._build(options=self._options + pocl_header.SKIP_OPTION, devices=[self._device])
                return program
        pocl.require_room(self._device, None)
        program = cl._cl._Program(self._context, kernel.source)
        try:
            program._build(options=self._options, devices=[self._device])
        except cl.Error as error:
            log = program.get_build_info(self._device, cl.program_build_info.LOG).strip() or str(error)
            log = located(log, kernel.source)
            raise BuildError(f"{kernel.label} did not build on {self._device.name}:\n{log}") from None
        return program

    def _load(self, entry: Path) -> "cl._cl._Program | None":
        with suppress(OSError, cl.Error):
            content = entry.read_bytes()
            digest, binary = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if hashlib.sha256(binary).digest() == digest:  # drivers crash on damaged binaries
                program = cl._cl._Program(self._context, [self._device], [binary])
                program._build(options=self._options, devices=[self._device])
                return program
        return None

    def _store(self, entry: Path, program: "cl._cl._Program") -> None:
        with suppress(OSError, cl.Error):  # the cache only saves time
            devices = program.get_info(cl.program_info.DEVICES)
            binary = bytes(program.get_info(cl.program_info.BINARIES)[devices.index(self._device)])
            if binary:
                with atomic_write(entry) as file:
                    file.write(hashlib.sha256(binary).digest() + binary)
