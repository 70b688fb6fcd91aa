"""The launcher of sampling.cl: sampling images at the points of a grid, or through an affine map for each."""

import math
from typing import NamedTuple

from ...errors import ArgumentError, DTypeError
from ...opencl import INT32, DType, Shape, Target, Tensor, compute_dtype
from ..cores.map_reduce import add_up
from ..cores.segments import scatter_into_images
from ..launch import (
    Launch,
    ceil_div,
    expect_floats,
    expect_shape,
    make_kernel,
    one_of,
    pack,
    planned,
    vec_size_for,
)
from ..movement.axes import transpose

_CHANNELS = 16  # of one work-item
_TAPS = {"bilinear": 2, "nearest": 1, "bicubic": 4}  # along each axis
_PADDINGS = "zeros", "border", "reflection"


class _Sampler(NamedTuple):
    aligned: bool
    mode: str = "bilinear"
    padding: str = "zeros"
    is_affine: bool = False

    def corners(self, shape: Shape) -> int:
        return math.prod(_TAPS[self.mode] for _ in shape[2:])


def grid_sample(x: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    """As PyTorch's, but the grid has the type that x computes in."""
    expect_floats(input=x)
    how = _checked(x.shape, x.dtype, grid, mode, padding_mode, align_corners)
    return _values(how, x, grid, grid.shape[1:-1])


def grid_sample_backward_grid(
    dy: Tensor, x: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool
) -> Tensor:
    how = _checked(x.shape, x.dtype, grid, mode, padding_mode, align_corners)
    terms = grid._new((ceil_div(x.shape[1], _CHANNELS), grid.size))
    _slopes(how, dy, x, grid, terms)
    if len(terms) == 1:
        return terms._view(grid.shape)
    dgrid = grid._new((grid.size,))
    add_up(terms, (0,), dgrid, grid.dtype)
    return dgrid._view(grid.shape)


def grid_sample_backward_data(
    dy: Tensor, grid: Tensor, x_shape: Shape, mode: str, padding_mode: str, align_corners: bool
) -> Tensor:
    return _scattered(_checked(x_shape, dy.dtype, grid, mode, padding_mode, align_corners), dy, grid, x_shape)


def _checked(shape: Shape, dtype: DType, grid: Tensor, mode: str, padding: str, aligned: bool) -> _Sampler:
    expect_floats(grid=grid)
    rank = len(shape) - 2
    if rank not in (2, 3) or 0 in shape[2:]:
        raise ArgumentError(f"expected (batch, channels) and 2 or 3 axes that are not empty, got {shape}")
    if grid.ndim != len(shape) or (grid.shape[0], grid.shape[-1]) != (shape[0], rank):
        sizes = ", ".join(("depth", "height", "width")[-rank:])
        raise ArgumentError(f"the grid must have shape ({shape[0]}, {sizes}, {rank}), got {grid.shape}")
    if grid.dtype != (real := compute_dtype(dtype)):
        raise DTypeError(f"the input is {dtype} but the grid is {grid.dtype}: use grid.astype(np.{real})")
    if one_of("mode", mode, tuple(_TAPS)) == "bicubic" and rank == 3:
        raise ArgumentError(f"the mode 'bicubic' takes images and no volumes, got shape {shape}")
    return _Sampler(aligned, mode, one_of("padding_mode", padding, _PADDINGS))


def affine_sample(x: Tensor, theta: Tensor, size: Shape, align_corners: bool) -> Tensor:
    """As `grid_sample` of PyTorch's affine_grid, which is never stored: bilinear, with zeros outside."""
    expect_floats(x=x, theta=theta)
    if x.ndim != 4:
        raise ArgumentError(f"expected a (batch, channels, height, width) input, got shape {x.shape}")
    expect_shape("theta", theta, (x.shape[0], 2, 3))
    return _values(_Sampler(align_corners, is_affine=True), x, theta, size)


def affine_backward_theta(dy: Tensor, x: Tensor, theta: Tensor, align_corners: bool) -> Tensor:
    real, terms_each = compute_dtype(x.dtype), ceil_div(x.shape[1], _CHANNELS) * math.prod(dy.shape[2:])
    terms, dtheta = x._new((theta.size, terms_each), real), theta._new()
    _slopes(_Sampler(align_corners, is_affine=True), dy, x, theta, terms)
    add_up(terms, (1,), dtheta, real)
    return dtheta


def affine_backward_data(dy: Tensor, theta: Tensor, shape: Shape, align_corners: bool) -> Tensor:
    return _scattered(_Sampler(align_corners, is_affine=True), dy, theta, shape)


def _values(how: _Sampler, x: Tensor, points: Tensor, size: Shape) -> Tensor:
    y = x._new(x.shape[:2] + size)
    launch, grid = _plan(x.driver.runtime.target, how, "values", x.dtype, x.shape, size)
    launch(x, points, y, grid, writes=(y,))
    return y


def _slopes(how: _Sampler, dy: Tensor, x: Tensor, points: Tensor, terms: Tensor) -> None:
    launch, grid = _plan(x.driver.runtime.target, how, "slopes", x.dtype, x.shape, dy.shape[2:])
    launch(dy, x, points, terms, grid, writes=(terms,))


def _scattered(how: _Sampler, dy: Tensor, points: Tensor, shape: Shape) -> Tensor:
    """Any number of samples may meet in a pixel, so they are sorted by it and summed with channels last."""
    (batch, channels, *image), size, last = shape, dy.shape[2:], len(shape) - 1
    samples = batch * math.prod(size)
    keys = dy._new((how.corners(shape) * samples,), INT32)
    weights = keys._new(dtype=compute_dtype(dy.dtype))
    launch, grid = _plan(dy.driver.runtime.target, how, "corners", dy.dtype, (batch, 1, *image), size)
    launch(points, keys, weights, grid, writes=(keys, weights))
    rows = transpose(dy, (0, *range(2, last + 1), 1))._view((samples, channels))
    return scatter_into_images(rows, keys, weights, shape)


@planned
def _plan(
    target: Target, how: _Sampler, result: str, dtype: DType, shape: Shape, size: Shape
) -> tuple[Launch, bytes]:
    """The launch, and its Grid."""
    (batch, channels), image, pixels = shape[:2], shape[:1:-1], math.prod(size)
    vec_size = vec_size_for(target, dtype, on_gpu=4 if how.corners(shape) <= 4 else 1)  # for its registers
    prefix = "affine" if how.is_affine else "grid"
    kernel = make_kernel(
        target,
        ("spatial/sampling.cl",),
        f"sample_{result}",
        dtype,
        vec_size=vec_size,
        label=f"{prefix}_{'sample' if result == 'values' else result}",
        CHANNELS=_CHANNELS,
        AFFINE=how.is_affine,
        RANK=len(image),
        TAPS=_TAPS[how.mode],
    )
    vectors, blocks = ceil_div(pixels, vec_size), ceil_div(channels, _CHANNELS)
    items = batch * blocks * vectors
    sampling = pack(
        kernel,
        "Sampling",
        items=items,
        images=batch,
        channels=channels,
        padding=_PADDINGS.index(how.padding),
        size=image,
        plane=math.prod(image),
        pixels=pixels,
        vectors=vectors,
        blocks=blocks,
        columns=size[-1],
    )
    steps = [2 / max(count - how.aligned, 1) for count in size[::-1]]
    firsts = [-step * (count - 1) / 2 for step, count in zip(steps, size[::-1], strict=True)]
    centres, radii = ([(count - less) / 2 for count in image] for less in (1, how.aligned))
    frequencies = [1 / (4 * radius) if radius else 0 for radius in radii]
    grid = pack(kernel, "Grid", first=firsts, step=steps, centre=centres, radius=radii, frequency=frequencies)
    return Launch(kernel, ceil_div(items, kernel.group_size), sampling), grid
