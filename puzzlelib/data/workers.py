"""Processes that read samples.

Each has a pipe of its own, which ends with it. ProcessPoolExecutor shares one, and so waits for ever if a
worker dies in the middle of an answer. Nor can it end a worker that is stuck.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from ..errors import WorkerError
from .sample_reader import Reader


class WorkerEnded(Exception):
    """Unlike an EOFError, it cannot be the data set's own."""


class _Failure(NamedTuple):
    error: Exception | None  # unless it cannot be sent
    traceback: str


class Workers:
    """They end with `close`, with this object, or with the program."""

    def __init__(self, reader: Reader, count: int) -> None:
        self._threads, self._idle = ThreadPoolExecutor(count), SimpleQueue[Any]()
        processes: list[multiprocessing.Process] = []
        self.close = weakref.finalize(self, _end, os.getpid(), processes, self._threads)
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            with theirs:
                process = multiprocessing.Process(target=_serve, args=(reader, theirs), daemon=True)
                process.start()
            processes.append(process)
            self._idle.put(ours)

    def read(self, seed: int, rows: Sequence[int]) -> Future[list[Any]]:
        return self._threads.submit(_ask, self._idle, seed, rows)


def _ask(idle: SimpleQueue[Any], seed: int, rows: Sequence[int]) -> list[Any]:
    pipe = idle.get()
    try:
        pipe.send((seed, rows))
        message = pipe.recv_bytes()
    except (EOFError, OSError):
        raise WorkerEnded from None
    finally:
        idle.put(pipe)
    answer: list[Any] | _Failure = pickle.loads(message)
    if not isinstance(answer, _Failure):
        return answer
    told = WorkerError(f"a worker process failed:\n{answer.traceback}")
    if answer.error is None:
        raise told
    raise answer.error from told


def _end(owner: int, processes: list[multiprocessing.Process], threads: ThreadPoolExecutor) -> None:
    if os.getpid() != owner:  # a fork has collected its copy
        return
    for process in processes:
        process.kill()
    threads.shutdown(wait=False, cancel_futures=True)
    for process in processes:
        process.join()


def _serve(reader: Reader, pipe: Any) -> None:
    # Ctrl-C reaches all processes of the terminal, and the parent may need a batch before it can save.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its pool of threads does not survive a fork
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(_answer(reader, *pipe.recv()))


def _answer(reader: Reader, seed: int, rows: Sequence[int]) -> bytes:
    """Plainly pickled: `send` would leave PyTorch's tensors in memory that only this process hands out."""
    try:
        return pickle.dumps(reader.read(seed, rows))
    except Exception as error:
        text = traceback.format_exc()
        with suppress(Exception):
            pickle.loads(message := pickle.dumps(_Failure(error, text)))
            return message
        return pickle.dumps(_Failure(None, text))
    finally:
        with suppress(Exception):  # what the data set has printed, since a killed process flushes nothing
            sys.stdout.flush()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
