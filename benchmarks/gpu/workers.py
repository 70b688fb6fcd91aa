"""A process for each library, so that a crash or a hang costs one measurement.

AMD's OpenCL and PyTorch's ROCm each bring their own runtime, and these need not bear one process.
"""

import contextlib
import importlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Failed(Exception):
    """Its text goes into the table."""


class Unavailable(Exception):
    """A failure that leaves its process sound."""


class Worker:
    """Calls the functions of a module. It starts at once, and again after a failure."""

    def __init__(self, module):
        self._module, self._process = module, None
        self._start()

    def ask(self, deadline, function, *arguments):
        if deadline <= time.monotonic():
            raise Failed("no time was left")
        if self._process is None:
            self._start()
        with contextlib.suppress(OSError):  # its end is among the answers
            self._process.stdin.write(pickle.dumps((function, arguments)))
            self._process.stdin.flush()
        try:
            outcome, value = self._answers.get(timeout=max(0, deadline - time.monotonic()))
        except queue.Empty:
            outcome, value = "broken", "it ran out of time"
        if outcome == "broken":  # after an error on a GPU, later calls may fail too
            self.stop()
        if outcome != "done":
            raise Failed(value)
        return value

    def stop(self):
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(OSError):
                process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck in the driver
                process.wait(3)

    def _start(self):
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve({self._module!r})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=ROOT,
            start_new_session=True,  # Ctrl-C is ours to answer
        )
        self._answers = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(self._process, self._answers), daemon=True).start()


def _listen(process, answers):
    with process.stdout, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            answers.put(pickle.load(process.stdout))
    answers.put(("broken", f"its process ended with code {process.wait()}"))


def serve(module):
    """In the worker. The module's `tidy` frees the card for the other side, before each answer."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # for whatever libraries print
    with contextlib.suppress(Exception):  # each call reports it
        importlib.import_module(module)
    while sys.stdin.buffer.peek(1):
        name, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = "done", getattr(importlib.import_module(module), name)(*arguments)
        except Unavailable as error:
            answer = "refused", str(error)
        except Exception as error:
            answer = _described(error)
        if answer[0] != "broken" and module in sys.modules:
            sys.modules[module].tidy()
        channel.write(pickle.dumps(answer))
        channel.flush()


def _described(error):
    if isinstance(error, MemoryError) or "out of memory" in str(error):
        return "refused", "it does not fit in memory"
    if not isinstance(error, ModuleNotFoundError):
        traceback.print_exc()
    return "broken", f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.120}"
