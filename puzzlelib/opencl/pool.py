"""Device memory that is reused instead of returned to the driver."""

import functools
import gc
import itertools
import operator
import os
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, finalize

import pyopencl as cl
import pyopencl.tools as cl_tools

from ..errors import ArgumentError, OutOfMemoryError
from . import devices, huge_pages, limits, pocl, svm
from .forking import never_freed_in_child
from .storage import Storage

_EXHAUSTED = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


_MOST_EXACT_SIZES = 256  # more than a net with fixed shapes has
_SMALLEST_ROUNDED = 16 << 10
_MOST_RESERVED = 768 << 20  # of a card, for the display and the driver
_HEADROOM = limits.COMPILER_BYTES + (32 << 20)  # that Tensors leave of a limit on the process
_VARIABLE = "PUZZLELIB_MEMORY_LIMIT"


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} GiB"


def limit_for(device: cl.Device, given: float | None) -> float | None:
    """AMD's drivers refuse nothing on a full card: they move buffers to the host, and all work crawls."""
    if given is not None:
        return given
    if text := os.environ.get(_VARIABLE, "").strip():
        return parse_limit(text)
    # Memory that is the host's anyway is no slower beyond the share that the driver reports.
    if devices.kind_of(device) != "GPU" or devices.is_emulated(device):
        return None
    memory: int = device.global_mem_size
    usable = memory - min(memory // 8, _MOST_RESERVED)
    return usable * 16 // 17 or None  # PyOpenCL rounds each block up by as much as a sixteenth


def chosen_limit(given: float | None) -> int:
    """The user's own, by argument or by variable, or 0."""
    limit = parse_limit(os.environ.get(_VARIABLE, "").strip() or "none") if given is None else given
    return int(limit) if limit and limit < sys.maxsize else 0


def parse_limit(text: str) -> int | None:
    if text.lower() == "none":
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?", text.lower())
    if match is None:
        raise ArgumentError(f"{_VARIABLE} is a size such as 6G or 512M, or 'none', got {text!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) or None


@functools.lru_cache(maxsize=4096)
def _size_class(size: int, largest: int) -> int:
    step = 1 << max(0, size.bit_length() - 2)
    return min(-(-size // step) * step, largest)


class _Unpooled(cl.Buffer):  # type: ignore[misc]
    """Unlike PyOpenCL's own buffers, it takes weak references."""


class Pool:
    """The memory of one Driver. All figures are bytes.

    A block returns to the pool as soon as its last Tensor is dropped, even if queued kernels still use it.
    That is safe because the queue is in order: the block's next user runs after them.
    """

    _error: type[OutOfMemoryError] = OutOfMemoryError  # a seam: puzzlelib.pytorch makes it PyTorch's too

    def __init__(
        self, queue: cl.CommandQueue, lock: AbstractContextManager[Any], limit: float | None, in_svm: bool
    ) -> None:
        self._queue, self._lock = queue, lock  # the Runtime's, which callers of private methods hold
        # An immediate allocator makes exhaustion show here, not in some later launch.
        self._flags = pocl.buffer_flags(queue.device)
        self._allocator = cl_tools.ImmediateAllocator(queue, self._flags)
        self._smallest_watched = 0 if limits.is_memory_limited() else huge_pages.SMALLEST
        self._is_in_svm = in_svm and svm.has_svm(queue.device)
        self._blocks: Any = svm.SvmBlocks(queue) if self._is_in_svm else cl_tools.MemoryPool(self._allocator)
        self._largest = queue.device.max_mem_alloc_size or sys.maxsize
        self._memory: int = queue.device.global_mem_size  # 0 where the driver does not know
        self._mapping_queue = None
        if huge_pages.are_offered(queue.device):
            self._mapping_queue = cl.CommandQueue(queue.context, queue.device)
        self._peak = 0
        self._arena: list[Storage] = []
        self._arena_bytes = self._unpooled_bytes = 0
        self._derived: WeakKeyDictionary[Storage, Any] = WeakKeyDictionary()  # can be computed again
        self._holders: WeakSet[Any] = WeakSet()  # of memory that they can do without
        self._sizes: set[int] = set()
        self.limit = limit
        never_freed_in_child(self)

    @property
    def live(self) -> int:
        """What Tensors occupy now. Where sizes keep changing, they are rounded up by up to a half."""
        return int(self._blocks.active_bytes) + self._unpooled_bytes

    @property
    def held(self) -> int:
        """What the pool keeps beyond that: free blocks, the rounding of sizes, and compiled calls' arena."""
        return int(self._blocks.managed_bytes - self._blocks.active_bytes) + self._arena_bytes

    @property
    def peak(self) -> int:
        """The highest value of `live` since the start or `reset_peak`, with the arena while it is in use."""
        return self._peak

    def reset_peak(self) -> None:
        self._peak = self.live

    def release(self) -> None:
        """Return the free blocks to the device, with compiled calls' arena and folded weights."""
        devices.claim_process()
        with self._lock:
            self._derived.clear()
            for holder in list(self._holders):
                holder.release()
            self._sizes.clear()
            self._release_unused()

    def _release_unused(self) -> None:
        self._arena, self._arena_bytes = [], 0
        self._blocks.free_held()

    def __repr__(self) -> str:
        live, held, peak = map(format_bytes, (self.live, self.held, self.peak))
        return f"Pool(live={live}, held={held}, peak={peak})"

    def _too_large(self, size: int) -> OutOfMemoryError:
        return self._failure(size, f"the device allows {format_bytes(self._largest)} in one buffer")

    def _allocate(self, size: int) -> cl.MemoryObjectHolder:
        if size > self._largest:
            raise self._too_large(size)
        blocks, rounded = self._blocks, size if size < _SMALLEST_ROUNDED else self._class_of(size)
        is_usual = self.limit is None or self._is_far_from_limit(rounded)
        if is_usual and rounded < self._smallest_watched:
            try:
                block = blocks.allocate(rounded)
            except cl.Error:
                pass  # it is tried again below, and explained
            else:
                if (live := blocks.active_bytes + self._unpooled_bytes) > self._peak:
                    self._peak = live
                return block
        block = self._try(rounded)
        if block is None:
            self._make_room()
            block = self._try(size)
        if block is None:
            raise self._failure(size)
        if self._exceeds_limit(0, with_held=True):
            self._release_unused()
        self._peak = max(self._peak, self._blocks.active_bytes + self._unpooled_bytes)
        return block

    def _allocate_many(self, sizes: list[int]) -> list[cl.MemoryObjectHolder]:
        """One by one only where a limit is near, or the device refuses."""
        blocks, rounded = self._blocks, self._classes_of(sizes)
        is_usual = self.limit is None or self._is_far_from_limit(sum(rounded))
        if not (sizes and is_usual and self._smallest_watched and max(sizes) <= self._largest):
            return list(map(self._allocate, sizes))
        managed = blocks.managed_bytes
        try:
            taken = [(blocks.allocate(size), blocks.managed_bytes) for size in rounded]
        except cl.Error:
            taken = []  # the retry comes after this block, whose traceback holds what was taken
        if not taken:
            return list(map(self._allocate, sizes))
        for block, now_managed in taken:
            if now_managed != managed:
                managed = now_managed
                self._fresh(block)
        self._peak = max(self._peak, blocks.active_bytes + self._unpooled_bytes)
        return [block for block, _ in taken]

    def _is_far_from_limit(self, size: int) -> bool:
        """Whether new blocks of that size fit beside all that the pool has, however they are rounded."""
        taken = self._blocks.managed_bytes + self._arena_bytes + self._unpooled_bytes
        return bool(taken + 2 * size <= self.limit)

    def _make_room(self) -> None:
        gc.collect()
        self.release()
        if limits.is_memory_limited():
            self._queue.finish()  # a released block keeps its addresses until its last kernel has run

    def _class_of(self, size: int) -> int:
        """Where sizes keep changing, as with point clouds, blocks of ever new sizes would pile up.

        So after a number of different sizes, all are rounded up to 1 or 1.5 times a power of two.
        """
        if len(self._sizes) < _MOST_EXACT_SIZES:
            self._sizes.add(size)
            if len(self._sizes) == _MOST_EXACT_SIZES:
                self._blocks.free_held()
            return size
        return _size_class(size, self._largest)

    def _classes_of(self, sizes: list[int]) -> list[int]:
        large = [size for size in sizes if size >= _SMALLEST_ROUNDED]
        if len(self._sizes) >= _MOST_EXACT_SIZES:
            classes = map(_size_class, large, itertools.repeat(self._largest))
        elif self._sizes.issuperset(large):
            return sizes
        else:
            classes = map(self._class_of, large)
        class_of = dict(zip(large, classes, strict=True))
        return list(map(class_of.get, sizes, sizes))

    def _borrow_arena(self, sizes: Sequence[int]) -> list[Storage]:
        """Buffers of at least these sizes for one run of a plan. No value outlives it, so plans share."""
        held = [chunk.nbytes for chunk in self._arena]
        if len(sizes) > len(held) or any(map(operator.gt, sizes, held)) or self._exceeds_limit(0, True):
            # Grown, not replaced, or two plans could take turns at it.
            grown = list(map(max, itertools.zip_longest(sizes, held, fillvalue=0)))
            self._release_unused()
            arena = self._try_arena(grown)
            if arena is None:
                self._make_room()
                arena = self._try_arena(sizes)
            if arena is None:
                raise self._failure(sum(sizes))
            self._arena, self._arena_bytes = arena, sum(chunk.nbytes for chunk in arena)
        self._peak = max(self._peak, self.live + sum(sizes))
        return self._arena

    def _try_arena(self, sizes: Sequence[int]) -> list[Storage] | None:
        if self._exceeds_limit(sum(sizes)) or limits.lack_of_headroom(sum(sizes) + _HEADROOM):
            return None
        try:
            return [Storage(self._fresh(self._allocator(size)), size) for size in sizes]
        except cl.Error as error:
            if error.code not in _EXHAUSTED:
                raise
            return None

    def _exceeds_limit(self, more: int, with_held: bool = False) -> bool:
        if self.limit is None:
            return False
        taken = self._blocks.managed_bytes + self._arena_bytes if with_held else self._blocks.active_bytes
        return bool(taken + self._unpooled_bytes + more > self.limit)

    def _try(self, size: int) -> cl.MemoryObjectHolder | None:
        if self._exceeds_limit(size):
            return None
        try:
            if size < self._smallest_watched:
                return self._blocks.allocate(size)
            before, block = self._blocks.managed_bytes, self._blocks.allocate(size)
            if self._blocks.managed_bytes == before:
                return block
            if not limits.lack_of_headroom(_HEADROOM):
                return self._fresh(block)
            del block
            self._blocks.free_held()
            self._queue.finish()
            return None
        except cl.Error as error:
            if error.code == cl.status_code.INVALID_BUFFER_SIZE:
                return self._unpooled(size)  # rounding took it past the largest buffer
            if error.code not in _EXHAUSTED:
                raise
            return None

    def _unpooled(self, size: int) -> cl.Buffer | None:
        try:
            buffer = _Unpooled(self._queue.context, self._flags, size)
            undefined = cl.mem_migration_flags.CONTENT_UNDEFINED
            cl.enqueue_migrate_mem_objects(self._queue, [buffer], undefined)  # as the immediate allocator
        except cl.Error as error:
            if error.code not in _EXHAUSTED:
                raise
            return None
        self._count_unpooled(size)
        finalize(buffer, self._count_unpooled, -size)
        return never_freed_in_child(buffer)

    def _count_unpooled(self, size: int) -> None:
        self._unpooled_bytes += size

    def _fresh(self, buffer: cl.MemoryObjectHolder) -> cl.MemoryObjectHolder:
        if self._mapping_queue and buffer.size >= huge_pages.SMALLEST:
            huge_pages.ask_for(buffer, self._mapping_queue)
        return buffer

    def _failure(self, size: int, reason: str = "the device is full") -> OutOfMemoryError:
        advice = "A smaller batch needs less"
        if size <= self._largest and self._exceeds_limit(size):
            reason = f"the pool's limit is {format_bytes(self.limit or 0)}"
            reason += f" of the device's {format_bytes(self._memory)}" if self._memory else ""
            advice += (
                f". To lift the limit, set {_VARIABLE}=none, or the Driver's memory_limit or pool.limit; "
                "but a full card may then use the host's memory, which is very slow"
            )
        elif cause := limits.lack_of_memory(size * 17 // 16 + _HEADROOM):  # as PyOpenCL may round it
            cause += f", of which {format_bytes(_HEADROOM)} are kept for building programs"
            reason = f"{reason}, and {cause}" if size > self._largest else cause
            advice = "Raise the limit, or take a smaller batch"
        return self._error(
            f"out of device memory: {format_bytes(size)} were asked for with {format_bytes(self.live)} "
            f"in use, and {reason}. {advice}"
        )
