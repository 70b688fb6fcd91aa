"""Keeping a forked child away from its parent's device.

The child inherits the driver's open files and mappings. What it releases through them, the parent loses.
"""

import ctypes
import os
import weakref
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_held: list[list[Any]] = []  # for each fork under way
_has_opened_gpu = False


def never_freed_in_child(owner: T) -> T:
    """Mark what owns OpenCL objects, which PyOpenCL releases when they are dropped."""
    _owners[id(owner)] = owner
    return owner


def note_opened_gpu() -> None:
    """Its driver lives in the kernel too, where a child's teardown reaches the parent. A CPU's does not."""
    global _has_opened_gpu
    _has_opened_gpu = True


def _hold() -> None:
    """Before the fork, because the child drops what other threads hold before any hook of ours runs."""
    _held.append([reference() for reference in _owners.valuerefs()])


def _abandon() -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_held[:]))  # which outlasts even the interpreter's shutdown
    _held.clear()
    if _has_opened_gpu:
        _skip_inherited_exit_handlers()


def _skip_inherited_exit_handlers() -> None:
    """The driver's own would tear it down. Python's, and those that the child adds, still run."""
    with suppress(AttributeError):  # only glibc has on_exit, which passes the status on
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)  # the last one added runs first


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold, after_in_parent=_held.pop, after_in_child=_abandon)
