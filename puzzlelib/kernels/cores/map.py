"""The launcher of map.cl, which applies an expression to every element."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...errors import ArgumentError
from ...opencl import DType, Kernel, Number, Target, Tensor, compute_dtype
from ...opencl.runtime import Dynamic
from ...opencl.shapes import Shape, broadcast_shapes
from ...opencl.symbols import greatest, least
from ...opencl.views import Array, View, tensor_of
from ..launch import (
    COALESCED_SLOTS,
    Launch,
    ceil_div,
    groups_to_fill,
    make_kernel,
    pack,
    planned,
    vec_size_for,
)
from ..launch.layouts import (
    Axis,
    Layout,
    arguments_of,
    capacity_for,
    in_place_of_copies,
    is_transposed,
    layout_of,
    merge_axes,
    operand_list,
    split_operands,
    strided_view,
)
from ..launch.primitive import Packed, joined, pack_number, perform
from .expression import Expression, one_call

_CPU_RUN = 256  # vectors of one work-item
_MOST_STEPS = 8  # of a GPU's work-item along a row, or down a column
_FEWEST_FIXED = 3  # vectors that stay in registers down a column. Fewer do not pay for another program
_STRIP_WIDTH = 8  # in tiles: 128 bytes of float32 on a GPU
_ARRAYS = Tensor, View
_READY = Tensor, View, bytes, Dynamic


class Map(NamedTuple):
    """`realv function(realv operand, ..., realv *second_output, ...)` in `file`, run over whole arrays."""

    file: str
    function: str

    def __call__(
        self, operands: Sequence[Array | Number | Packed], *outputs: Array, dtype: DType | None = None
    ) -> None:
        """Compute in `dtype`, by default the first output's. Operands broadcast to the outputs' shape."""
        real = compute_dtype(tensor_of(outputs[0]).dtype if dtype is None else dtype)
        reads = [each if isinstance(each, _READY) else pack_number(each, real) for each in operands]
        _expect_broadcast(outputs[0].shape, *[each.shape for each in reads if isinstance(each, _ARRAYS)])
        expression = one_call(self.file, self.function, len(operands), len(outputs))
        perform(Elementwise(expression, real), in_place_of_copies(reads, outputs), outputs)


class Elementwise(NamedTuple):
    """The Primitive that reads an expression's operands and writes its outputs."""

    expression: Expression
    real: DType

    @property
    def reductions(self) -> int:
        """As for MapReduce."""
        return 0

    def run(self, reads: Sequence[Any], writes: Sequence[Array]) -> None:
        layouts, tensors, numbers = split_operands(reads)
        written = tuple(map(tensor_of, writes))
        launch = _plan(written[0].driver.runtime.target, self, layouts, tuple(map(layout_of, writes)))
        launch(*tensors, *written, joined(numbers, self.real), writes=written)


@planned
def _expect_broadcast(shape: Shape, *inputs: Shape) -> None:
    if broadcast_shapes(shape, *inputs) != shape:
        shapes = " and ".join(map(str, inputs))
        raise ArgumentError(f"cannot broadcast {shapes} to the output's shape {shape}")


