"""Grids, bicubic resizing and patches against PyTorch's."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import functional as F
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, assert_same, leaf, normal
from tests.peers.comparison import compare

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]


def compare_function(torch, name, arrays, *settings, **named):
    ours, theirs = getattr(F, name), getattr(torch.nn.functional, name)
    compare(
        torch, lambda *x: ours(*x, *settings, **named), lambda *x: theirs(*x, *settings, **named), *arrays
    )


@pytest.mark.parametrize(
    ("mode", "sizes"),
    [
        *((mode, (5, 8)) for mode in ("bilinear", "nearest", "bicubic")),
        ("bicubic", (1, 2)),
        ("bilinear", (3, 4, 5)),
        pytest.param("nearest", (3, 1, 5), marks=pytest.mark.sweep),
    ],
)
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [False, True])
def test_grid_sample(torch, mode, sizes, padding, aligned):
    """Sixteenths put many points on the edges of pixels and of the image."""
    grid = np.rint(24 * normal(2, *(6,) * len(sizes), len(sizes))) / 16
    compare_function(torch, "grid_sample", (normal(2, 18, *sizes), grid), mode, padding, aligned)


@pytest.mark.parametrize("size", [(2, 3, 4, 7), (2, 3, 1, 5), (2, 1, 3, 2, 5)])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
def test_affine_grid(torch, size, aligned):
    compare_function(torch, "affine_grid", [normal(2, len(size) - 2, len(size) - 1)], size, aligned)


@pytest.mark.parametrize(
    "target",
    [{"size": (13, 9)}, {"size": (1, 70)}, {"scale_factor": 2}, {"scale_factor": (1.1, 0.3)}],
    ids=str,
)
@pytest.mark.parametrize("aligned", [False, True])
def test_bicubic(torch, target, aligned):
    layers = (each.Upsample(**target, mode="bicubic", align_corners=aligned) for each in (nn, torch.nn))
    compare(torch, *layers, normal(2, 3, 6, 19))


@pytest.mark.parametrize("window", [(3,), ((2, 3), (2, 1), (1, 2), (3, 2)), (2, 1, 3, 4)])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_unfold_and_fold(torch, window, batch):
    x = normal(*batch, 3, 7, 19)
    compare(torch, nn.Unfold(*window), torch.nn.Unfold(*window), x)
    patches = normal(*F.unfold(pz.to_device(x), *window).shape)
    compare(torch, nn.Fold((7, 19), *window), torch.nn.Fold((7, 19), *window), patches)


def test_second_derivatives(torch):
    def penalty(functional, grad, x):
        y = functional.unfold(functional.interpolate(x, (7, 9), mode="bicubic"), 3, padding=1)
        (slope,) = grad((functional.fold(y * y, (7, 9), 3, padding=1) ** 2).sum(), x, create_graph=True)
        (slope * slope).sum().backward()
        return x.grad

    x = normal(2, 3, 4, 5)
    expected = penalty(torch.nn.functional, torch.autograd.grad, torch.tensor(x).double().requires_grad_())
    assert_close(penalty(F, pz.grad, leaf(x)), expected.numpy())


def test_points_that_are_far_away_or_nan():
    x, grid = leaf(np.ones((1, 1, 3, 3), np.float32)), np.float32([[[[1e30, 0], [0, -1e30], [np.nan, 0]]]])
    for mode in "bilinear", "nearest", "bicubic":
        for padding in "zeros", "border", "reflection":
            x.grad, y = None, F.grid_sample(x, pz.to_device(grid), mode, padding)
            y.sum().backward()
            assert_close(y.get().ravel()[:2], [padding != "zeros"] * 2)
            assert np.isnan(y.get().ravel()[2])
            assert_close(x.grad.get().sum(), 2 * (padding != "zeros"))


def test_points_are_placed_in_float32():
    x, theta = pz.to_device(normal(1, 1, 2, 601), np.float16), pz.to_device(np.eye(2, 3)[None], np.float16)
    assert F.affine_grid(theta, x.shape).dtype == np.float16
    with pz.autocast(np.float16):
        grid = F.affine_grid(theta, x.shape)
        assert F.grid_sample(x, grid).dtype == np.float32
    y = F.grid_sample(x, grid)
    assert y.dtype == np.float16
    assert_close(y, x.get(), 1e-3)


def test_empty_tensors_and_integers():
    x, theta = leaf(normal(0, 2, 3, 4)), leaf(normal(0, 2, 3))
    F.fold(F.unfold(F.grid_sample(x, F.affine_grid(theta, x.shape)), 2), (3, 4), 2).sum().backward()
    assert (x.grad.shape, theta.grad.shape) == (x.shape, theta.shape)
    assert_same(F.unfold(pz.arange(4).reshape(1, 1, 4), (1, 3)), np.array([[0, 1], [1, 2], [2, 3]]))
