"""The Driver: one device with its queue, memory and programs."""

from __future__ import annotations

import atexit
import functools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..errors import ArgumentError, DeviceError
from . import devices
from .faults import FAULTS, Doubts, Faults, cast_doubts, joined
from .forking import never_freed_in_child, note_opened_gpu
from .pool import Pool, limit_for
from .programs import Kernel, Programs, set_pointer, set_value
from .recording import state
from .target import target_of
from .tensor import Tensor
from .trace import Enqueue, Late, Trace, flush
from .transaction import Held, note_writes
from .transfer import Transfer, failure, is_done, wait_for
from .tuning import TuningTable
from .unwinding import ensuring
from .watchdog import Submissions, bound_for

if TYPE_CHECKING:
    from .profiler import Profile

T = TypeVar("T")
Argument: TypeAlias = Tensor | bytes | np.generic | Late | str | None

_PENDING_UPLOADS = 16
_BLOCKING_UPLOAD_BYTES = 64 << 20  # beyond this, a private copy costs more than the wait

# The seam to the layers above: each may refuse a Driver as it opens. puzzlelib.checks.first_use adds one.
OPENING_CHECKS: list[Callable[[Driver], None]] = []


class Driver:
    """One OpenCL device, with its in-order queue, a memory pool and the programs built for it.

    `device` is an index or part of a name from `puzzlelib devices`, a pyopencl Device, or a pyopencl
    CommandQueue to share. `schedule` is "gpu" or "cpu". `memory_limit` caps the pool, in bytes: by default a
    little below a graphics card's memory, and `math.inf` lifts that. With `debug`, fresh memory is filled
    with NaN and each launch is waited for. `backend` is "auto", "opencl" or "miopen". What is not given comes
    from PUZZLELIB_DEVICE, PUZZLELIB_SCHEDULE, PUZZLELIB_MEMORY_LIMIT, PUZZLELIB_DEBUG and PUZZLELIB_BACKEND,
    else from the device.
    """

    backend = "opencl"
    _has_outside_work = False  # MIOpen's, which cuts a compiled call into several plans
    _is_checked = True
    _forked = False

    def __init__(
        self,
        device: int | str | cl.Device | cl.CommandQueue | None = None,
        *,
        schedule: str | None = None,
        memory_limit: float | None = None,
        debug: bool | None = None,
        backend: str | None = None,
    ) -> None:
        if memory_limit is not None and not (
            isinstance(memory_limit, int | float | np.integer) and memory_limit >= 0
        ):
            raise ArgumentError(f"memory_limit is a number of bytes, got {memory_limit!r}")
        self.backend = backend or os.environ.get("PUZZLELIB_BACKEND", "").lower() or "auto"
        if self.backend not in ("auto", "opencl", "miopen"):
            name = "backend" if backend else "PUZZLELIB_BACKEND"
            raise ArgumentError(f"{name} is 'auto', 'opencl' or 'miopen', got {self.backend!r}")
        devices.claim_process()
        self.context, self.queue = _open_queue(device)
        self.device = self.queue.device
        self.name = devices.name_of(self.device)
        if devices.kind_of(self.device) != "CPU":
            note_opened_gpu()
        self._wants_svm = self.backend != "opencl" and _is_on("PUZZLELIB_MIOPEN_SVM")
        # Held for every call on the queue, the pool and the kernel objects, but not for waits. OpenCL asks
        # that only of kernel objects, but drivers crash where PyOpenCL lets a copy overlap other calls.
        self._lock = threading.RLock()
        self.pool = Pool(self.queue, self._lock, limit_for(self.device, memory_limit), self._wants_svm)
        self._target = target_of(self.device, schedule)
        self._submissions = Submissions(self.queue, self._target, bound_for(self.device, self._target))
        self._debug = _is_on("PUZZLELIB_DEBUG") if debug is None else debug
        self._has_float64 = "cl_khr_fp64" in self.device.extensions
        self._programs = Programs(self.context, self.device)
        self._tuning = TuningTable(
            f"{self.name} | {self.device.platform.name} | {self.device.driver_version}"
        )
        self._memo: dict[Hashable, Any] = {}  # what kernels keep between calls
        self._profiles: list[Profile] = []
        self._uploads: deque[cl.Event] = deque()
        self._aside = threading.local()
        self._traces: set[Trace] = set()  # that are open, in any thread
        self._flops = 0  # of all products so far
        self._faults = Faults()
        never_freed_in_child(self)
        for check in OPENING_CHECKS if self._is_checked else ():
            check(self)
        _drivers.add(self)

    @property
    def schedule(self) -> str:
        return self._target.schedule

    def synchronize(self) -> None:
        """Wait for all queued work, and raise what a kernel found wrong with this thread's data."""
        self._check_process()
        flush()
        self._finish()
        self._faults.raise_own(self, and_orphans=True)

    def __repr__(self) -> str:
        return f"Driver({self.name!r}, schedule={self.schedule!r})"

    def _submit(self) -> None:
        """Let the device start on what is queued."""
        with self._lock:
            self._submissions.flush()

    def _finish(self) -> None:
        """Wait for what is queued. Unlike clFinish, a marker leaves the queue to other threads meanwhile."""
        with self._lock:
            try:
                marker = cl.enqueue_marker(self.queue)
                self._submissions.flush()
            except cl.Error as error:
                raise failure(self.name, error) from error
        wait_for(marker, self.name)

    def _launch(
        self,
        kernel: Kernel,
        groups: int,
        arguments: Sequence[Argument],
        writes: Sequence[Tensor],
        work: int = 0,
    ) -> None:
        """Queue `groups` work-groups. A Tensor or None fills two parameters: a pointer and an offset.

        With the `work` of a group, a long launch comes in slices: see watchdog.py.
        """
        self._check_process()
        trace = state.trace
        if state.watcher:
            state.watcher.launched(arguments, writes)
        if state.transaction and state.transaction.held is not None:
            state.transaction.held += [Held(self, kernel, groups, arguments, writes)] * bool(groups)
            return
        with self._lock:
            if (
                trace
                and trace.driver is self
                and trace.add_launch(Enqueue(kernel, groups, work), arguments, writes)
            ):
                return
            built = self._programs.kernel(kernel)  # also for no groups: the next batch may have some
            if groups == 0:
                return
            self._enqueue(built, kernel, groups, work, self._prepare(built, kernel, arguments, writes))

    def _prepare(
        self, built: cl.Kernel, kernel: Kernel, arguments: Sequence[Argument], writes: Sequence[Tensor]
    ) -> int:
        """All but queueing it. Returns the bytes that it may move. The caller holds the lock."""
        self._flush_readers(writes)
        try:
            nbytes = self._set_arguments(built, arguments, writes, kernel.label)
        except cl.Error as error:
            raise self._refusal(kernel, error) from error
        note_writes(writes)
        for tensor in writes:
            nbytes += tensor._storage.nbytes
        return nbytes

    def _flush_readers(self, written: Sequence[Tensor], but: Trace | None = None) -> None:
        """A write must not overtake the reads that a trace has noted."""
        for trace in tuple(self._traces):
            if trace is not but and any(trace.mentions(tensor._storage) for tensor in written):
                trace.flush()

    def _enqueue(self, built: cl.Kernel, kernel: Kernel, groups: int, work: int, nbytes: int) -> None:
        """Queue a kernel whose arguments are set. The caller holds the lock."""
        try:
            first, last = self._submissions.launch(built, kernel.group_size, groups, work, nbytes)
        except cl.Error as error:
            raise self._refusal(kernel, error) from error
        for profile in self._profiles:
            profile._add(kernel.label, first, last)
        if self._debug:
            self.synchronize()

    def _refusal(self, kernel: Kernel, error: Exception) -> DeviceError:
        return DeviceError(f"{self.name} refused to launch {kernel.label}: {error}")

    def _expect_own(self, tensor: Tensor, user: str) -> None:
        if tensor.driver is not self:
            raise ArgumentError(
                f"{user} got Tensors of two Drivers, {self} and {tensor.driver}: "
                "move them to one with x.to(driver) or net.to(driver)"
            )

    def _set_arguments(
        self, built: cl.Kernel, arguments: Sequence[Argument], writes: Sequence[Tensor], label: str
    ) -> int:
        """Returns the bytes of the Tensors' buffers."""
        for argument in arguments:
            if isinstance(argument, Tensor):
                self._expect_own(argument, label)
                if argument._storage.trace is not None:  # first, since its plan may use this kernel too
                    argument._storage.trace.settle(argument._storage)
        index = nbytes = 0
        doubts: Doubts = ()
        for argument in arguments:
            if isinstance(argument, Tensor):
                set_pointer(built, index, argument._storage.memory, argument._offset)
                nbytes += argument._storage.nbytes
                if argument._storage.doubts:
                    doubts = joined(doubts, argument._storage.doubts)
            elif argument is None:
                set_pointer(built, index, None, 0)
            elif isinstance(argument, bytes | np.generic):
                set_value(built, index, argument)
            elif argument is FAULTS:
                doubts += (self._faults.doubt_of(state.thread, self.context),)
                built.set_arg(index, doubts[-1].buffer)
            else:
                built.set_arg(index, argument)
            index += 2 if argument is None or isinstance(argument, Tensor) else 1
        if doubts:
            cast_doubts(doubts, [tensor._storage for tensor in writes])
        return nbytes

    def _allocate(self, size: int) -> cl.MemoryObjectHolder:
        self._check_process()
        size = -(-size // 4) * 4 or 4  # OpenCL has no empty buffers
        with self._lock:
            buffer = self.pool._allocate(size)
            if self._debug:  # all bits set is NaN in every float type
                cl.enqueue_fill_buffer(self.queue, buffer, np.int32(-1), 0, size)
        return buffer

    def _expect_fit(self, size: int) -> None:
        self.pool._expect_fit(size)

    def _copy(self, target: Any, at: int, source: Any, start: int, size: int) -> None:
        """Between two buffers, in bytes, at once even inside a trace."""
        if size:
            with self._lock:
                cl.enqueue_copy(self.queue, target, source, byte_count=size, src_offset=start, dst_offset=at)

    def _upload(self, tensor: Tensor, array: NDArray[Any]) -> None:
        """Queue a copy of `array` as it is now. It has the Tensor's dtype and size."""
        self._check_process()
        blocking = array.nbytes > _BLOCKING_UPLOAD_BYTES
        array = np.array(array, order="C", copy=None if blocking else True, ndmin=1)
        with self._lock:
            self._flush_readers((tensor,))
            note_writes((tensor,))
            if array.size == 0:
                return
            event = self._start_upload(tensor, array)
            # An event owns its array and waits when it is dropped, so only old ones are dropped.
            while self._uploads and is_done(self._uploads[0]):
                wait_for(self._uploads.popleft(), self.name)
            if not blocking:
                self._uploads.append(event)
                if len(self._uploads) <= _PENDING_UPLOADS:
                    return
                event = self._uploads.popleft()
            self._submissions.flush()
        wait_for(event, self.name)

    def _start_upload(self, tensor: Tensor, array: NDArray[Any]) -> cl.Event:
        buffer, queue, aside = tensor._storage.buffer, self.queue, getattr(self._aside, "events", None)
        after = None
        if aside is not None:  # the block's last user may still be in the main queue
            queue, after = self._upload_queue, [cl.enqueue_marker(self.queue)]
            self._submissions.flush()
        event = cl.enqueue_copy(
            queue, buffer, array, dst_offset=tensor._byte_offset, wait_for=after, is_blocking=False
        )
        if aside is not None:
            aside.append((event, buffer))
            queue.flush()
        return event

    @functools.cached_property
    def _upload_queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, self.device)

    @contextmanager
    def _uploading_aside(self, upload: Callable[[], T]) -> Iterator[T]:
        """Let the uploads of `upload` overlap the work of the block, which must not use them."""
        events = never_freed_in_child(_Aside())

        def join() -> None:
            self._aside.events = None
            if events and not self._forked:
                with self._lock:
                    cl.enqueue_barrier(self.queue, wait_for=[event for event, _ in events])

        with ensuring(join):
            self._aside.events = events
            result = upload()
            self._aside.events = None
            yield result

    def _start_download(self, tensor: Tensor) -> Transfer:
        """Queue a copy to the host."""
        return never_freed_in_child(self._start_copy(tensor))

    def _start_copy(self, tensor: Tensor) -> Transfer:
        self._check_process()
        flush()
        if state.watcher:
            state.watcher.read(tensor)
        array = np.empty(tensor.shape, tensor.dtype)
        return self._start_read(array, tensor._storage.buffer if array.size else None, tensor._byte_offset)

    def _start_read(self, array: NDArray[Any], memory: cl.MemoryObjectHolder | None, offset: int) -> Transfer:
        self._check_process()
        with self._lock:
            if memory is None:
                event = cl.enqueue_marker(self.queue)
            else:
                flat = array.reshape(-1)
                event = cl.enqueue_copy(self.queue, flat, memory, src_offset=offset, is_blocking=False)
            self._submissions.flush()
        return Transfer(array, event, self)

    def _start_mapping(self, tensor: Tensor) -> Transfer:
        """As `_start_download`, but without a copy where host and device share memory."""
        self._check_process()
        flush()
        place = tensor._byte_offset, tensor.shape, tensor.dtype
        flags = cl.map_flags.READ | cl.map_flags.WRITE
        with self._lock:
            note_writes((tensor,))
            array, event = cl.enqueue_map_buffer(
                self.queue, tensor._storage.buffer, flags, *place, is_blocking=False
            )
            self._submissions.flush()
        return never_freed_in_child(Transfer(array, event, self))

    def _end_mapping(self, mapping: Transfer) -> None:
        """Hand the Tensor back to the device, with what was written to the array."""
        owner: Any = mapping.array.base
        with self._lock:
            owner.release()

    def _download(self, tensor: Tensor) -> NDArray[Any]:
        array = self._start_copy(tensor).wait()
        self._faults.raise_own(self, tensor._storage.doubts)
        return array

    def _read_count(self, count: Tensor, most: int) -> int:
        """Wait for a number that sizes depend on. A dry run, which has none, takes the `most` it can be."""
        return int(self._download(count))

    def _check_process(self) -> None:
        if self._forked:
            devices.claim_process()


