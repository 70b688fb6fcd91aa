"""PerSample: a data set that gives one sample at a time, as one that gives batches."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from typing import Any, TypeAlias

import numpy as np

from ..errors import ArgumentError, DTypeError, WorkerError
from ..kernels.pointwise.random import next_stream
from ..modules.arguments import count
from .collation import as_arrays, stacked
from .dataset import AHEAD, checked_rows
from .sample_reader import Reader
from .workers import WorkerEnded, Workers

Rows: TypeAlias = tuple[int, ...]


class PerSample:
    """A Dataset for the Trainer, from one whose `dataset[i]` is one sample, as in PyTorch.

    `num_workers` processes share the reading of each batch, ahead of its use. Each field of the samples is
    stacked, unless `collate_fn` makes the batch from their list. Python's, NumPy's and PyTorch's global
    random generators are seeded for each sample, batch and epoch, so the number of workers changes no result.
    """

    def __init__(
        self, dataset: Any, *, num_workers: int = 0, collate_fn: Callable[[list[Any]], Any] | None = None
    ) -> None:
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise DTypeError(f"a data set needs __len__ and __getitem__, got a {type(dataset).__name__}")
        if not (collate_fn is None or callable(collate_fn)):
            raise DTypeError(f"collate_fn must be a function of a list of samples, got {collate_fn!r}")
        self._reader, self._collate = Reader(dataset, None if collate_fn else as_arrays), collate_fn
        self._workers, self._seed = count("num_workers", num_workers, least=0), 0
        self._pool: Workers | None = None
        self._begun: dict[Rows, list[Future[list[Any]]]] = {}  # in the order of their use

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None, "_begun": {}}

    def __len__(self) -> int:
        return len(self._reader.dataset)

    def __getitem__(self, indices: Any) -> Any:
        rows = self._rows(indices)
        samples = self._from_workers(rows) if self._workers else self._reader.read(self._seed, rows)
        if self._collate:
            return self._reader.collated(self._collate, self._seed, rows, samples)
        return stacked(samples, rows)

    def batches(self, batch_size: int, *, shuffle: bool = False, drop_last: bool = False) -> Iterator[Any]:
        """One epoch, for a loop of your own. Its order and augmentation follow `puzzlelib.manual_seed`."""
        size = count("batch_size", batch_size)
        random = np.random.default_rng(next_stream())
        order = random.permutation(len(self)) if shuffle else np.arange(len(self))
        end = len(order) - size + 1 if drop_last else len(order)
        epoch = copy.copy(self)  # with its own seed and workers, since several may run side by side
        epoch.reseed(int(random.integers(2**63)))
        return epoch._fetched([order[start : start + size] for start in range(0, end, size)])

    def reseed(self, seed: int) -> None:
        """Begin an epoch. New workers start, which see what has changed in the data set."""
        self.close()
        self._seed = count("seed", seed, least=0)

    def prefetch(self, indices: Any) -> None:
        """Let the workers begin a batch."""
        if self._workers:
            self._begin(self._rows(indices))

    def close(self) -> None:
        """End the workers now. They also end with this object, or with the program."""
        pool, self._pool, self._begun = self._pool, None, {}
        if pool:
            pool.close()

    def _fetched(self, batches: list[Any]) -> Iterator[Any]:
        with closing(self):
            for number, indices in enumerate(batches):
                for ahead in batches[number : number + 1 + AHEAD]:
                    self.prefetch(ahead)
                yield self[indices]

    def _rows(self, indices: Any) -> Rows:
        rows = checked_rows(indices, len(self)).tolist()
        if not rows:
            raise ArgumentError("a batch needs at least one sample")
        return tuple(row % len(self) for row in rows)

    def _begin(self, rows: Rows) -> None:
        if rows not in self._begun:
            self._pool = self._pool or Workers(self._reader, self._workers)
            shares = np.array_split(rows, min(self._workers, len(rows)))
            self._begun[rows] = [self._pool.read(self._seed, x.tolist()) for x in shares]

    def _from_workers(self, rows: Rows) -> list[Any]:
        # A cluster sends SIGTERM to every process, and the Trainer needs this batch before it can save.
        for _ in range(2):
            try:
                self._begin(rows)
                while (oldest := next(iter(self._begun))) != rows:  # announced, and never fetched
                    del self._begun[oldest]
                return [sample for share in self._begun.pop(rows) for sample in share.result()]
            except WorkerEnded:
                self.close()
            except BaseException:  # after Ctrl-C, the program would wait for a worker that is stuck
                self.close()
                raise
        raise WorkerError(
            f"a worker process ended twice while it read the samples {list(rows)!s:.80}. The memory may "
            'have run out, or the script may need `if __name__ == "__main__":`. Try num_workers=0'
        )