@planned
def _plan(
    target: Target, operation: Elementwise, operands: tuple[Layout | None, ...], outputs: tuple[Layout, ...]
) -> Launch:
    (expression, real), shape = operation, outputs[0].shape
    inputs = [layout for layout in operands if layout]
    others = [f"&value{len(inputs) + index}" for index in range(1, len(outputs))]
    arguments = [*arguments_of(operands, "value{}", "NUMBER({})"), *others]

    vec_size, run = vec_size_for(target, real, on_gpu=4), 1 if target.is_gpu else _CPU_RUN
    axes = merge_axes(shape, [layout.strides_in(shape) for layout in (*inputs, *outputs)])
    axes, transposed = _with_columns_second(axes, len(inputs))
    run = ceil_div(run, vec_size) if transposed else run
    fixed = _fixed_along_columns(axes, len(inputs)) if target.is_gpu and not transposed else []
    kernel = make_kernel(
        target,
        (*expression.sources("expression"), "cores/map.cl"),
        "map",
        real,
        vec_size=vec_size,
        label="+".join(expression.functions) or "copy",
        RUN=run,
        TRANSPOSED=sum(1 << index for index in transposed),
        FIXED=sum(1 << index for index in fixed),
        WHOLE_VECTORS=bool(fixed) and axes[0].size % vec_size == 0,
        DENSE_COLUMNS=all(axes[1].strides[index] == 1 for index in transposed),
        READS_AHEAD=not transposed,
        MAX_AXES=capacity_for(axes),
        OPERANDS=len(inputs) + len(outputs),
        NUMBERS=max(1, len(operands) - len(inputs)),
        APPLY=f"value{len(inputs)} = expression({', '.join(arguments)})",
        INPUTS=operand_list(inputs, shape),
        OUTPUTS=operand_list(outputs, shape, len(inputs)),
    )
    if transposed:
        return _in_tiles(kernel, axes, vec_size, run)
    if fixed:
        return _down_columns(target, kernel, axes, vec_size)
    view = strided_view(axes, vec_size, _steps(target, axes, vec_size) if target.is_gpu else 1)
    return Launch(kernel, ceil_div(view.slots, run * kernel.group_size), pack(kernel, "StridedView", view))


def _with_columns_second(axes: list[Axis], inputs: int) -> tuple[list[Axis], list[int]]:
    """The axes, with a transposed input's densest one after the row, and the inputs that prefer it."""
    row, *others = axes
    for index in range(inputs):
        if is_transposed([axis.strides[index] for axis in axes], 0):
            _, place = min(
                (abs(axis.strides[index]), i) for i, axis in enumerate(others) if axis.strides[index]
            )
            column = others.pop(place)
            pairs = zip(row.strides[:inputs], column.strides, strict=False)
            return [row, column, *others], [i for i, pair in enumerate(pairs) if is_transposed(pair, 0)]
    return axes, []


def _in_tiles(kernel: Kernel, axes: list[Axis], vec_size: int, run: int) -> Launch:
    columns, rows = (ceil_div(axis.size, vec_size) for axis in axes[:2])
    width = max(1, min(columns, _STRIP_WIDTH))
    strips = ceil_div(columns, width)
    tiles = width * rows * strips * math.prod(axis.size for axis in axes[2:])
    sizes = {"tiles": tiles, "strip_width": width, "strip_height": rows, "strips": strips}
    tiling = pack(kernel, "Tiling", view=strided_view(axes, vec_size), **sizes)
    return Launch(kernel, ceil_div(tiles, run * kernel.group_size), tiling)


def _fixed_along_columns(axes: list[Axis], inputs: int) -> list[int]:
    """The inputs that are the same in each row, if enough of them vary along it."""
    fixed = [index for index in range(inputs) if len(axes) > 1 and not axes[1].strides[index]]
    return fixed if sum(axes[0].strides[index] != 0 for index in fixed) >= _FEWEST_FIXED else []


def _down_columns(target: Target, kernel: Kernel, axes: list[Axis], vec_size: int) -> Launch:
    row, column, *others = axes
    steps = 2 * greatest(1, least(_MOST_STEPS, _spare_steps(target, axes, vec_size)) // 2)
    view = strided_view([row, column._replace(size=ceil_div(column.size, steps)), *others], vec_size)
    columns = pack(kernel, "Columns", view=view, rows=column.size)
    return Launch(kernel, ceil_div(view.slots, kernel.group_size), columns)


def _spare_steps(target: Target, axes: list[Axis], vec_size: int) -> int:
    """The vectors for each work-item of a full GPU."""
    return math.prod(axis.size for axis in axes) // (vec_size * target.max_group * groups_to_fill(target))


def _steps(target: Target, axes: list[Axis], vec_size: int) -> int:
    """As many as leave the accesses coalesced and the GPU full. One dense row has nothing to save."""
    if len(axes) == 1 and 0 not in axes[0].strides:
        return 1
    spare = _spare_steps(target, axes, vec_size)
    return greatest(1, least(_MOST_STEPS, axes[0].size // (vec_size * COALESCED_SLOTS), spare))
