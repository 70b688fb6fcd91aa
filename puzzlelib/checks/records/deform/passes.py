"""Deformable convolution. The reference goes tap by tap and corner by corner."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .... import kernels
from ....kernels.conv.problem import problem_of
from ....kernels.deform.passes import backward_pass, deformation_of, forward_pass
from ....kernels.spatial.windows import hashable, slide
from ....opencl import FLOAT16, FLOAT32, Tensor
from ....opencl.shapes import Shape
from ...record import Array, Bad, Case, Check, Host, normal, uniform
from ..cores.primitives import UPPER_CHUNKS


class _Corner(NamedTuple):
    """Of one tap's points. Each array is (images, offset groups, 1, positions)."""

    pixel: Host
    weight: Host
    slopes: tuple[Host, Host]  # of the weight, down and right


def _corners(x: Host, offset: Host, kernel: Shape, geometry: Any) -> Iterator[tuple[Any, list[_Corner]]]:
    axes = slide(x.shape[2:], kernel, *geometry)
    grid = np.indices(offset.shape[2:]).reshape(2, -1)
    moves = offset.reshape(len(x), offset.shape[1] // (2 * math.prod(kernel)), *kernel, 2, 1, grid.shape[1])
    for tap in np.ndindex(kernel):
        points = [
            grid[i] * a.stride - a.before + tap[i] * a.dilation + moves[:, :, *tap, i]
            for i, a in enumerate(axes)
        ]
        inside = (points[0] > -1) & (points[0] < axes[0].size) & (points[1] > -1) & (points[1] < axes[1].size)
        (top, down), (left, right) = (np.divmod(np.where(inside, each, 0), 1) for each in points)
        corners = []
        for below, beside in np.ndindex(2, 2):
            row, column = top + below, left + beside
            exists = inside & (row >= 0) & (row < axes[0].size) & (column >= 0) & (column < axes[1].size)
            along_y, along_x = (
                exists * (down if below else 1 - down),
                exists * (right if beside else 1 - right),
            )
            pixel = (exists * (row * axes[1].size + column)).astype(int)
            corners.append(
                _Corner(pixel, along_y * along_x, ((2 * below - 1) * along_x, (2 * beside - 1) * along_y))
            )
        yield tap, corners


def _split(x: Host, parts: int) -> Any:
    """(images, parts, channels, pixels), from any cut of the channels."""
    pixels = x.shape[-1] * (x.shape[-2] if x.ndim == 4 else 1)
    return x.reshape(len(x), parts, x.shape[1] // parts, pixels)


def _passes(dy: Any, x: Host, offset: Host, mask: Any, weight: Host, *geometry: Any) -> Any:
    """The output without a bias if `dy` is None, else the gradients."""
    kernel, (stride, padding, dilation, groups) = weight.shape[2:], geometry + (1, 0, 1, 1)[len(geometry) :]
    images, sets, positions = len(x), offset.shape[1] // (2 * math.prod(kernel)), math.prod(offset.shape[2:])
    planes, flat = _split(x, sets), (images, x.shape[1], positions)
    masks = (np.ones(offset[:, ::2].shape) if mask is None else mask).reshape(
        images, sets, *kernel, 1, positions
    )
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    y, dx, dfilters = (
        np.zeros((images, *filters.shape[:2], positions)),
        np.zeros(x.size),
        np.zeros_like(filters),
    )
    dmoves, dmasks = np.zeros((images, sets, *kernel, 2, positions)), np.zeros(masks.shape)
    first_pixels = np.arange(0, x.size, planes.shape[3]).reshape(*planes.shape[:3], 1)
    for tap, corners in _corners(x, offset, kernel, (stride, padding, dilation)):
        values = [np.take_along_axis(planes, corner.pixel, 3) for corner in corners]
        blend: Any = sum(value * corner.weight for value, corner in zip(values, corners, strict=True))
        samples = _split((blend * masks[:, :, *tap]).reshape(flat), groups)
        if dy is None:
            y += filters[..., *tap] @ samples
            continue
        dfilters[..., *tap] = (_split(dy, groups) @ samples.mT).sum(0)
        dsamples = _split((filters[..., *tap].mT @ _split(dy, groups)).reshape(flat), sets)
        dmasks[:, :, *tap, 0] = (dsamples * blend).sum(2)
        dblend = dsamples * masks[:, :, *tap]
        for value, corner in zip(values, corners, strict=True):
            dx += np.bincount((first_pixels + corner.pixel).ravel(), (dblend * corner.weight).ravel(), x.size)
            dmoves[:, :, *tap] += np.concatenate(corner.slopes, 2) * (dblend * value).sum(2, keepdims=True)
    if dy is None:
        return y.reshape(images, len(weight), *offset.shape[2:])
    of_mask = () if mask is None else (dmasks.reshape(mask.shape),)
    return (
        dx.reshape(x.shape),
        dmoves.reshape(offset.shape),
        *of_mask,
        dfilters.reshape(weight.shape),
        dy.sum((0, 2, 3)),
    )


def forward(x: Host, offset: Host, mask: Any, weight: Host, bias: Any = None, *geometry: Any) -> Any:
    return _passes(None, x, offset, mask, weight, *geometry) + (0 if bias is None else bias[:, None, None])


backward = _passes


def _wild(*shape: int) -> Array:
    """Some points are integers, on the border, huge, infinite or NaN."""

    def make(random: np.random.Generator) -> Any:
        special = random.choice([0, -1, 1, -2, 6e4, -6e4, np.inf, -np.inf, np.nan], shape)
        return np.where(random.random(shape) < 0.3, special, random.uniform(-3, 3, shape))

    return Array(shape, make)


class Layer(NamedTuple):
    x: Shape
    weight: Shape
    offset_groups: int = 1
    geometry: tuple[Any, ...] = (1, 1, 1, 1)
    has_mask: bool = True
    offsets: Any = _wild

    def operands(self) -> tuple[Any, ...]:
        output = problem_of(self.x, self.weight, self.geometry[:3], self.geometry[3]).output_shape
        points = self.offset_groups * math.prod(self.weight[2:])
        offset, mask = (
            self.offsets(output[0], 2 * points, *output[2:]),
            normal(output[0], points, *output[2:]),
        )
        return normal(*output), normal(*self.x), offset, mask if self.has_mask else None, normal(*self.weight)

    def forward(self) -> Case:
        return Case(*self.operands()[1:], normal(self.weight[0]) if self.has_mask else None, *self.geometry)

    def backward(self) -> Case:
        return Case(*self.operands(), *self.geometry)


_LAYERS = [
    Layer((2, 19, 4, 5), (7, 19, 3, 3)),
    Layer((3, 6, 7, 6), (4, 3, 2, 3), 3, ((2, 1), (0, 2), (1, 2), 2), has_mask=False),
    Layer((0, 19, 4, 5), (7, 19, 3, 3)),
    Layer((2, 19, 4, 5), (1, 19, 3, 3)),
    Layer((2, 19, 1, 3), (7, 19, 5, 5), geometry=(1, 2, 1, 1)),  # split-K, even on one compute unit
]


def _large(n: int) -> Layer:
    return Layer(
        (2, 4 * n, n, n), (4 * n, 4 * n, 3, 3), offsets=lambda *shape: uniform(*shape, low=-2, high=2)
    )


def _flops(x: Any, weight: Any, geometry: tuple[Any, ...]) -> int:
    stride, padding, dilation, groups = geometry + (1, 0, 1, 1)[len(geometry) :]
    return problem_of(x.shape, weight.shape, hashable((stride, padding, dilation)), groups).flops


def _in_place(dy: Tensor, x: Tensor, offset: Tensor, mask: Any, weight: Tensor, *geometry: Any) -> Any:
    """Both passes as for an image that is too large to copy, of which a slice holds two thirds."""
    operands = x, offset, mask, weight
    how = deformation_of(*operands, geometry[:3], geometry[3])
    how = how._replace(slice_bytes=4 * math.prod(x.shape[1:]) * 2 // 3)
    return forward_pass(how, *operands, None), *backward_pass(how, dy, *operands, (True,) * 5)


def _both_passes(dy: Host, *operands: Any) -> Any:
    return _passes(None, *operands), *_passes(dy, *operands)


def _bad(offset: Shape, mask: Shape, text: str) -> Bad:
    return Bad(Case(normal(1, 3, 5, 6), normal(*offset), normal(*mask), normal(2, 3, 3, 3)), text)


CHECKS = [
    Check.of(
        kernels.modulated_deform_conv2d,
        forward,
        [layer.forward() for layer in _LAYERS],
        lambda n: _large(n).forward(),
        [
            _bad((1, 18, 5, 6), (1, 9, 3, 4), "offset must have shape (1, 18, 3, 4)"),
            _bad((1, 9, 3, 4), (1, 9, 3, 4), "18 channels for each offset group"),
            _bad((1, 36, 3, 4), (1, 18, 3, 4), "do not divide the 3 input channels"),
            _bad((1, 18, 3, 4), (1, 18, 3, 4), "mask must have shape (1, 9, 3, 4)"),
        ],
        flops=lambda x, offset, mask, weight, bias=None, *geometry: _flops(x, weight, geometry),
    ),
    Check.of(
        kernels.modulated_deform_conv2d_backward,
        backward,
        [layer.backward() for layer in _LAYERS],
        lambda n: _large(n).backward(),
        flops=lambda dy, x, offset, mask, weight, *geometry: 2 * _flops(x, weight, geometry),
        narrow=UPPER_CHUNKS,
    ),
    Check(
        "deform_in_place",
        _in_place,
        _both_passes,
        [Layer((1, 19, 2, 3), (7, 19, 3, 3)).backward(), _LAYERS[2].backward()],
        None,  # but for their loads, its kernels are those of the two above
        dtypes=(FLOAT32, FLOAT16),
    ),
]
