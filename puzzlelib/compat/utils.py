"""The original's Utils, Kernels.Memory, Kernels.Random, Kernels.Templates and Benchmarks."""

import builtins
import functools
import secrets
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import kernels
from ..errors import ArgumentError
from ..kernels.pointwise.random import Stream, drawing_from
from ..opencl import Tensor, default_driver, synchronize
from .arrays import adapter, into


def create_some_context() -> tuple[Any, Any]:
    return default_driver().context, default_driver().queue


def dtypesSupported() -> list[tuple[Any, float]]:
    return [(np.float32, 1e-5)]


def setupDebugAllocator() -> None:
    default_driver().runtime.debug = True


def clearCaches() -> None:
    kernels.clear_constants()
    default_driver().pool.release()


@adapter
def copy(dest: Tensor | None, source: Tensor) -> Tensor:
    return source.copy() if dest is None else into(dest, source)


@adapter
def concatenate(tup: Sequence[Tensor], axis: int, out: Tensor | None = None) -> Tensor:
    return kernels.concatenate(tup, axis, out)


@adapter
def split(ary: Tensor, sections: Sequence[int], axis: int) -> list[Tensor]:
    return kernels.split(ary, sections, axis)


vstack, hstack, dstack = (functools.partial(concatenate, axis=axis) for axis in range(3))
vsplit, hsplit, dsplit = (functools.partial(split, axis=axis) for axis in range(3))


@adapter
def tile(ary: Tensor, repeats: int, axis: int) -> Tensor:
    return kernels.tile(ary, repeats, axis)


@adapter
def transpose(tensor: Tensor, axes: Any = None, out: Tensor | None = None) -> Tensor:
    """Also CLBlas's, whose second argument is `out`."""
    if isinstance(axes, Tensor):
        axes, out = None, axes
    return kernels.transpose(tensor, axes, out)


@adapter
def moveaxis(tensor: Tensor, src: int, dst: int, out: Tensor | None = None) -> Tensor:
    return kernels.moveaxis(tensor, src, dst, out)


@adapter
def swapaxes(tensor: Tensor, axis1: int, axis2: int, out: Tensor | None = None) -> Tensor:
    return kernels.swapaxes(tensor, axis1, axis2, out)


@adapter
def depthConcat(tensors: Sequence[Tensor], out: Tensor | None = None) -> Tensor:
    return kernels.depth_concat(tensors, out)


@adapter
def depthSplit(grad: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    return kernels.depth_split(grad, tensors)


class GPUArrayFills:
    @adapter
    def __call__(self, shape: Any, dtype: Any, constant: Any = 1.0) -> Tensor:
        return kernels.constant(shape, constant, dtype)

    def clear(self) -> None:
        kernels.clear_constants()


class SharedArray:
    def __init__(self, dtype: Any = np.float32) -> None:
        self.dtype = np.dtype(dtype)
        self._shapes: dict[str, Any] = {}

    def register(self, shape: Any, dtype: Any, name: str) -> None:
        if name in self._shapes or dtype != self.dtype:
            raise ArgumentError(f"{name!r} is registered already, or is not {self.dtype}")
        self._shapes[name] = shape

    def build(self) -> None:
        self.ary, self._views = adapter(kernels.shared_array)(self._shapes, self.dtype)

    def __getitem__(self, name: str) -> Tensor:
        return self._views[name]


class PhiloxGenerator:
    """Equal arguments give equal numbers, but not those of the original."""

    def __init__(
        self, context: Any, queue: Any, key: Any = None, counter: Any = None, seed: Any = None
    ) -> None:
        given = key, counter, seed
        self._stream = Stream(
            secrets.randbits(64) if given == (None,) * 3 else zlib.crc32(repr(given).encode()), 0
        )

    def fillUniform(self, ary: Tensor, a: float = 0.0, b: float = 1.0) -> None:
        self._fill(kernels.fill_uniform, ary, a, a + b)

    def fillNormal(self, ary: Tensor, a: float = 0.0, b: float = 1.0) -> None:
        self._fill(kernels.fill_normal, ary, a, b)

    def _fill(self, kernel: Callable[..., Tensor], *arguments: Any) -> None:
        with drawing_from(self._stream):
            kernel(*arguments)
        self._stream = Stream(self._stream.seed, self._stream.number + 1)


def fillUniform(data: Tensor, minval: float = 0.0, maxval: float = 1.0, rng: Any = None) -> None:
    if rng is None:
        kernels.fill_uniform(data, minval, maxval)
    else:
        rng.fillUniform(data, minval, maxval - minval)


def fillNormal(data: Tensor, mean: float = 0.0, sigma: float = 1.0, rng: Any = None) -> None:
    (kernels.fill_normal if rng is None else rng.fillNormal)(data, mean, sigma)


globalFills, globalRng = GPUArrayFills(), PhiloxGenerator(None, None)


class ElementwiseKernel:
    def __init__(
        self,
        arguments: str,
        operation: str,
        name: str,
        context: Any = None,
        queue: Any = None,
        preamble: Any = None,
    ) -> None:
        self._kernel = kernels.ElementwiseKernel(arguments, operation, name, preamble)

    def __call__(self, *args: Any, slice: Any = None) -> None:
        """`slice` is a slice, or (start, step, stop)."""
        is_triple = isinstance(slice, tuple | list)
        self._kernel(*args, slice=builtins.slice(slice[0], slice[2], slice[1]) if is_triple else slice)


def ReductionKernel(
    context: Any,
    queue: Any,
    outtype: Any,
    neutral: str,
    reduce_expr: str,
    map_expr: str,
    arguments: str,
    name: str = "reduce",
) -> Callable[..., Tensor]:
    return adapter(kernels.ReductionKernel(outtype, neutral, reduce_expr, map_expr, arguments, name).__call__)


@adapter
def minimum(context: Any, queue: Any, ary: Tensor) -> Tensor:
    return ary.min()


@adapter
def maximum(context: Any, queue: Any, ary: Tensor) -> Tensor:
    return ary.max()


def timeKernel(
    func: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    looplength: int = 1000,
    log: bool = True,
    logname: str | None = None,
    normalize: bool = False,
    hotpass: bool = True,
) -> tuple[float, float]:
    """The seconds until the device has finished all calls, and until the host has queued them."""
    call = functools.partial(func, *args, **kwargs or {})
    if hotpass:
        call()
    synchronize()
    start, count = time.perf_counter(), looplength if normalize else 1
    for _ in range(looplength):
        call()
    host = (time.perf_counter() - start) / count
    synchronize()
    device = (time.perf_counter() - start) / count
    if log:
        print(f"{logname or getattr(func, '__name__', func)}: device {device:.6g} s, host {host:.6g} s")
    return device, host
