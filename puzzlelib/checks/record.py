"""What a check record holds, and the words in which its cases are written."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..errors import ArgumentError
from ..opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType, compute_dtype
from ..opencl.shapes import Shape

Host: TypeAlias = NDArray[Any]

LARGE, SMALL = 64, 2  # the arguments of Check.scaled
FLOATS = FLOAT32, FLOAT16, FLOAT64, BFLOAT16


@dataclass(frozen=True)
class Array:
    """Stands for a Tensor argument. It has no values until a run needs them."""

    shape: Shape
    make: Callable[[np.random.Generator], ArrayLike]
    dtype: DType | Literal["tested", "compute"] = "tested"

    def dtype_for(self, tested: DType) -> DType:
        if isinstance(self.dtype, str):
            return tested if self.dtype == "tested" else compute_dtype(tested)
        return self.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"[{'×'.join(map(str, self.shape))}]"


def normal(*shape: int, mean: float = 0, std: float = 1) -> Array:
    return Array(shape, lambda random: mean + std * random.standard_normal(shape, np.float32))


def uniform(*shape: int, low: float = 0.5, high: float = 2) -> Array:
    return Array(shape, lambda random: random.uniform(low, high, shape))


def integers(*shape: int, low: int = -5, high: int = 6, dtype: DTypeLike | None = None) -> Array:
    """Whole numbers, with many ties, in the tested dtype unless another is given."""
    return Array(
        shape,
        lambda random: random.integers(low, high, shape),
        "tested" if dtype is None else np.dtype(dtype),
    )


def given(values: Any, dtype: DType | Literal["tested"] = "tested") -> Array:
    return Array(np.shape(values), lambda random: values, dtype)


def wide(array: Array) -> Array:
    """The same in float32 when half is tested, as statistics and optimizer state are."""
    return Array(array.shape, array.make, "compute")


class Case:
    """The arguments of one call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def map(self, function: Callable[[Any], Any], kind: type = Array) -> "Case":
        def each(value: Any) -> Any:
            return function(value) if isinstance(value, kind) else value

        return Case(*map(each, self.args), **{name: each(value) for name, value in self.kwargs.items()})

    def values(self, kind: type = Array) -> list[Any]:
        return [value for value in (*self.args, *self.kwargs.values()) if isinstance(value, kind)]

    def into(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    def __repr__(self) -> str:
        return ", ".join(
            [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.kwargs.items())]
        )


class Bad(NamedTuple):
    """A call that must raise `error`, with `text` in its message."""

    case: Case
    text: str
    error: type[Exception] = ArgumentError


class Reads(Enum):
    """How an algorithm must read its Tensor arguments. With their sizes, that gives the bytes it needs."""

    NEVER = auto()  # they are only written
    IN_PART = auto()  # no more of each than the results hold
    HALF = auto()  # as of a triangle
    ONCE = auto()
    # For a sum that every result depends on, and again to apply it. The tests look for it in the reference.
    LARGEST_TWICE = auto()
    TWICE = auto()


@dataclass(frozen=True)
class Check:
    name: str
    # Both take a Case's arguments, as Tensors and as arrays (float64 for floats), and return the results.
    # A Tensor that the kernel writes in place is a result.
    run: Callable[..., Any]
    reference: Callable[..., Any]
    # Small, with odd sizes that cross the edges of tiles and vectors. Oclgrind runs them too.
    samples: Sequence[Case]
    # A realistic case for LARGE, and the same kind of case, small enough to simulate, for SMALL.
    # None only for a record that merely combines kernels which have their own, or that has no sizes.
    scaled: Callable[[int], Case] | None
    bad: Sequence[Bad] = ()
    dtypes: Sequence[DType] = FLOATS
    # Of a Case's arguments. A kernel without it is bound by memory.
    flops: Callable[..., int] | None = None
    reads: Reads = Reads.ONCE
    # The launches, by label, that the large case cannot spread over a whole GPU, each with the reason.
    narrow: Mapping[str, str] = field(default_factory=dict)
    # Only the GPU schedule has its kernels. On the other, `run` takes those of other records.
    gpu_only: bool = False

    @classmethod
    def of(cls, kernel: Callable[..., Any], *fields: Any, **named: Any) -> "Check":
        """The record that runs `kernel` itself, and has its name."""
        return cls(kernel.__name__, kernel, *fields, **named)

    @classmethod
    def combination(
        cls, name: str, run: Any, reference: Any, samples: Sequence[Case], bad: Sequence[Bad] = ()
    ) -> "Check":
        """The record of what runs on kernels whose own records have the large cases and the other dtypes."""
        return cls(name, run, reference, samples, None, bad, (FLOAT32,))


def per_channel(vector: Any, x: Host) -> Host:
    """A value for each channel, or one for all, shaped to broadcast to `x`."""
    return np.reshape(vector, (-1, *[1] * (x.ndim - 2)))


def pointwise(
    launcher: Callable[..., Any],
    name: str,
    reference: Callable[..., Any],
    *operands: Callable[..., Array] | float,
    dtypes: Sequence[DType] = (FLOAT32,),
) -> Check:
    """The record of a function for map.cl. Broadcasting is the same code for all, and is checked on `add`."""

    def case(*shape: int) -> Case:
        return Case(*(each(*shape) if callable(each) else each for each in operands))

    run = functools.partial(launcher, name)
    return Check(name, run, reference, [case(7, 151), case(3)], lambda n: case(n, n, 56, 56), dtypes=dtypes)
