"""What a data set is."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..errors import DTypeError, OutOfRangeError

Batch = tuple[NDArray[np.float32], NDArray[np.int64]]
AHEAD = 2  # batches that a Dataset is told of before they are fetched


class Dataset(Protocol):
    """Samples that are fetched a batch at a time.

    The Trainer also calls two methods where a data set has them: `reseed(seed)` before each epoch, so that
    random augmentation repeats after a resume, and `prefetch(indices)` with a batch that it will ask for.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, indices: NDArray[np.integer[Any]], /) -> Batch:
        """The inputs and the labels of the samples at `indices`."""
        ...


def checked_rows(indices: Any, samples: int) -> NDArray[Any]:
    rows = np.asarray(indices)
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise DTypeError(
            "a data set is indexed by a 1-d array of integers, such as np.arange(32); "
            f"got {type(indices).__name__} ({rows.dtype}, shape {rows.shape})"
        )
    outside = rows[(rows < -samples) | (rows >= samples)]
    if outside.size:
        raise OutOfRangeError(f"index {outside[0]} is outside a data set of {samples} samples")
    return rows
