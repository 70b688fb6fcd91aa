"""Embeddings, and bags of them."""

import math
from typing import Any

from ... import kernels
from ...errors import ArgumentError, DTypeError
from ...kernels.cores.segments import scatter_sum
from ...kernels.movement.gather import gather_backward, resolve, take
from ...kernels.movement.indices import IndexRule
from ...kernels.movement.put import count_each, put
from ...kernels.movement.scatter import Destinations
from ...kernels.movement.searching import search_sorted
from ...kernels.pointwise.ranges import arange
from ...opencl import INT32, INT64, Tensor, full, zeros
from ...ops import statistics
from ..arguments import as_dtype, expect_float, expect_integers, wide
from ..formulas import Formula, larger, where
from ..registry import operator

_SUM, _MEAN, _MAX = range(3)
_SHARE = Formula(lambda x, count: x / larger(count, 1))
_WHERE = Formula(lambda condition, a, b: where(condition, a, b))
_BAG_UNLESS_PADDING = Formula(lambda bag, index, padding: where(index == padding, -1, bag))
_RENORMED = Formula(lambda x, norm, most: where(norm > most, x * (most / (norm + 1e-7)), x))


@operator("embedding")
def embedding(weight: Tensor, indices: Tensor, *of_the_gradient: Any) -> Tensor:
    if weight.ndim != 2:
        raise ArgumentError("the weight must be a matrix")
    return take(weight, 0, expect_integers(indices, indices.ndim), IndexRule(weight.shape[0]))


@operator("embedding_dense_backward")
def embedding_backward(dy: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool) -> Tensor:
    sums = kernels.embed_backward(dy, indices, rows, ignore_index=None if padding < 0 else padding)
    return _shared(sums, count_each(indices, IndexRule(rows))) if by_frequency else sums


def _shared(rows: Tensor, counts: Tensor) -> Tensor:
    return _SHARE.on(rows.dtype, rows, counts._view((rows.shape[0], 1)))


@operator("embedding_renorm_", writes=(0,))
def embedding_renorm_(weight: Tensor, indices: Tensor, most: float, p: float) -> None:
    if expect_float(weight).ndim != 2:
        raise ArgumentError("the weight must be a matrix")
    indices, rule = expect_integers(indices.reshape(-1), 1), IndexRule(weight.shape[0], wraps=True)
    rows = take(weight, 0, indices, rule)
    put(weight, 0, indices, rule, _RENORMED.on(rows.dtype, rows, statistics.norm(rows, p, 1, True), most))


def _keys(bag_of: Tensor, indices: Tensor, padding: int) -> Tensor:
    """The bag that each index counts in, or −1."""
    if padding < 0:
        return as_dtype(bag_of, INT32)
    return _BAG_UNLESS_PADDING.launcher(INT64, INT32)(None, bag_of, indices, padding)  # type: ignore[no-any-return]


@operator("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = _SUM,
    is_sparse: bool = False,
    factors: Tensor | None = None,
    has_end: bool = False,
    padding: int = -1,
) -> Any:
    """With the bag of each index, the size of each bag, and the index of each maximum or −1."""
    dtype = INT64 if INT64 in (indices.dtype, offsets.dtype) else INT32
    indices, offsets = (as_dtype(expect_integers(each, 1), dtype) for each in (indices, offsets))
    rows, bags, count = embedding(expect_float(weight), indices), offsets.size - has_end, indices.size
    if factors is not None and (factors.dtype != weight.dtype or factors.shape != (count,) or mode != _SUM):
        raise DTypeError("per_sample_weights do not fit")
    if bags < 0:
        raise ArgumentError("the last offset is missing")
    # An offset beyond the indices, and an index before the first offset, give faults.
    bag_of = search_sorted(resolve(offsets, IndexRule(count + 1)), arange(count, dtype=INT32), True) - 1
    bag_of = resolve(bag_of, IndexRule(offsets.size))
    keys = _keys(bag_of, indices, padding)
    sizes, places = count_each(keys, IndexRule(offsets.size, ignored=-1)), indices._new((0,))
    if mode == _MAX:
        y, places = _largest(rows, indices, keys, sizes, bags)
    elif mode == _MEAN:
        y = as_dtype(_shared(scatter_sum(wide(rows), keys, bags), sizes[:bags]), rows.dtype)
    else:
        y = scatter_sum(rows, keys, bags, wide(factors))
    return y, as_dtype(bag_of, dtype), as_dtype(sizes, dtype), as_dtype(places, dtype)


def _largest(rows: Tensor, indices: Tensor, keys: Tensor, sizes: Tensor, bags: int) -> tuple[Tensor, Tensor]:
    count, shape, to = indices.size, (sizes.size, rows.shape[1]), Destinations.of(keys, sizes.size)
    y = to.reduce("max", rows, full(shape, -math.inf, rows.dtype))
    is_largest = (rows == to.look_up(y)) | (rows != rows)
    places = _WHERE.on(INT32, is_largest, arange(count, dtype=INT32)._view((count, 1)), count)
    first = to.reduce("min", places, full(shape, count, INT32))[:bags]
    choices = kernels.concatenate([indices, full((1,), -1, indices.dtype)], 0)
    return _WHERE.on(y.dtype, first < count, y[:bags], 0), take(choices, 0, first, IndexRule(count + 1))


def _of_each_index(dy: Tensor, keys: Tensor) -> Tensor:
    """An index after the last offset is in a bag that has no row."""
    return take(dy, 0, _WHERE.on(INT32, keys < dy.shape[0], keys, -1), IndexRule(dy.shape[0], ignored=-1))


@operator("_embedding_bag_backward")
def embedding_bag_backward(
    dy: Tensor, indices: Tensor, offsets: Tensor, bag_of: Tensor, sizes: Tensor, places: Tensor, *rest: Any
) -> Tensor:
    rows, by_frequency, mode, is_sparse, factors, padding = (*rest, -1)[:6]
    if is_sparse:
        raise NotImplementedError("opencl has no sparse tensors: give the EmbeddingBag sparse=False")
    if mode == _MAX:  # an empty bag's gradient goes to a row before the first
        return (
            gather_backward(dy, 0, places + 1, rows + 1)[1:]
            if dy.size
            else zeros((rows, dy.shape[1]), dy.dtype)
        )
    shares = _shared(wide(dy), sizes[: dy.shape[0]]) if mode == _MEAN else dy
    terms = _of_each_index(shares, _keys(bag_of, indices, padding))
    sums = scatter_sum(terms, resolve(indices, IndexRule(rows)), rows, wide(factors))
    return as_dtype(_shared(sums, count_each(indices, IndexRule(rows))) if by_frequency else sums, dy.dtype)


@operator("_embedding_bag_per_sample_weights_backward")
def factors_backward(
    dy: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, bag_of: Tensor, mode: int, padding: int = -1
) -> Tensor:
    terms = wide(_of_each_index(dy, _keys(bag_of, indices, padding))) * embedding(weight, indices)
    return as_dtype(terms.sum(1), dy.dtype)
