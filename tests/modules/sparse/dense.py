"""Sparse layers against dense ones on the same grid, in float64 NumPy."""

import numpy as np

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.checks.scenes import random_voxels
from tests.autograd.oracle import assert_close, assert_same, normal


def cloud(count=60, shape=(5, 6, 7), batch_size=2, channels=5, dtype=np.float32):
    samples = [random_voxels(count, (1, *shape), seed) for seed in range(batch_size)]
    indices = np.concatenate(samples)
    indices[:, 0] = np.repeat(np.arange(batch_size), count)
    indices = np.random.default_rng(0).permutation(indices)
    return nn.SparseConvTensor(normal(len(indices), channels).astype(dtype), indices, shape, batch_size)


def at(x):
    return tuple(x.indices.get().T)


def grid_of(x, values, empty=0.0):
    grid = np.full((x.batch_size, *x.spatial_shape, *np.shape(values)[1:]), empty)
    grid[at(x)] = values
    return grid


class Windows:
    """For each tap, the slice of the padded fine grid that lies under the coarse one."""

    def __init__(self, layer, fine, coarse):
        self.padding = [
            (0, 0),
            *((p, p + s + d) for p, s, d in zip(layer.padding, layer.stride, layer.dilation, strict=True)),
        ]
        self.inside = (
            slice(None),
            *(slice(p, p + size) for p, size in zip(layer.padding, fine, strict=True)),
        )
        self.taps = {
            tap: (
                slice(None),
                *(
                    slice(t * d, t * d + (n - 1) * s + 1, s)
                    for t, d, n, s in zip(tap, layer.dilation, coarse, layer.stride, strict=True)
                ),
            )
            for tap in np.ndindex(layer.kernel_size)
        }

    def padded(self, grid, empty=0.0):
        return np.pad(grid, self.padding + [(0, 0)] * (grid.ndim - len(self.padding)), constant_values=empty)


def matrices(layer):
    """The weight with its groups written out."""
    weight = layer.weight.get().astype(float)
    full = np.zeros((*weight.shape[:-1], layer.in_channels))
    for group, rows in enumerate(np.split(np.arange(len(weight)), layer.groups)):
        full[rows, ..., group * weight.shape[-1] : (group + 1) * weight.shape[-1]] = weight[rows]
    return full


def check_convolution(layer, x, window=None, tolerance=1e-4):
    """`window` is the layer that an inverse one undoes."""
    y, weight = layer(x), matrices(layer)
    dy = normal(*y.features.shape, seed=1).astype(x.features.dtype)
    dx = layer.backward(pz.to_device(dy))
    spreads = "Transpose" in type(layer).__name__ or window is not None
    fine, coarse = (y, x) if spreads else (x, y)
    windows = Windows(window or layer, fine.spatial_shape, coarse.spatial_shape)
    grids = [grid_of(x, x.features.get()), grid_of(y, dy), grid_of(x, 1.0), grid_of(y, 0.0)]
    inputs, upstream, present, reached = (
        windows.padded(each) if index % 2 == spreads else each for index, each in enumerate(grids)
    )
    outputs, gradients, dweight = np.zeros_like(upstream), np.zeros_like(inputs), np.zeros_like(weight)
    for tap, window_of_tap in windows.taps.items():
        source, result = (..., window_of_tap) if spreads else (window_of_tap, ...)
        outputs[result] += inputs[source] @ weight[:, *tap].T
        gradients[source] += upstream[result] @ weight[:, *tap]
        dweight[:, *tap] = np.tensordot(upstream[result], inputs[source], [range(inputs.ndim - 1)] * 2)
        reached[result] += present[source]
    if spreads:
        outputs, reached = outputs[windows.inside], reached[windows.inside]
    else:
        gradients = gradients[windows.inside]
    if window is None and y.indices is not x.indices:
        assert_same(y.indices, np.argwhere(reached).astype(np.int32))
    assert_close(y.features, outputs[at(y)] + (0 if layer.bias is None else layer.bias.get()), tolerance)
    assert_close(dx, gradients[at(x)], tolerance)
    blocks = zip(np.split(dweight, layer.groups), range(layer.groups), strict=True)
    assert_close(
        layer.weight.grad,
        np.concatenate([np.split(rows, layer.groups, -1)[g] for rows, g in blocks]),
        tolerance,
    )
    if layer.bias is not None:
        assert_close(layer.bias.grad, dy.sum(0, float), tolerance)
    return y


def check_pooling(layer, x):
    y = layer(x)
    dy = normal(*y.features.shape, seed=1)
    dx, windows = layer.backward(pz.to_device(dy)), Windows(layer, x.spatial_shape, y.spatial_shape)
    inputs = windows.padded(grid_of(x, x.features.get(), -np.inf), -np.inf)
    under = np.stack([inputs[each] for each in windows.taps.values()])
    present = under > -np.inf
    assert_same(y.indices, np.argwhere(present.any((0, -1))).astype(np.int32))
    counts = present & (under == under.max(0)) if "Max" in type(layer).__name__ else present
    shares, gradients = counts / np.maximum(counts.sum(0), 1), np.zeros_like(inputs)
    assert_close(y.features, (np.where(present, under, 0) * shares).sum(0)[at(y)])
    for share, each in zip(shares, windows.taps.values(), strict=True):
        gradients[each] += share * grid_of(y, dy)
    assert_close(dx, gradients[windows.inside][at(x)])
