"""Fetching batches and bringing them to the device, while it works on the one before."""

import copy
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from typing import Any

from ..autograd.nested import WithFeatures, map_tensors
from ..data.dataset import AHEAD
from ..data.per_sample import PerSample
from ..errors import DTypeError
from ..modules.inputs import upload
from ..opencl import Driver, Tensor
from ..opencl.dtypes import DType
from .batches import Indices, Piece, Update


def for_each_update(
    data: Any,
    updates: list[Update],
    placement: tuple[Driver, DType],
    work: Callable[[int, list[Piece]], bool],
) -> None:
    """Call `work(samples, pieces)` until it returns False. The next inputs are uploaded while it computes."""
    if isinstance(data, PerSample):
        data.close()  # a worker has the data set as it was when it started
    with closing(data) if isinstance(data, PerSample) else nullcontext():
        _feed(data, updates, placement, work)


def _feed(
    data: Any,
    updates: list[Update],
    placement: tuple[Driver, DType],
    work: Callable[[int, list[Piece]], bool],
) -> None:
    def sent(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple(map(sent, x))
        if isinstance(x, Tensor | WithFeatures):
            return map_tensors(Tensor.copy, x)
        return upload(x, *placement, pixels=True)

    announced = (indices for update in updates for indices in update.pieces)
    counts = itertools.chain([1 + AHEAD], itertools.repeat(1))

    def fetched(indices: Indices, is_alone: bool) -> Piece:
        if hasattr(data, "prefetch"):
            for ahead in itertools.islice(announced, next(counts)):
                data.prefetch(ahead)
        x, targets = _checked(data[indices])
        # A Dataset may fill the same arrays or Tensors for each batch. Further pieces wait on the host.
        return Piece(len(indices), x if is_alone else _copied(x), _copied(targets))

    ready = None
    for samples, own in updates:
        pieces = [fetched(indices, len(own) == 1) for indices in own]
        with placement[0].runtime.stream.uploading_aside(
            functools.partial(sent, pieces[0].inputs if pieces else ())
        ) as inputs:
            if ready and not work(*ready):
                return
        ready = samples, [piece._replace(inputs=inputs) for piece in pieces[:1]] + pieces[1:]
    if ready:
        work(*ready)


def _checked(batch: Any) -> Any:
    if isinstance(batch, Mapping) or (isinstance(batch, Sequence) and len(batch) != 2):
        got = type(batch).__name__ + f" of {len(batch)}" * isinstance(batch, Sequence)
        raise DTypeError(f"a data set must give (inputs, targets), got a {got}. Either may be a tuple")
    return batch


def _copied(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_copied, value))
    return (
        map_tensors(Tensor.copy, value) if isinstance(value, Tensor | WithFeatures) else copy.deepcopy(value)
    )
