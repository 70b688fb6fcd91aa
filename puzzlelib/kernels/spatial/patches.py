"""im2col and its transpose: the windows of images as the columns of matrices."""

from ...errors import ArgumentError
from ...opencl import DType, Shape, Target, Tensor, View
from ...opencl.watchdog import work_of
from ..launch import Launch, ceil_div, expect_floats, expect_tensor, make_kernel, pack, planned, vec_size_for
from ..pointwise.elementwise import assign, convert
from .windows import Axis, slide


def unfold(x: Tensor, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Tensor:
    """(batch, channels, height, width) → (batch, channels · taps, windows): a strided copy."""
    expect_tensor("the input", x)
    batch, channels, height, width = x.shape
    rows, columns = slide((height, width), kernel_size, stride, padding, dilation)
    if any(padding):
        inner, height, width = x, height + 2 * rows.before, width + 2 * columns.before
        x = inner._new((batch, channels, height, width))
        assign(x, 0)
        corner = x._view((0,), rows.before * width + columns.before)
        assign(View(corner, inner.shape, (channels * height * width, height * width, width, 1)), inner)
    shape = batch * channels, rows.taps, columns.taps, rows.outputs, columns.outputs
    strides = height * width, rows.dilation * width, columns.dilation, rows.stride * width, columns.stride
    patches = convert(View(x, shape, strides))
    return patches._view((batch, channels * rows.taps * columns.taps, rows.outputs * columns.outputs))


def fold(
    x: Tensor, output_size: Shape, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Tensor:
    """(batch, channels · taps, windows) → (batch, channels, *output_size), with overlaps summed."""
    expect_floats(input=x)
    rows, columns = slide(output_size, kernel_size, stride, padding, dilation)
    taps, windows = rows.taps * columns.taps, rows.outputs * columns.outputs
    if x.ndim != 3 or x.shape[1] % taps or x.shape[2] != windows:
        raise ArgumentError(
            f"expected (batch, channels · {taps}, {windows}) for {rows.outputs}×{columns.outputs} windows of "
            f"size {kernel_size}, got shape {x.shape}"
        )
    y = x._new((x.shape[0], x.shape[1] // taps, *output_size))
    _plan(x.driver.runtime.target, x.dtype, y.shape[0] * y.shape[1], rows, columns)(x, y, writes=(y,))
    return y


@planned
def _plan(target: Target, dtype: DType, planes: int, rows: Axis, columns: Axis) -> Launch:
    vec_size = vec_size_for(target, dtype, on_gpu=1)
    kernel = make_kernel(target, ("spatial/patches.cl",), "fold_patches", dtype, vec_size=vec_size)
    vectors = ceil_div(columns.size, vec_size)
    items, pixels = planes * rows.size * vectors, kernel.group_size * vec_size
    folding = pack(kernel, "Folding", items=items, vectors=vectors, height=rows.size, y=rows, x=columns)
    taps = rows.taps * columns.taps
    work = work_of(pixels * taps, pixels * (1 + ceil_div(taps, rows.stride * columns.stride)), dtype)
    return Launch(kernel, ceil_div(items, kernel.group_size), folding, work)
