"""Joining samples into a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError, DTypeError
from ..opencl import Tensor
from ..opencl.dtypes import is_number


def as_arrays(sample: Any, is_whole: bool = True) -> Any:
    """With a new array for each field, since a data set may fill the same one for every sample."""
    if isinstance(sample, tuple) or (is_whole and isinstance(sample, list)):
        return tuple(as_arrays(each, False) for each in sample)
    if isinstance(sample, Mapping):
        return {key: as_arrays(each, False) for key, each in sample.items()}
    if isinstance(sample, str):
        return sample
    if isinstance(sample, Tensor):
        raise DTypeError("a sample is made on the host: return a NumPy array, and not a Tensor")
    array = np.asarray(sample).copy()
    if not is_number(array.dtype):
        raise DTypeError(f"a sample holds arrays, numbers and text, got {sample!r:.80}: pass a collate_fn")
    return array


def stacked(samples: Sequence[Any], rows: Sequence[int], field: str = "") -> Any:
    """Of what `as_arrays` gave for the samples at `rows`."""
    first, form = samples[0], _form(samples[0])
    for row, sample in zip(rows, samples, strict=True):
        if _form(sample) != form:
            raise ArgumentError(
                f"dataset[{rows[0]}]{field} {form}, and dataset[{row}]{field} {_form(sample)}: make them "
                "alike, or pass a collate_fn"
            )

    def column(key: Any) -> Any:
        return stacked([each[key] for each in samples], rows, f"{field}[{key!r}]")

    if isinstance(first, tuple):
        return tuple(map(column, range(len(first))))
    if isinstance(first, dict):
        return {key: column(key) for key in first}
    return list(samples) if isinstance(first, str) else np.stack(samples)


def _form(value: Any) -> str:
    if isinstance(value, tuple):
        return f"has {len(value)} fields"
    if isinstance(value, dict):
        return f"has the keys {sorted(value, key=repr)}"
    return "is text" if isinstance(value, str) else f"has shape {value.shape}"
