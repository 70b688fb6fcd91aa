"""What the Runtime knows of a Tensor: its buffer, and its place in it."""

from __future__ import annotations

import itertools
import weakref
from typing import TYPE_CHECKING, Any, Protocol

import pyopencl as cl

from .dtypes import DType
from .shapes import Shape

storage_serials = itertools.count()


class Producer(Protocol):
    def settle(self, storage: Storage) -> None:
        """Give `storage` memory, and queue the work that fills it."""


class Storage:
    """A buffer, shared by a Tensor and its views."""

    __slots__ = (
        "__weakref__", "copies", "is_module_state", "last_with_gradient", "lazy_copy", "memory", "nbytes",
        "pending_checks", "recorded_writes", "serial", "shared", "trace", "version",
    )  # fmt: skip

    def __init__(self, memory: cl.MemoryObjectHolder | None, nbytes: int, trace: Any = None) -> None:
        self.memory, self.nbytes = memory, nbytes
        self.trace: Producer | None = trace  # the Trace that still owes it memory or content
        self.lazy_copy: Any = None  # the copy that it is, until that is made: see lazy_copies.py
        self.copies: list[weakref.ref[Storage]] | None = None  # the lazy copies of it
        self.shared = False  # with PyOpenCL, whose reads and writes we do not see
        self.serial = next(storage_serials)  # tells what was allocated after a given moment
        self.pending_checks: tuple[Any, ...] = ()  # of the launches that it comes from: see faults.py
        self.is_module_state = False  # which all threads use, so it passes no thread's faults on
        self.version = 0  # counts writes, so that backward notices an overwritten Tensor
        # The assignments that were recorded, and the number of the latest whose value was: see `_is_stale`.
        self.recorded_writes = self.last_with_gradient = 0

    @property
    def buffer(self) -> cl.MemoryObjectHolder:
        """Its memory, with all the work that writes it in the queue."""
        if (lazy_copy := self.lazy_copy) is not None:
            lazy_copy.settle(self)
        if (trace := self.trace) is not None:
            trace.settle(self)
        assert self.memory is not None
        return self.memory

    def make_copies(self) -> None:
        """Before it is overwritten."""
        for reference in self.copies or ():
            if (copy := reference()) is not None and (lazy_copy := copy.lazy_copy) is not None:
                lazy_copy.settle(copy)
        self.copies = None


class TensorBase:
    __slots__ = ("_offset", "_storage", "driver", "dtype", "shape", "size")

    if TYPE_CHECKING:  # at run time, annotations would put these names into the API reference
        driver: Any
        shape: Shape
        size: int
        dtype: DType
        _storage: Storage
        _offset: int

    @property
    def _byte_offset(self) -> int:
        return self._offset * self.dtype.itemsize
