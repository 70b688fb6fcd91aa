"""Sparse convolution and pooling. Each case builds its rulebook too."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....kernels.sparse import conv
from ....kernels.sparse.arrangement import ConvAlgo
from ....kernels.sparse.global_pooling import global_pool, global_pool_backward
from ....kernels.sparse.pooling import sparse_pool, sparse_pool_backward
from ....kernels.sparse.rulebook import Neighbors
from ....opencl import Shape, Tensor
from ....opencl.dtypes import FLOAT32, INT8, INT32
from ...record import Array, Bad, Case, Check, Host, integers, normal
from ...scenes import Scene, scene


def _with_rulebook(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(*args: Any, **kwargs: Any) -> Any:
        return Case(*args, **kwargs).map(lambda each: each.rulebook(args[0].driver), Scene).into(kernel)

    return run


def _by_tap(weight: Host, groups: int) -> Any:
    """(taps, groups, filters, channels)."""
    return np.moveaxis(weight.reshape(groups, len(weight) // groups, -1, weight.shape[-1]), 2, 0)


def _by_group(x: Host, groups: int) -> Any:
    return x.reshape(len(x), groups, x.shape[1] // groups).swapaxes(0, 1)


def _conv(x: Host, weight: Host, bias: Any, scene: Scene, groups: int = 1, algo: Any = None) -> Any:
    indices, pairs = scene.pairs()
    y = np.zeros((len(indices), len(weight)), np.result_type(x.dtype, INT32))
    for matrices, (inputs, outputs) in zip(_by_tap(weight, groups), pairs, strict=True):
        _by_group(y, groups)[:, outputs] += _by_group(x[inputs].astype(y.dtype), groups) @ matrices.mT
    return y if bias is None else y + bias


def _backward_data(dy: Host, weight: Host, scene: Scene, groups: int = 1, algo: Any = None) -> Any:
    back = Scene(scene.indices, scene.grid, scene.window, not scene.is_inverse)
    swapped = _by_tap(weight, groups).transpose(1, 3, 0, 2)
    return _conv(dy, swapped.reshape(-1, *swapped.shape[2:]), None, back, groups)


def _backward_weights(dy: Host, x: Host, shape: Shape, scene: Scene, groups: int = 1) -> Any:
    taps = [
        _by_group(dy[outputs], groups).mT @ _by_group(x[inputs], groups)
        for inputs, outputs in scene.pairs()[1]
    ]
    return np.stack(taps, 2).reshape(shape)


def _flops(weight: Any, scene: Scene) -> int:
    shape = getattr(weight, "shape", weight)
    return 2 * int(shape[0] * shape[-1]) * sum(len(inputs) for inputs, _ in scene.pairs()[1])


def _outputs(scene: Scene) -> int:
    return len(scene.indices if scene.window.kind == "submanifold" else scene.pairs()[0])


def _forward(scene: Scene, channels: int, filters: int, groups: int = 1, algo: Any = None) -> Case:
    x, weight = normal(len(scene.indices), channels), normal(filters, *scene.window.taps, channels // groups)
    return Case(x, weight, normal(filters), scene, groups, algo)


def _in_int8(case: Case) -> Case:
    x, weight = (integers(*each.shape, low=-128, high=128, dtype=INT8) for each in case.args[:2])
    return Case(x, weight, None, *case.args[3:])


def _to_data(scene: Scene, channels: int, filters: int, groups: int = 1, algo: Any = None) -> Case:
    weight = normal(filters, *scene.window.taps, channels // groups)
    return Case(normal(_outputs(scene), filters), weight, scene, groups, algo)


def _to_weights(scene: Scene, channels: int, filters: int, groups: int = 1) -> Case:
    shape = (filters, *scene.window.taps, channels // groups)
    return Case(normal(_outputs(scene), filters), normal(len(scene.indices), channels), shape, scene, groups)


_CUBE = scene(37, (2, 3, 4, 5), "submanifold", 3)
_STRIDED = scene(21, (2, 6, 7), "regular", (3, 2), (2, 1), (1, 0), (1, 2))
_IN_4D = scene(40, (2, 5, 3, 4, 3), "regular", (3, 2, 1, 2), (2, 1, 1, 2), (1, 0, 0, 1))
_EMPTY = scene(0, (2, 3, 4, 5), "submanifold", 3)
# Few of each dtype, since each layer is a program.
_LAYERS = [(_CUBE, 10, 6, 2), (_EMPTY, 10, 6, 2), (_STRIDED, 36, 68, 1)]
_WITH_ALGOS: list[Any] = [*((*_LAYERS[0], algo) for algo in ConvAlgo), *_LAYERS[1:]]


def _cloud(n: int) -> Scene:
    return scene(50 * n * n, (2, 16, 5 * n, 5 * n), "submanifold", 3)


def _neighbors(count: int, taps: int) -> Array:
    """Every fourth entry has a source, each source once."""

    def make(random: np.random.Generator) -> Any:
        present = (np.arange(taps)[:, None] + np.arange(count)) % 4 == 0
        table = np.full(present.shape, -1)
        table[present] = random.permutation(present.sum())
        return table

    return Array((taps, count), make, INT32)


def _run_pools(x: Tensor, dy: Tensor, scene: Scene) -> Any:
    rules, results = scene.rulebook(x.driver), []
    for takes_maximum in True, False:
        y, notes = sparse_pool(x, rules.neighbors(), takes_maximum)
        results += [y, sparse_pool_backward(dy, rules.inverse().neighbors(), notes)]
    return results


def _pools(x: Host, dy: Host, scene: Scene) -> Any:
    pairs, channels = scene.pairs()[1], np.arange(x.shape[1])
    table = np.full((len(pairs), len(dy)), len(x))
    for tap, (inputs, outputs) in enumerate(pairs):
        table[tap, outputs] = inputs
    windows, counts = np.vstack([x, np.full(x.shape[1], np.nan)])[table], (table < len(x)).sum(0)[:, None]
    chosen = table[np.nan_to_num(windows, nan=-np.inf).argmax(0), np.arange(len(dy))[:, None]]
    of_maximum, of_mean = np.zeros((2, len(x) + 1, x.shape[1]))
    np.add.at(of_maximum, (chosen, channels), dy)
    np.add.at(of_mean, table, np.broadcast_to(dy / counts, windows.shape))
    return x[chosen, channels], of_maximum[:-1], np.nansum(windows, 0) / counts, of_mean[:-1]


def _run_global_pools(x: Tensor, dy: Tensor, scene: Scene) -> Any:
    sites = scene.rulebook(x.driver).inputs
    (maxima, ties), (means, voxels) = global_pool(x, sites, True), global_pool(x, sites, False)
    return (
        maxima,
        global_pool_backward(dy, sites, ties, x, maxima),
        means,
        global_pool_backward(dy, sites, voxels),
    )


def _global_pools(x: Host, dy: Host, scene: Scene) -> Any:
    (maxima, means), (of_maximum, of_mean) = np.zeros((2, *dy.shape)), np.zeros((2, *x.shape))
    for sample in np.unique(scene.indices[:, 0]):
        own = scene.indices[:, 0] == sample
        maxima[sample], means[sample] = x[own].max(0), x[own].mean(0)
        chosen = (x[own] == maxima[sample]) | np.isnan(x[own])  # as in `Tensor.max`
        of_maximum[own], of_mean[own] = dy[sample] * chosen / chosen.sum(0), dy[sample] / own.sum()
    return maxima, of_maximum, means, of_mean


def _global_case(count: int, grid: Shape, width: int) -> Case:
    """Small whole numbers, so that maxima tie."""
    x = Array((count, width), lambda random: random.integers(-9, 3, (count, width)))
    return Case(x, normal(grid[0], width), scene(count, grid, "submanifold", 3))


def _mean_case(count: int, width: int) -> Case:
    return Case(normal(2 * count, width), _neighbors(count, 8))


CHECKS = [
    Check(
        "sparse_conv",
        _with_rulebook(conv.sparse_conv),
        _conv,
        [_forward(*each) for each in _WITH_ALGOS],
        lambda n: _forward(_cloud(n), 32, 64),
        [
            Bad(Case(normal(37, 3), normal(2, 3, 3, 3, 4), None, _CUBE), "4 input channels, got 3"),
            Bad(Case(normal(37, 4), normal(2, 3, 3, 4), None, _CUBE), "does not fit"),
        ],
        flops=lambda x, weight, bias, scene, *rest: _flops(weight, scene),
    ),
    Check(
        "sparse_conv_in_int8",
        _with_rulebook(conv.sparse_conv),
        _conv,
        [_in_int8(_forward(*each)) for each in _WITH_ALGOS],
        None,
        dtypes=(FLOAT32,),
    ),
    Check(
        "sparse_conv_backward_data",
        _with_rulebook(conv.sparse_conv_backward_data),
        _backward_data,
        [_to_data(*each) for each in _WITH_ALGOS],
        lambda n: _to_data(_cloud(n), 32, 64),
        flops=lambda dy, weight, scene, *rest: _flops(weight, scene),
    ),
    Check(
        "sparse_conv_backward_weights",
        _with_rulebook(conv.sparse_conv_backward_weights),
        _backward_weights,
        [_to_weights(*each) for each in _LAYERS],
        lambda n: _to_weights(_cloud(n), 32, 64),
        flops=lambda dy, x, shape, scene, *rest: _flops(shape, scene),
    ),
    Check(
        "sparse_pools",
        _run_pools,
        _pools,
        [
            Case(integers(21, 37), normal(_outputs(_STRIDED), 37), _STRIDED),
            Case(integers(0, 3), normal(0, 3), _EMPTY),
            Case(integers(40, 37), normal(_outputs(_IN_4D), 37), _IN_4D),
        ],
        None,
    ),
    Check(
        "sparse_global_pools",
        _run_global_pools,
        _global_pools,
        [_global_case(151, (3, 9, 8), 37), _global_case(45, (41, 2, 3), 3), _global_case(0, (2, 6, 7), 5)],
        None,
    ),
    Check(
        "sparse_avg_pool",
        lambda x, table: sparse_pool(x, Neighbors(table, None, False, {}), False)[0],
        lambda x, table: (x[table] * (table >= 0)[..., None]).sum(0) / 2,
        [_mean_case(19, 5), _mean_case(0, 5)],
        lambda n: _mean_case(32 * n * n, 64),
        dtypes=(FLOAT32,),
    ),
]
