"""spconv's CPU build, whose results are right on one thread only. It has no backward pass there."""

import platform
import warnings

import numpy as np
import pytest

from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, assert_same, normal
from tests.modules.sparse.dense import cloud
from tests.modules.sparse.test_sparse_layers import sample_of_the_grid

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="spconv is for x86-64"),
]


@pytest.fixture
def peers():
    with warnings.catch_warnings(action="ignore"):
        import spconv.pytorch.utils
        import torch
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.no_grad():
        yield torch, spconv.pytorch
    torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("batch", "channels", "filters", "taps", "stride", "padding", "dilation"), sample_of_the_grid(4)
)
def test_its_weights_give_its_results(
    any_driver, peers, batch, channels, filters, taps, stride, padding, dilation
):
    (torch, spconv), x = peers, cloud(1000, (19, 18, 17), batch, channels)

    def nets(layers):
        down = layers.SparseConv3d(channels, filters, taps, stride, padding, dilation, indice_key="a")
        return [
            layers.SparseSequential(down),
            layers.SparseSequential(down, layers.SparseInverseConv3d(filters, channels, taps, "a")),
            layers.SubMConv3d(channels, filters, 3, dilation=dilation),
            layers.SparseSequential(
                *(layers.SubMConv3d(channels, channels, size, indice_key="b") for size in (1, 3, 1))
            ),
            layers.SparseConv3d(channels, filters, 1),
            layers.SparseConvTranspose3d(channels, filters, taps, stride, padding),
            layers.SparseMaxPool3d(taps, stride, padding, dilation),
        ]

    x = x.replace_feature(abs(x.features))  # its maximum starts from 0
    their_x = spconv.SparseConvTensor(
        torch.tensor(x.features.get()), torch.tensor(x.indices.get()), (19, 18, 17), batch
    )
    for ours, theirs in zip(nets(nn), nets(spconv), strict=True):
        ours.load_state_dict({name: each.numpy() for name, each in theirs.state_dict().items()})
        y, expected = ours(x), theirs(their_x)
        assert y.spatial_shape == list(expected.spatial_shape)
        orders = [np.lexsort(np.asarray(each.indices).T) for each in (y, expected)]
        assert_same(y.indices.get()[orders[0]], expected.indices.numpy()[orders[1]])
        assert_close(y.features.get()[orders[0]], expected.features.numpy()[orders[1]], 1e-4)


@pytest.mark.parametrize("most_voxels", [5000, 100])
def test_point_to_voxel(any_driver, peers, most_voxels):
    (torch, spconv), points = peers, normal(3000, 4)
    arguments = [0.3, 0.2, 0.5], [-2, -1, -1.5, 1, 2, 1.5], 4, most_voxels, 3
    expected = spconv.utils.PointToVoxel(*arguments).generate_voxel_with_id(torch.tensor(points))
    for ours, theirs in zip(
        nn.PointToVoxel(*arguments).generate_voxel_with_id(points), expected, strict=True
    ):
        assert_same(ours, np.asarray(theirs))


@pytest.mark.parametrize("shape", [(90,), (6, 5, 4, 7)])
def test_other_ranks_and_tables(any_driver, peers, shape):
    (torch, spconv), x, rank = peers, cloud(40, shape), len(shape)

    def net(layers):
        same, down = (getattr(layers, f"{name}{rank}d") for name in ("SubMConv", "SparseConv"))
        branches = layers.ConcatTable().add(same(5, 5, 3)).add(same(5, 5, 3))
        return layers.SparseSequential(branches, layers.JoinTable(), down(10, 4, 3, 2, 1))

    ours, theirs = net(nn), net(spconv)
    ours.load_state_dict({name: each.numpy() for name, each in theirs.state_dict().items()})
    their_x = spconv.SparseConvTensor(torch.tensor(x.features.get()), torch.tensor(x.indices.get()), shape, 2)
    y, expected = ours(x), theirs(their_x)
    order = np.lexsort(expected.indices.numpy().T[::-1])
    assert_same(y.indices, expected.indices.numpy()[order])
    assert_close(y.features, expected.features.numpy()[order], 1e-4)
