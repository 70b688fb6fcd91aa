"""Making, adding and converting sparse tensors."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal
from tests.modules.sparse.dense import at, cloud, grid_of


def test_to_dense_and_back_with_gradients(driver):
    x = cloud()
    x = x.replace_feature(leaf(x.features.get()))
    expected, dy = grid_of(x, x.features.get()), normal(2, 5, 5, 6, 7)
    assert_close(x.dense(channels_first=False), expected, 0)
    assert_close(nn.ToDense()(x), np.moveaxis(expected, -1, 1), 0)
    x.dense().backward(pz.to_device(dy))
    assert_same(x.features.grad, np.moveaxis(dy, 1, -1)[at(x)])

    dense = leaf(expected.astype(np.float32))
    back = nn.SparseConvTensor.from_dense(dense)
    assert (back.spatial_shape, back.batch_size) == ([5, 6, 7], 2)
    assert_same(back.indices, np.argwhere(expected.any(-1)).astype(np.int32))
    (back.features * back.features).sum().backward()
    assert_close(dense.grad, 2 * expected)


def test_indices_cannot_go_stale(any_driver):
    given = pz.to_device([[0, 1, 2]], np.int32)
    x = nn.SparseConvTensor(normal(1, 3), given, np.array([4, 4]), 1)
    given *= 0
    assert x.indices.get().tolist() == [[0, 1, 2]]
    x.indices[:, 1:] *= 0
    with pytest.raises(ArgumentError, match="were changed"):
        x.dense()


def test_addition(any_driver):
    a, b = cloud(30), cloud(50, (6, 5, 7))
    b = nn.SparseConvTensor(leaf(b.features.get()), b.indices.get()[:, [0, 2, 1, 3]], (5, 6, 7), 2)
    total = a + b
    assert_close(total.dense(), a.dense().get() + b.dense().get())
    (total.features * total.features).sum().backward()
    assert_close(b.features.grad, 2 * total.dense(False).get()[at(b)])
    part = nn.SparseConvTensor(a.features[:9], a.indices[:9], (5, 6, 7), 2)
    assert (part + a).indices is a.indices
    assert_close(nn.sparse_add(part, a, a).dense(), part.dense().get() + 2 * a.dense().get())
    assert_close(sum([a, a]).features, 2 * a.features.get())
    with pytest.raises(ArgumentError, match="cannot add"):
        a + cloud(channels=2)


def test_gather_nd_and_scatter_nd(any_driver):
    indices = np.array([[[2, 1], [0, 3]], [[2, 1], [1, 0]]])

    def scattered(updates):
        result = np.zeros((3, 4, 2))
        np.add.at(result, tuple(np.moveaxis(indices, -1, 0)), updates)
        return result

    check_gradients(
        lambda x: pz.gather_nd(x, indices),
        normal(3, 4, 2),
        reference=lambda x: x[*np.moveaxis(indices, -1, 0)],
    )
    check_gradients(lambda x: pz.scatter_nd(indices, x, (3, 4, 2)), normal(2, 2, 2), reference=scattered)
    with pytest.raises(OutOfRangeError, match=r"\(0, 3\), which is outside the sizes \(3, 3\)"):
        pz.gather_nd(pz.ones((3, 3)), indices)


def test_point_to_voxel(any_driver):
    points = [[0.5, 1.5, 0.1, 7], [9, 0, 0, 0], [-0.5, 0.5, 0.1, 1], [0.6, 1.6, 0.2, 9]]
    voxelizer = nn.PointToVoxel([1, 1, 0.5], [-1, 0, 0, 2, 2, 0.5], 4, 10, 3)
    voxels, indices, counts, ids = voxelizer.generate_voxel_with_id(points, empty_mean=True)
    assert voxelizer.grid_size == [1, 2, 3]
    assert [each.get().tolist() for each in (indices, counts, ids)] == [
        [[0, 1, 1], [0, 0, 0]],
        [2, 1],
        [0, -1, 1, 0],
    ]
    assert_close(voxels[..., 3], [[7, 9, 8], [1, 1, 1]])
    with pytest.raises(ArgumentError, match=r"\(points, 4\)"):
        voxelizer(np.zeros((2, 3)))
    with pytest.raises(ArgumentError, match="holds no voxel"):
        nn.PointToVoxel([1, 0], [0, 0, 1, 1], 2, 1, 1)


@pytest.mark.parametrize(
    ("indices", "shape", "error", "text"),
    [
        ([[0, 1, 2**32]], (4, 4), OutOfRangeError, "4294967296"),
        ([[0.0, 1, 2]], (4, 4), DTypeError, "int32 or int64"),
        ([[0, 1, 2], [0, 1, 3]], (4, 4), ArgumentError, r"features must have shape \(2, channels\)"),
        ([[0, 1, 2]], (4, 0), ArgumentError, "above 0"),
        ([[0, 1, 2, 3]], (2**25,) * 3, ArgumentError, "cells"),
    ],
)
def test_bad_tensors(any_driver, indices, shape, error, text):
    with pytest.raises(error, match=text):
        nn.SparseConvTensor(normal(1, 3), indices, shape, 1)
