"""A net's outputs for many samples, computed batch by batch."""

from typing import Any

import numpy as np

from ..autograd.nested import map_tensors, tensors_in
from ..errors import ArgumentError, PuzzleError
from .batches import Arrays, Indices, batches_of
from .stepping import Stepper


def predict(stepper: Stepper, data: Arrays, batch_size: int) -> Any:
    placement, parts = stepper.placement(), []
    batches = batches_of(np.arange(len(data)), batch_size)

    def output_of(indices: Indices) -> Any:
        with stepper.compiling(placement[0], ()):
            return stepper.call_net(data[indices], placement)

    for indices in batches:
        output = output_of(indices)
        parts.append([np.atleast_1d(tensor.get()) for tensor in tensors_in(output)])
        if len(batches) > 1:
            _expect_batch_first(output, len(indices), len(data))

    # Where all batches had one size, an axis may have had that size by chance. Another size settles it.
    size = len(batches[0])
    if len(batches) > 1 and len(batches[-1]) == size and any(size in each.shape[1:] for each in parts[0]):
        other = np.arange(size - 1 if size > 2 else size + 1)
        try:
            trial = output_of(other)
        except PuzzleError:  # a net for this batch size alone
            trial = None
        _expect_batch_first(trial, len(other), len(data))
    joined = (np.concatenate(each) for each in zip(*parts, strict=True))
    return map_tensors(lambda _: next(joined), output)


def _expect_batch_first(output: Any, batch: int, samples: int) -> None:
    for tensor in tensors_in(output):
        if tensor.ndim and len(tensor) != batch:
            raise ArgumentError(
                f"predict joins batches along the first axis, but {batch} samples gave shape {tensor.shape}: "
                f"return the batch first, or pass batch_size={samples}"
            )
