"""The device guard. PyTorch's C++ asks it for its type where an error ends the process, as in destructors.

It looks the method up, runs the handlers of pending signals, and calls the method. That would fail on Ctrl-C,
and while the exception of a hook is on its way. So the look-up takes such an exception aside, signals are
put off until the call, and both are single calls into C, in which no handler runs.
"""

import _thread
import ctypes
import operator
import signal
import threading
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import torch

from .library import hidden_from_dynamo

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]
_fetched = (ctypes.c_void_p * 3)()  # an exception's type, value and traceback
_OFFSETS = range(0, ctypes.sizeof(_fetched), ctypes.sizeof(ctypes.c_void_p))
_due: list[Callable[[], Any]] = []  # at the call. It is empty but between the look-up and the call

taken_errors: list[BaseException] = []  # which the caller of the backward pass raises


class _Taking(dict[bytes, None]):
    """Python runs only if there was an exception."""

    @hidden_from_dynamo
    def __missing__(self, fetched: bytes) -> None:
        parts = [ctypes.c_void_p.from_buffer_copy(fetched, each) for each in _OFFSETS]
        try:
            ctypes.pythonapi.PyErr_Restore(*parts)  # ctypes raises it
        except BaseException as error:
            taken_errors.append(error)


def _in_c(*steps: Callable[[], Any], result: Any) -> Callable[..., Any]:
    rounds = zip(*(map(operator.call, repeat(each)) for each in steps), repeat(result))
    return partial(next, map(operator.itemgetter(-1), rounds))


_answer = _in_c(
    partial(next, map(list, map(map, repeat(operator.call), repeat(_due)))),
    _due.clear,
    result=torch._C._autograd.DeviceType.PrivateUse1,
)
_look_up = _in_c(
    partial(ctypes.pythonapi["PyErr_Fetch"], *(ctypes.byref(_fetched, each) for each in _OFFSETS)),
    partial(next, map(_Taking({bytes(_fetched): None}).__getitem__, map(bytes, repeat(_fetched)))),
    partial(_due.append, int),
    result=_answer,
)


class Guard(torch._C._acc.DeviceGuard):
    type_ = property(_look_up)


class _Shielded:
    def __init__(self, handler: Any) -> None:
        self._handler = handler

    @hidden_from_dynamo
    def __call__(self, number: int, frame: Any) -> None:
        if _due:
            _due.append(partial(_thread.interrupt_main, signal.Signals(number)))
        else:
            self._handler(number, frame)


def shield_from_signals() -> None:
    """To be called now and then, since programs and notebooks set handlers of their own."""
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if callable(handler := signal.getsignal(number)) and not isinstance(handler, _Shielded):
                signal.signal(number, _Shielded(handler))
