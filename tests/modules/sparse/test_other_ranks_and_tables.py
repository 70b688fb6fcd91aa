import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError
from tests.autograd.oracle import assert_close, assert_same, normal
from tests.modules.sparse.dense import check_convolution, check_pooling, cloud

CLOUDS = {1: (17, (41,)), 4: (90, (5, 4, 3, 6))}
WINDOWS = {1: (3, 2, 1, 2), 4: ((3, 2, 1, 2), (2, 1, 1, 2), (1, 0, 0, 1), (1, 2, 1, 1))}


@pytest.mark.parametrize("rank", CLOUDS)
def test_pooling(driver, rank):
    for kind in "Max", "Avg":
        check_pooling(getattr(nn, f"Sparse{kind}Pool{rank}d")(*WINDOWS[rank]), cloud(*CLOUDS[rank]))


@pytest.mark.full
@pytest.mark.parametrize("rank", CLOUDS)
def test_convolutions(driver, rank):
    def layer(name, *args, **kwargs):
        return getattr(nn, f"{name}{rank}d")(5, 5, *args, **kwargs)

    x, down = cloud(*CLOUDS[rank]), layer("SparseConv", *WINDOWS[rank], indice_key="down")
    check_convolution(layer("SubMConv", 3), x)
    check_convolution(layer("SparseConvTranspose", *WINDOWS[rank]), x)
    y = check_convolution(down, x)
    check_convolution(
        layer("SparseInverseConv", WINDOWS[rank][0], "down"), y.replace_feature(y.features.detach()), down
    )


@pytest.mark.parametrize("rank", CLOUDS)
def test_to_dense_and_back(any_driver, rank):
    x = cloud(*CLOUDS[rank])
    back, order = nn.SparseConvTensor.from_dense(x.dense(False)), np.lexsort(x.indices.get().T[::-1])
    assert_same(back.indices, x.indices.get()[order])
    assert_same(back.features, x.features.get()[order])


@pytest.mark.parametrize("merge", [nn.AddTable, nn.JoinTable])
def test_a_residual_block_of_tables(any_driver, merge):
    x, linear = cloud(), nn.Linear(5, 5)
    net = nn.SparseSequential(nn.ConcatTable().add(nn.Identity()).add(nn.SparseSequential(linear)), merge())
    assert list(net.state_dict()) == ["0.1.0.weight", "0.1.0.bias"]
    y, features, weight = net(x), x.features.get(), linear.weight.get()
    branches, dy = [features, features @ weight.T + linear.bias.get()], normal(*y.features.shape, seed=1)
    assert y.indices is x.indices
    assert_close(y.features, sum(branches) if merge is nn.AddTable else np.hstack(branches))
    assert_close(net.backward(pz.to_device(dy)), dy[:, :5] + dy[:, -5:] @ weight)


def test_joining_goes_by_coordinates(any_driver):
    x, order = cloud(), np.random.default_rng(1).permutation(120)
    other = nn.SparseConvTensor(x.features.get()[order, :2], x.indices.get()[order], x.spatial_shape, 2)
    assert_same(nn.JoinTable()([x, other]).features, x.features.get()[:, [0, 1, 2, 3, 4, 0, 1]])
    moved = nn.SparseConvTensor(x.features, abs([0, 4, 0, 0] - x.indices.get()), x.spatial_shape, 2)
    for wrong in moved, cloud(59):
        with pytest.raises(ArgumentError, match="other voxels"):
            nn.JoinTable()([x, wrong])
    with pytest.raises(ArgumentError, match="a list of one or more"):
        nn.AddTable()(x)
