"""Reading samples with random numbers of their own."""

import random
import sys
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
                _seed_all(seed, row)
                try:
                    sample = self.dataset[row]
                    samples.append(self.convert(sample) if self.convert else sample)
                except Exception as error:
                    error.add_note(f"in sample {row} of the {type(self.dataset).__name__}")
                    raise
        return samples

    def collated(
        self, collate: Callable[[list[Any]], Any], seed: int, rows: Sequence[int], samples: list[Any]
    ) -> Any:
        with _random_state_kept():
            _seed_all(seed, len(self.dataset), *rows)  # no sample has that index
            return collate(samples)


def _torch_generator() -> Any:
    """torchvision's transforms draw from it, and forked workers would all draw the same."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _seed_all(*words: int) -> None:
    seed = int(np.random.SeedSequence(words).generate_state(1)[0])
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
