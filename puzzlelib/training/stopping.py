"""Ctrl-C and SIGTERM as requests, which training answers between two updates."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ..opencl.unwinding import ensuring


class Stop:
    """`signal` is the number of the one that has come, or 0."""

    def __init__(self) -> None:
        self.signal = 0

    def _arrive(self, number: int, frame: FrameType | None) -> None:
        if self.signal == number == signal.SIGINT:  # the user does not want to wait
            raise KeyboardInterrupt
        self.signal = number


@contextmanager
def listening(is_wanted: bool) -> Iterator[Stop]:
    stop, before = Stop(), dict[int, Any]()
    with ensuring(lambda: [signal.signal(*each) for each in before.items()]):
        if is_wanted and threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                    before[number] = handler
                    signal.signal(number, stop._arrive)
        yield stop


def leave(number: int, is_alone: bool) -> BaseException:
    """What the signal would have done. Ranks exit, since an exception in one would abort them all."""
    return KeyboardInterrupt() if number == signal.SIGINT and is_alone else SystemExit(128 + number)
