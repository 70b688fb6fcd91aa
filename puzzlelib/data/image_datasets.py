"""Data sets of images: those in memory, and those that are decoded batch by batch."""

import itertools
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .augmentation import random_crop, random_shift
from .dataset import Batch, checked_rows
from .pictures import as_picture, decode, fit
from .preprocessing import Preprocessing

_MOST_PREFETCHED = 4  # batches


def decoding_threads() -> ThreadPoolExecutor:
    """Pillow lets go of the interpreter while it decodes and resizes."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "puzzlelib-decoding")


class _Images:
    def __init__(self, labels: NDArray[Any], preprocessing: Preprocessing, augments: bool) -> None:
        self.labels, self.preprocessing, self.augments = labels, preprocessing, augments
        self._seed: int | None = None
        self._fetches = itertools.count()

    def __len__(self) -> int:
        return len(self.labels)

    def reseed(self, seed: int) -> None:
        """From here on, a sample's augmentation depends on nothing but the seed and its index."""
        self._seed = seed

    def _randoms(self, rows: NDArray[Any]) -> list[np.random.Generator | None]:
        seed = next(self._fetches) if self._seed is None else self._seed
        return [
            np.random.default_rng([seed, row % len(self)]) if self.augments else None for row in rows.tolist()
        ]

    def _batch(self, pixels: Any, rows: NDArray[Any]) -> Batch:
        images = np.asarray(pixels).reshape(len(rows), *self.preprocessing.shape)
        return self.preprocessing._standardize(images), self.labels[rows].astype(np.int64)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} images of shape {self.preprocessing.shape})"


class ImageDataset(_Images):
    """NCHW images that stay uint8, a quarter of their float size, until a batch is asked for."""

    def __init__(
        self,
        images: NDArray[np.uint8],
        labels: NDArray[Any],
        preprocessing: Preprocessing,
        augments: bool = False,
    ) -> None:
        super().__init__(labels, preprocessing, augments)
        self.images = images

    def __getitem__(self, indices: NDArray[np.integer[Any]], /) -> Batch:
        rows, how = checked_rows(indices, len(self)), self.preprocessing
        pixels: Any = self.images[rows]
        if self.augments:
            pixels = list(map(random_shift, pixels, self._randoms(rows)))
        if self.images.shape[1:] != how.shape:
            pixels = [fit(as_picture(each), how.shape, how.crop, how.interpolation) for each in pixels]
        return self._batch(pixels, rows)


class PictureFiles(_Images):
    """Only the files' names are held, and the few batches that threads are decoding ahead."""

    def __init__(
        self, paths: Sequence[str], labels: NDArray[Any], preprocessing: Preprocessing, augments: bool
    ) -> None:
        super().__init__(labels, preprocessing, augments)
        self.paths, self._threads = paths, decoding_threads()
        self._ahead: dict[tuple[int | None, bytes], list[Future[Any]]] = {}

    def prefetch(self, indices: NDArray[np.integer[Any]]) -> None:
        """Start on a batch that will be asked for."""
        rows = checked_rows(indices, len(self))
        self._ahead[self._seed, rows.tobytes()] = self._start(rows)
        if len(self._ahead) > _MOST_PREFETCHED:
            del self._ahead[next(iter(self._ahead))]

    def __getitem__(self, indices: NDArray[np.integer[Any]], /) -> Batch:
        rows = checked_rows(indices, len(self))
        futures = self._ahead.pop((self._seed, rows.tobytes()), None) or self._start(rows)
        return self._batch([future.result() for future in futures], rows)

    def _start(self, rows: NDArray[Any]) -> list[Future[Any]]:
        jobs = zip(rows.tolist(), self._randoms(rows), strict=True)
        return [self._threads.submit(self._read, Path(self.paths[row]), random) for row, random in jobs]

    def _read(self, path: Path, random: np.random.Generator | None) -> NDArray[Any]:
        how = self.preprocessing
        if random is None:
            return fit(decode(path, white=how.white), how.shape, how.crop, how.interpolation)
        picture = decode(path, enough=2 * max(how.shape[1:]), white=how.white)
        picture = random_crop(picture, random, is_square=how.crop is not None)
        return fit(picture, how.shape, None, how.interpolation)
