"""Padding the last one to three axes."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from ...errors import ArgumentError, DTypeError
from ...opencl import Target, Tensor
from ...opencl.dtypes import BOOL, C_NAMES, DType, Number, as_dtype, compute_dtype, is_float
from ...opencl.shapes import Shape, ShapeLike, as_integers, as_shape, pad_shape
from ..cores.tasks import cut_rows
from ..launch import (
    Launch,
    expect_floats,
    expect_shape,
    expect_tensor,
    make_kernel,
    one_of,
    pack,
    planned,
    unrecorded,
    vec_size_for,
)
from ..pointwise.elementwise import check_range

MODES = "constant", "reflect", "replicate", "circular"


@unrecorded
def pad(
    x: Tensor,
    padding: Sequence[int],
    mode: str = "constant",
    value: Number = 0,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`x` with borders, as torch.nn.functional.pad makes them. A negative width crops.

    `padding` is (before, after) for the last axis, then for up to two axes before it. `mode` is "constant",
    "reflect" (which does not repeat the edge), "replicate" or "circular". With `dtype`, a float type, the
    result is converted in the same pass.
    """
    expect_tensor("x", x)
    if not isinstance(value, int | float) and not hasattr(value, "dtype"):
        raise DTypeError(f"value must be a number, got {value!r}")
    if value != 0 and mode != "constant":
        raise ArgumentError(f"only the mode 'constant' takes a value, got {value} with {mode!r}")
    if x.dtype.kind in "iu":
        check_range(value, x.dtype)
    result, widths = x.dtype if dtype is None else as_dtype(dtype), as_integers(padding, "padding")
    if result != x.dtype and not is_float(result):
        raise DTypeError(f"pad converts only to a float type, got {result}")
    shape, launch = _plan(x.driver.runtime.target, "pad", (x.dtype, result), x.shape, widths, mode)
    y = x._new(shape, result)
    launch(x, y, compute_dtype(x.dtype).type(bool(value) if x.dtype == BOOL else value), writes=(y,))
    return y


@unrecorded
def pad_backward(
    dy: Tensor, input_shape: ShapeLike, padding: Sequence[int], mode: str = "constant"
) -> Tensor:
    """The gradient of `pad`."""
    expect_floats(dy=dy)
    dx, widths = dy._new(as_shape(input_shape)), as_integers(padding, "padding")
    shape, launch = _plan(dy.driver.runtime.target, "pad_backward", (dy.dtype,) * 2, dx.shape, widths, mode)
    expect_shape("dy", dy, shape)
    launch(dy, dx, writes=(dx,))
    return dx


def _padded_shape(shape: Shape, padding: Shape, mode: str) -> Shape:
    one_of("mode", mode, MODES)
    if len(padding) not in (2, 4, 6)[: len(shape)]:
        raise ArgumentError(
            f"padding has a pair for each of the last 1 to 3 axes, got {padding} for shape {shape}"
        )
    padded = list(shape)
    for axis, pair in enumerate(zip(padding[::2], padding[1::2], strict=True), start=1):
        size = shape[-axis]
        widest = {"reflect": size - 1, "circular": size}.get(
            mode, math.inf if size or mode == "constant" else 0
        )
        if max(pair) > max(widest, 0):
            raise ArgumentError(
                f"{mode} padding of an axis of size {size} is at most {max(widest, 0)} wide, got {pair}"
            )
        if min(pair) < 0 and mode == "circular":
            raise ArgumentError(f"circular padding cannot crop, got {pair}")
        if size + sum(min(width, 0) for width in pair) < 0:
            raise ArgumentError(f"padding {pair} crops more than an axis of size {size} has")
        padded[-axis] += sum(pair)
    return tuple(padded)


@planned
def _plan(
    target: Target, function: str, dtypes: tuple[DType, ...], shape: Shape, padding: Shape, mode: str
) -> tuple[Shape, Launch]:
    dtype, result = dtypes
    padded, vec_size = _padded_shape(shape, padding, mode), vec_size_for(target, dtype, on_gpu=4)
    given, wanted = (pad_shape(each, max(3, len(shape))) for each in (shape, padded))
    written = wanted if function == "pad" else given
    rows = cut_rows(target, math.prod(written[:-1]), written[-1], vec_size)
    definitions: dict[str, Any] = {"MODE": mode.upper(), "RESULT": C_NAMES[result]}
    kernel = make_kernel(target, ("movement/pad.cl",), function, dtype, vec_size=vec_size, **definitions)
    before = *padding[::2], 0, 0
    axes = [{"size": given[~i], "padded": wanted[~i], "before": before[i]} for i in range(3)]
    parameters = pack(kernel, "Padding", axis=axes, height=written[-2], depth=written[-3], rows=rows.packed)
    return padded, Launch(kernel, rows.groups, parameters)
