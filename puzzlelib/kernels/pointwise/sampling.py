"""New Tensors of random numbers, and draws from weights."""

import ml_dtypes
from numpy.typing import DTypeLike

from ...errors import ArgumentError, DTypeError
from ...opencl import FLOAT32, INT64, Driver, DType, Kernel, Target, Tensor, View, compute_dtype, empty
from ...opencl.dtypes import NARROW_FLOATS, as_dtype, is_float
from ...opencl.faults import FAULTS
from ...opencl.shapes import ShapeLike, as_integers, as_shape
from ..cores.cumulative import cumsum
from ..cores.tasks import groups_for
from ..launch import Launch, expect_floats, make_kernel, pack, planned
from ..launch.primitive import pack_number
from ..movement.searching import search_sorted
from ..movement.sorting import first_in_order
from ..reducing.reductions import extreme
from .elementwise import check_range, convert
from .random import as_words, fill_fractions, fill_normal, fill_uniform, next_stream


def rand(shape: ShapeLike, dtype: DTypeLike = FLOAT32, *, driver: Driver | None = None) -> Tensor:
    """A Tensor of uniform random numbers from 0 up to 1, which is left out."""
    out = empty(shape, _float_dtype("rand", dtype), driver=driver)
    if out.dtype in NARROW_FLOATS:  # which would round up to 1
        return fill_fractions(out, ml_dtypes.finfo(out.dtype).nmant + 1)  # type: ignore[no-untyped-call]
    return fill_uniform(out)


def randn(shape: ShapeLike, dtype: DTypeLike = FLOAT32, *, driver: Driver | None = None) -> Tensor:
    """A Tensor of normally distributed numbers, with mean 0 and variance 1."""
    return fill_normal(empty(shape, _float_dtype("randn", dtype), driver=driver))


def randint(
    low: int,
    high: int | None = None,
    shape: ShapeLike = (),
    dtype: DTypeLike = INT64,
    *,
    driver: Driver | None = None,
) -> Tensor:
    """A Tensor of uniform random integers from `low` up to `high`, which is left out.

    One bound alone is `high`, as in `randint(10, shape=(2, 3))`.
    """
    if isinstance(high, tuple | list):
        raise DTypeError(f"high must be an integer, got {high}: write randint(0, high, shape)")
    low, high = as_integers((0, low) if high is None else (low, high), "the bounds of randint")
    if low >= high:
        raise ArgumentError(f"there is no integer from low={low} up to high={high}, which is left out")
    dtype = _integer_dtype("randint", dtype, low, high - 1)
    y = _draw_integers(empty(shape, INT64, driver=driver), low, high - low)
    return y if dtype == INT64 else convert(y, dtype)


def randperm(n: int, dtype: DTypeLike = INT64, *, driver: Driver | None = None) -> Tensor:
    """The integers from 0 to n − 1 in random order."""
    (n,) = as_shape([n])
    dtype = _integer_dtype("randperm", dtype, 0, max(n - 1, 0))
    _, order = first_in_order(_draw_integers(empty(n, INT64, driver=driver), 0, 2**64), 0, n, False)
    return order if dtype == INT64 else convert(order, dtype)


def multinomial(weights: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    expect_floats(weights=weights)
    (count,) = as_integers([num_samples], "num_samples")
    size = weights.shape[-1] if weights.ndim else 0
    if count < 1 or size < (1 if replacement else count):
        how = "" if replacement else " without replacement"
        raise ArgumentError(f"cannot draw {count} samples{how} from weights of shape {weights.shape}")
    rows = weights._view((weights.size // size, size))
    draw = _with_replacement if replacement and count > 1 else _without_replacement
    return draw(rows, count)._view((*weights.shape[:-1], count))


def _with_replacement(weights: Tensor, count: int) -> Tensor:
    (rows, size), rounded = weights.shape, weights._new(dtype=INT64)
    scale = pack_number(2.0 ** (62 - size.bit_length()), FLOAT32)
    launch = _for_each("round_weights", weights, weights.size, size)
    launch(weights, extreme("maximum", weights, 1, False), FAULTS, rounded, scale, writes=(rounded,))
    sums = cumsum(rounded, 1)
    totals = convert(View(sums._view((0,), size - 1 if rows else 0), (rows,), (size,)))
    return search_sorted(sums, _draw_integers(sums._new((rows, count)), 0, 0, totals), True)


def _without_replacement(weights: Tensor, count: int) -> Tensor:
    (rows, size), scores = weights.shape, weights._new(dtype=compute_dtype(weights.dtype))
    launch = _for_each("race_weights", weights, weights.size, size)
    launch(weights, FAULTS, scores, *map(as_words, next_stream()), writes=(scores,))
    best, winners = first_in_order(scores, 1, count, True)
    # The winners count as written, so that the fault reaches whoever reads them.
    _for_each("check_winners", weights, rows, count)(best, FAULTS, winners, writes=(winners,))
    return winners


def _draw_integers(y: Tensor, low: int, span: int, totals: Tensor | None = None) -> Tensor:
    launch = _for_each("draw_integers", y, y.size, 1 if totals is None else y.shape[1])
    launch(totals, FAULTS, y, *map(as_words, (low, span, *next_stream())), writes=(y,))
    return y


def _float_dtype(name: str, dtype: DTypeLike) -> DType:
    if not is_float(dtype := as_dtype(dtype)):
        raise DTypeError(f"{name} makes floats, not {dtype}: use randint")
    return dtype


def _integer_dtype(name: str, dtype: DTypeLike, *values: int) -> DType:
    if (dtype := as_dtype(dtype)).kind not in "iu":
        raise DTypeError(f"{name} makes integers, not {dtype}: convert them with astype")
    for value in values:
        check_range(value, dtype)
    return dtype


def _for_each(function: str, like: Tensor, count: int, per_row: int) -> Launch:
    target = like.driver.runtime.target
    kernel = _kernel(target, function, like.dtype if is_float(like.dtype) else FLOAT32)
    return Launch(kernel, groups_for(target, count), pack(kernel, "Draws", count=count, per_row=per_row))


@planned
def _kernel(target: Target, function: str, dtype: DType) -> Kernel:
    return make_kernel(target, ("pointwise/sampling.cl",), function, dtype, vec_size=1)
