"""Fetching batches and bringing them to the device, while it works on the one before."""

import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd.nested import WithFeatures, map_tensors
from ..data.dataset import AHEAD
from ..opencl import Driver, Tensor, to_device
from ..opencl.dtypes import C_NAMES, FLOAT32, INT16, INT64, UINT8, DType, is_float
from ..opencl.host_arrays import HostArray
from .batches import Indices, Piece, Update


def for_each_update(
    data: Any,
    updates: list[Update],
    placement: tuple[Driver, DType],
    work: Callable[[int, list[Piece]], bool],
) -> None:
    """Call `work(samples, pieces)` until it returns False. The next inputs are uploaded while it computes."""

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
        x, targets = data[indices]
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


def _copied(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_copied, value))
    return (
        map_tensors(Tensor.copy, value) if isinstance(value, Tensor | WithFeatures) else copy.deepcopy(value)
    )


def upload(value: Any, driver: Driver, floats: DType = FLOAT32, *, pixels: bool = False) -> Any:
    """A host array as the net wants it: floats in its own type, and with `pixels`, bytes as floats too."""
    if isinstance(value, WithFeatures):
        return value.replace_feature(upload(value.features, driver, floats))
    if isinstance(value, Tensor):
        converted = value.dtype != floats and (is_float(value.dtype) or (pixels and value.dtype == UINT8))
        return value.astype(floats) if converted else value
    array = value if type(value) is HostArray else np.asarray(value)
    if is_float(array.dtype) or (pixels and array.dtype == UINT8):
        return to_device(array, floats, driver=driver)
    widened = array.dtype.kind in "iu" and (array.dtype not in C_NAMES or array.dtype == INT16)
    return to_device(array, INT64 if widened else None, driver=driver)
