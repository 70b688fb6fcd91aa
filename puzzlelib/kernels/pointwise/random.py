"""Counter-based random numbers: a value depends only on the seed, the number of the draw and its place."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple

from ...errors import ArgumentError
from ...opencl import BOOL, INT32, DType, Target, Tensor, compute_dtype
from ...opencl.recording import state
from ...opencl.shapes import as_integers
from ...opencl.unwinding import ensuring
from ..launch import Launch, ceil_div, expect_floats, make_kernel, planned, unrecorded, vec_size_for
from ..launch.primitive import pack_number


class Stream(NamedTuple):
    """Names a sequence of random numbers. The same stream gives the same numbers again."""

    seed: int
    number: int


_CPU_RUN = 64
_next = Stream(secrets.randbits(64), 0)
_lock = threading.RLock()


def manual_seed(seed: int) -> None:
    """Make initial weights, dropout and shuffling repeat from here on. Without it, each run differs."""
    global _next
    (value,) = as_integers([seed], "the seed")
    _next = Stream(value % 2**64, 0)


def next_stream(count: int = 1) -> Stream:
    """The first of the next `count`, which are numbered in a row."""
    global _next
    with _lock:
        stream, _next = _next, Stream(_next.seed, _next.number + count)
    for hook in state.interceptors.draw:
        stream = hook(stream)
    return stream


def upcoming_stream() -> Stream:
    """The whole random state."""
    return _next


def continue_from(stream: Stream) -> None:
    global _next
    _next = stream


@contextmanager
def drawing_from(stream: Stream) -> Iterator[None]:
    """Afterwards, random numbers go on as if the block had drawn none."""
    with ensuring(partial(continue_from, _next)):
        continue_from(stream)
        yield


def keeping_streams() -> AbstractContextManager[None]:
    return drawing_from(_next)


@unrecorded
def fill_uniform(out: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
    """Fill `out` with values that are uniform between `low` and `high`, and return it."""
    expect_floats(out=out)
    if not low <= high:
        raise ArgumentError(f"low={low} is not below high={high}")
    return _draw("fill_uniform", None, out, low, high - low, next_stream())


@unrecorded
def fill_normal(out: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fill `out` with normally distributed values, and return it."""
    expect_floats(out=out)
    if not std >= 0:
        raise ArgumentError(f"std must not be negative, got {std}")
    return _draw("fill_normal", None, out, mean, std, next_stream())


def fill_fractions(out: Tensor, bits: int) -> Tensor:
    """Fill `out` with uniform multiples of 2^−bits that are below 1, and return it."""
    return _draw("fill_fractions", None, out, 2.0**bits, 2.0**-bits, next_stream())


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ArgumentError(f"the dropout probability must be between 0 and 1, got {p}")


@unrecorded
def dropout(x: Tensor, p: float = 0.5) -> tuple[Tensor, Stream]:
    """Zero each element with probability `p` and scale the rest by 1 / (1 − p).

    No mask is stored: `dropout_backward` draws it again from the stream that is returned.
    """
    stream = next_stream()
    return dropout_backward(x, p, stream), stream


@unrecorded
def dropout_backward(dy: Tensor, p: float, stream: Stream) -> Tensor:
    """The gradient of `dropout`."""
    expect_floats(x=dy)
    check_probability(p)
    return _draw("dropout", dy, dy._new(), p, 1 / (1 - p) if p < 1 else 0, stream)


def dropout_with_mask(x: Tensor, p: float) -> tuple[Tensor, Tensor]:
    """What `dropout` gives, and a bool Tensor that says which elements it kept."""
    expect_floats(x=x)
    check_probability(p)
    kept = x._new(dtype=BOOL)
    return _draw("dropout", x, x._new(), p, 1 / (1 - p) if p < 1 else 0, next_stream(), kept), kept


def fill_dropout_factors(out: Tensor, p: float, stream: Stream) -> Tensor:
    """What `dropout` multiplies by, for a kernel that applies it itself."""
    return _draw("dropout", None, out, p, 1 / (1 - p) if p < 1 else 0, stream)


def _draw(
    distribution: str, x: Tensor | None, out: Tensor, a: float, b: float, stream: Stream, *kept: Tensor
) -> Tensor:
    real = compute_dtype(out.dtype)
    seed, number = as_words(stream.seed), as_words(stream.number)
    launch = _plan(out.driver.runtime.target, out.dtype, distribution, out.size, bool(kept))
    launch(x, out, *kept, pack_number(a, real), pack_number(b, real), seed, number, writes=(out, *kept))
    return out


def as_words(number: int) -> bytes:
    """The Words of random.cl."""
    return (number % 2**64).to_bytes(8, "little")


@planned
def _plan(target: Target, dtype: DType, distribution: str, size: int, with_mask: bool) -> Launch:
    vec_size, run = vec_size_for(target, dtype, on_gpu=1), 1 if target.is_gpu else _CPU_RUN
    kernel = make_kernel(
        target,
        ("pointwise/random.cl",),
        "draw",
        dtype,
        vec_size=vec_size,
        label=distribution,
        DISTRIBUTION=distribution,
        DRAW_RUN=run,
        WITH_MASK=with_mask,
    )
    counters = 16 * ceil_div(size, 64)
    return Launch(kernel, ceil_div(counters, vec_size * kernel.group_size * run), pack_number(size, INT32))