class _Aside(list[tuple[cl.Event, object]]):
    """Uploads on the second queue, each with its buffer, which the pool must not hand on."""


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def _open_queue(device: int | str | cl.Device | cl.CommandQueue | None) -> tuple[cl.Context, cl.CommandQueue]:
    if isinstance(device, cl.CommandQueue):
        if device.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise ArgumentError("a Driver needs an in-order queue, and this one is out of order")
        return device.context, device
    if not isinstance(device, cl.Device):
        wanted = os.environ.get("PUZZLELIB_DEVICE") if device is None else device
        device = devices.choose_device(devices.all_devices(), wanted)
    try:
        context = cl.Context([device])  # on Intel's CPU driver, a queue does not keep it alive
        return context, cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    except cl.Error as error:
        raise DeviceError(f"{devices.name_of(device)} could not be opened: {error}") from error


_drivers: weakref.WeakSet[Driver] = weakref.WeakSet()
_default: Driver | None = None
_default_lock = threading.Lock()


def default_driver() -> Driver:
    """The Driver that is used where none is given. It opens on first use."""
    global _default
    if _default is None:
        with _default_lock:
            _default = _default or Driver()
    return _default


def driver_of_queue(queue: cl.CommandQueue) -> Driver:
    return next((driver for driver in _drivers if driver.queue == queue), None) or Driver(queue)


def synchronize() -> None:
    """Wait for the queued work of every Driver."""
    for driver in list(_drivers):
        driver.synchronize()


def _drain() -> None:
    """Runtimes crash when the process ends under a running kernel, and a child hangs on a pending upload."""
    for driver in list(_drivers):
        if not driver._forked:
            with driver._lock:
                uploads, driver._uploads = driver._uploads, deque()
            with suppress(DeviceError):
                driver._finish()
                for event in uploads:
                    wait_for(event, driver.name)


def _mark_forked() -> None:
    global _default_lock
    _default_lock = threading.Lock()  # another thread may have been opening the default Driver
    for driver in _drivers:
        driver._forked = True


atexit.register(_drain)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_drain, after_in_child=_mark_forked)
