"""Indices as users give them: any integer Tensor, or a host array. indices.cl checks those on the device."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...errors import ArgumentError, DTypeError, OutOfRangeError
from ...opencl import Driver, Tensor, to_device
from ...opencl.dtypes import INT16, INT32, DType
from ...opencl.host_arrays import uploaded
from ...opencl.shapes import as_integers
from ..pointwise.elementwise import convert

Indices: TypeAlias = Tensor | ArrayLike

EXACT_IN_FLOAT = 1 << 24  # the most places that a kernel can tell apart if it compares them as floats


class IndexRule(NamedTuple):
    """Which indices are valid for an axis."""

    size: int
    wraps: bool = False  # whether a negative index counts from the end
    ignored: int | None = None  # one that names nothing
    distinct: bool = False  # whether it is known that none comes twice

    def fields(self, dtype: DType) -> dict[str, int]:
        """The IndexRule of indices.cl, for `pack`."""
        kind = -dtype.itemsize if dtype.kind == "u" else dtype.itemsize
        ignores, ignored = self.ignored is not None, self.ignored or 0
        return {"type": kind, "size": self.size, "wraps": self.wraps, "ignores": ignores, "ignored": ignored}


def readable(indices: Tensor) -> Tensor:
    """In a type of indices.cl, where a branch for the rare int16 would lengthen every program."""
    return convert(indices, INT32) if indices.dtype == INT16 else indices


def ignoring(size: int, ignore_index: int | None) -> IndexRule:
    if ignore_index is None:
        return IndexRule(size)
    (ignored,) = as_integers([ignore_index], "ignore_index")
    if not -(2**31) <= ignored < 2**31:
        raise ArgumentError(f"ignore_index must fit into int32, got {ignored}")
    return IndexRule(size, ignored=ignored)


def on_device(indices: Indices, rule: IndexRule, driver: Driver) -> Tensor:
    """An integer Tensor. A host array is checked here, and a Tensor by the kernel that reads it."""
    if isinstance(indices, Tensor):
        _expect_integers(indices.dtype)
        return indices
    return uploaded(_checked_on_host, indices, rule, driver)


def _checked_on_host(indices: ArrayLike, rule: IndexRule, driver: Driver) -> Tensor:
    try:
        host = np.asarray(indices)
    except ValueError as error:
        raise ArgumentError(f"the indices are no array: {error}") from None
    if host.size or isinstance(indices, np.ndarray):  # NumPy makes floats of an empty list
        _expect_integers(host.dtype)
    bad = (host < -rule.size * rule.wraps) | (host >= rule.size)
    if rule.ignored is not None:
        bad &= host != rule.ignored
    if bad.any():
        raise OutOfRangeError(f"index {host[bad][0]} is out of range for an axis of size {rule.size}")
    return to_device(host, INT32, driver=driver)


def _expect_integers(dtype: DType) -> None:
    if dtype.kind == "b":
        raise DTypeError("indices must be integers, got a bool mask: use puzzlelib.nonzero")
    if dtype.kind not in "iu":
        raise DTypeError(f"indices must be integers, got {dtype}: use astype(np.int64)")
