"""Convolution in its three passes."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ....opencl.shapes import Shape
from ...record import Array, Bad, Case, Check, Host, integers, normal, per_channel
from ...windows import Windows


def _grouped(x: Host, groups: int) -> Host:
    """(batch, groups, channels of a group, pixels)."""
    return x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))


def _tap_matrices(weight: Host, tap: Any, groups: int) -> Host:
    return np.ascontiguousarray(weight[tap]).reshape(groups, len(weight) // groups, weight.shape[1])


def _conv(x: Host, weight: Host, bias: Any = None, *geometry: Any, **named: Any) -> Host:
    layer = Layer(x.shape, weight.shape, *geometry, **named)
    windows, groups = layer.windows(), layer.groups
    padded, y = windows.pad(x), np.zeros((len(x), len(weight), *windows.outputs))
    for tap, index in windows.taps():
        y += (_tap_matrices(weight, tap, groups) @ _grouped(padded[index], groups)).reshape(y.shape)
    return y if bias is None else y + per_channel(bias, y)


def _backward_data(dy: Host, weight: Host, input_shape: Shape, *geometry: Any, **named: Any) -> Host:
    layer = Layer(input_shape, weight.shape, *geometry, **named)
    windows, groups = layer.windows(), layer.groups
    dx = windows.pad(np.zeros(input_shape))
    for tap, index in windows.taps():
        dx[index] += (_tap_matrices(weight, tap, groups).mT @ _grouped(dy, groups)).reshape(dx[index].shape)
    return np.asarray(windows.crop(dx))


def _backward_weights(dy: Host, x: Host, weight_shape: Shape, *geometry: Any, **named: Any) -> Host:
    layer = Layer(x.shape, weight_shape, *geometry, **named)
    windows, groups = layer.windows(), layer.groups
    padded, dweight = windows.pad(x), np.zeros(weight_shape)
    for tap, index in windows.taps():
        products = _grouped(dy, groups) @ _grouped(padded[index], groups).mT
        dweight[tap] = products.sum(0).reshape(weight_shape[:2])
    return dweight


class Layer(NamedTuple):
    """One convolution, from which the case of each pass is made."""

    x: Shape
    weight: Shape
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1

    def windows(self) -> Windows:
        return Windows(self.x[2:], self.weight[2:], self.stride, self.padding, self.dilation)

    def result(self) -> Array:
        return normal(self.x[0], self.weight[0], *self.windows().outputs)

    def forward(self) -> Case:
        return Case(normal(*self.x), normal(*self.weight), normal(self.weight[0]), *self[2:])

    def backward_data(self) -> Case:
        return Case(self.result(), normal(*self.weight), self.x, *self[2:])

    def backward_weights(self) -> Case:
        return Case(self.result(), normal(*self.x), self.weight, *self[2:])


# All run as products. algorithms.py has the layers of Winograd's and the direct kernels.
_LAYERS = [
    Layer((3, 9, 7, 9), (7, 9, 2, 3), padding=1),
    Layer((2, 49, 5, 3), (51, 49, 3, 4), padding=1),  # with split-K
    Layer((2, 9, 21, 19), (2, 9, 1, 2)),
    Layer((0, 9, 5, 5), (2, 9, 3, 2)),
    Layer((2, 6, 11, 37), (4, 3, 3, 2), (3, 2), [(2, 0), (1, 2)], (2, 1), groups=2),
    Layer((2, 6, 9, 10), (3, 2, 3, 3), 2, 1, 2, groups=3),
    Layer((2, 11, 7, 8), (6, 11, 1, 1), stride=2),
    Layer((2, 3, 41), (5, 3, 5), stride=3, padding=4),
    Layer((1, 9, 2, 11), (3, 9, 4, 5), (3, 2), (2, 1)),  # lower than its stride
    Layer((2, 2, 4, 5, 6), (3, 2, 2, 3, 2), (2, 1, 1), 1),
    Layer((3, 18, 5, 7), (10, 9, 1, 1), groups=2),  # pointwise
    Layer((3, 24, 4, 6), (16, 24, 1, 1)),  # and with planes that hold whole vectors
]


def _check(kernel: Any, reference: Any, case: Callable[[Layer], Case], flops: Any, bad: list[Bad]) -> Check:
    def scaled(n: int) -> Case:
        return case(Layer((n // 2, 2 * n, 28, 28), (2 * n, 2 * n, 3, 3), padding=2, dilation=2))

    return Check.of(kernel, reference, list(map(case, _LAYERS)), scaled, bad, flops=flops)


_DEPTHWISE = [
    Layer((2, 3, 9, 21), (3, 1, 3, 3), padding=1, groups=3),
    Layer((0, 3, 5, 5), (3, 1, 3, 3), groups=3),
    Layer((2, 3, 10, 37), (6, 1, 3, 3), 2, [(1, 0), (3, 2)], groups=3),
    Layer((1, 2, 4, 19, 14), (2, 1, 2, 3, 9), (2, 3, 3), (1, 4, 4), (1, 2, 1), groups=2),
    # These have channels enough for a CPU's vectors.
    Layer((2, 13, 9, 7), (13, 1, 3, 3), padding=1, groups=13),
    Layer((0, 13, 5, 5), (13, 1, 3, 3), groups=13),
    Layer((1, 11, 23, 101), (11, 1, 3, 4), (2, 3), [(1, 4), (5, 2)], (2, 1), groups=11),
]


def _depthwise(check: Check, case: Callable[[Layer], Case]) -> Check:
    """The same pass on the depthwise kernels."""
    return dataclasses.replace(
        check,
        name=check.name.replace("conv", "depthwise"),
        samples=list(map(case, _DEPTHWISE)),
        scaled=lambda n: case(Layer((n // 2, 2 * n, 56, 56), (2 * n, 1, 3, 3), padding=1, groups=2 * n)),
        bad=(),
    )


def _forward_flops(x: Array, weight: Array, bias: Any = None, *geometry: Any) -> int:
    return 2 * Layer(x.shape, weight.shape, *geometry).result().size * math.prod(weight.shape[1:])


_X, _WEIGHT = normal(1, 4, 5, 5), normal(6, 4, 3, 3)

CHECKS = [
    _check(
        kernels.conv,
        _conv,
        Layer.forward,
        _forward_flops,
        [
            Bad(Case(normal(1, 3, 5, 5), _WEIGHT), "expected 4 input channels, got 3"),
            Bad(Case(normal(1, 4, 2, 5), _WEIGHT), "too small"),
            Bad(Case(normal(4, 5, 5), _WEIGHT), "4 axes"),
            Bad(Case(_X, _WEIGHT, stride=0), "stride"),
            Bad(Case(_X, _WEIGHT, padding=-1), "padding"),
            Bad(Case(_X, _WEIGHT, groups=4), "groups=4"),
            Bad(Case(_X, _WEIGHT, normal(4)), "bias"),
            Bad(Case(integers(1, 4, 5, 5, dtype=np.float64), _WEIGHT), "astype(np.float32)", DTypeError),
        ],
    ),
    _check(
        kernels.conv_backward_data,
        _backward_data,
        Layer.backward_data,
        lambda dy, weight, *rest, **named: 2 * dy.size * math.prod(weight.shape[1:]),
        [Bad(Case(normal(1, 6, 5, 5), _WEIGHT, _X.shape), "dy must have shape (1, 6, 3, 3)")],
    ),
    _check(
        kernels.conv_backward_weights,
        _backward_weights,
        Layer.backward_weights,
        lambda dy, x, shape, *rest, **named: 2 * dy.size * math.prod(shape[1:]),
        [Bad(Case(normal(2, 6, 3, 3), _X, _WEIGHT.shape), "dy must have shape (1, 6, 3, 3)")],
    ),
]
CHECKS += list(map(_depthwise, CHECKS, (Layer.forward, Layer.backward_data, Layer.backward_weights)))
