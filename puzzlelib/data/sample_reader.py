"""Reading samples with random numbers of their own, here or in a worker process."""

import multiprocessing
import os
import random
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np


class Reader(NamedTuple):
    dataset: Any
    convert: Callable[[Any], Any] | None

    def read(self, seed: int, rows: Sequence[int]) -> list[Any]:
        samples = []
        with _random_state_kept():
            for row in rows:
                _seed_all(int(np.random.SeedSequence([seed, row]).generate_state(1)[0]))
                try:
                    sample = self.dataset[row]
                    samples.append(self.convert(sample) if self.convert else sample)
                except Exception as error:
                    error.add_note(f"in sample {row} of the {type(self.dataset).__name__}")
                    raise
        return samples


def _torch_generator() -> Any:
    """torchvision's transforms draw from it, and forked workers would all draw the same."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed([seed, 1])  # noqa: NPY002
    if generator := _torch_generator():
        generator.manual_seed(seed)


@contextmanager
def _random_state_kept() -> Iterator[None]:
    generator = _torch_generator()
    states = random.getstate(), np.random.get_state(), generator and generator.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        if generator:
            generator.set_state(states[2])


_in_this_worker: list[Reader] = []


def start_worker(reader: Reader) -> None:
    # Ctrl-C reaches all processes of the terminal, and the parent may need a batch before it can save.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its pool of threads does not survive a fork
    _in_this_worker[:] = [reader]


def read_in_worker(seed: int, rows: Sequence[int]) -> list[Any]:
    return _in_this_worker[0].read(seed, rows)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
