"""Cutting data into batches, and bringing them to the device."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..autograd.nested import WithFeatures, map_tensors
from ..errors import ArgumentError, DTypeError
from ..kernels.random import next_stream
from ..modules.arguments import count
from ..opencl import Driver, Tensor, to_device
from ..opencl.dtypes import C_NAMES, FLOAT32, INT64, UINT8, DType


class Arrays:
    """Arrays with the samples along their first axis, alone or in nested tuples, as a Dataset."""

    def __init__(self, arrays: Any) -> None:
        self._lengths: list[int] = []
        self._arrays = self._on_host(arrays)
        if len(set(self._lengths)) != 1:
            raise ArgumentError(f"all arrays must have the same number of samples, got {self._lengths}")

    def _on_host(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._on_host, value))
        if isinstance(value, WithFeatures):
            raise DTypeError("a sparse tensor is one batch: give it to `step`, or let a Dataset return it")
        array = np.asarray(value)
        if array.ndim == 0 or array.dtype.kind not in "fiub":
            raise DTypeError(f"expected an array of numbers with a sample in each row, got {value!r:.80}")
        self._lengths.append(len(array))
        return array

    def __len__(self) -> int:
        return self._lengths[0]

    def __getitem__(self, indices: NDArray[np.intp]) -> Any:
        def take(value: Any) -> Any:
            return tuple(map(take, value)) if isinstance(value, tuple) else value[indices]

        return take(self._arrays)


def as_dataset(data: Any) -> Any:
    if isinstance(data, tuple | list) and len(data) == 2:
        data = Arrays(tuple(data))
    elif isinstance(data, tuple | list | dict | str | np.ndarray | Tensor) or not hasattr(
        data, "__getitem__"
    ):
        raise DTypeError(f"data is an (inputs, targets) pair or a Dataset, got a {type(data).__name__}")
    if len(data) == 0:
        raise ArgumentError("the data has no samples")
    return data


def batch_indices(samples: int, batch_size: int, shuffle: bool = False) -> Iterator[NDArray[np.intp]]:
    """Every sample once. A single one that is left over gets a neighbour, as batch norm needs two."""
    starts = list(range(0, max(samples, 1), count("batch_size", batch_size)))
    if len(starts) > 1 and batch_size > 1 and starts[-1] == samples - 1:
        # It borrows one where it can: a batch larger than the others needs new programs and more memory.
        starts[-1:] = [samples - 2] if batch_size > 2 else []
    order = np.random.default_rng(next_stream()).permutation(samples) if shuffle else np.arange(samples)
    return iter(np.split(order, starts[1:]))


def for_each_batch(
    data: Any,
    batches: Iterator[NDArray[np.intp]],
    placement: tuple[Driver, DType],
    work: Callable[[int, Any, Any], None],
) -> None:
    """Call `work(samples, inputs, targets)`. The inputs of the next batch are uploaded while it computes."""

    def sent(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple(map(sent, x))
        return (
            map_tensors(Tensor.copy, x)
            if isinstance(x, Tensor | WithFeatures)
            else upload(x, *placement, pixels=True)
        )

    ready = None
    for indices in batches:
        x, targets = data[indices]
        with placement[0]._uploading_aside(functools.partial(sent, x)) as inputs:
            if ready:
                work(*ready)
        # A Dataset may fill the same arrays or Tensors for each batch.
        ready = len(indices), inputs, _copied(targets)
    if ready:
        work(*ready)


def _copied(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_copied, value))
    return value.copy() if isinstance(value, Tensor) else copy.deepcopy(value)


def upload(value: Any, driver: Driver, floats: DType = FLOAT32, *, pixels: bool = False) -> Any:
    """A host array as the net wants it: floats in its own type, and with `pixels`, bytes as floats too."""
    if isinstance(value, WithFeatures):
        return value.replace_feature(upload(value.features, driver, floats))
    if isinstance(value, Tensor):
        converted = value.dtype != floats and (value.dtype.kind == "f" or (pixels and value.dtype == UINT8))
        return value.astype(floats) if converted else value
    array = np.asarray(value)
    if array.dtype.kind == "f" or (pixels and array.dtype == UINT8):
        return to_device(array, floats, driver=driver)
    widened = array.dtype.kind in "iu" and array.dtype not in C_NAMES
    return to_device(array, INT64 if widened else None, driver=driver)
