"""Upsampling and adaptive pooling against PyTorch."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.kernels.spatial.upsample import upsample, upsample_backward
from puzzlelib.modules import pooling
from puzzlelib.modules.upsample import Upsample
from tests.autograd.oracle import assert_close, assert_same, normal

pytestmark = pytest.mark.full
LINES, IMAGES, VOLUMES = (3, 3, 19), (3, 3, 9, 10), (2, 3, 5, 6, 7)

AWKWARD_SIZES = [(inputs, outputs) for inputs in (1, 2, 3, 6, 14, 26, 44) for outputs in range(1, 126, 3)]
AWKWARD_FACTORS = [
    (inputs, factor) for inputs in (4, 7, 10, 30, 37) for factor in (0.3, 0.7, 1.1, 1.7, 2.3, 3.3)
]


def compare(torch, ours, peer, x):
    """Outputs, the input's gradient and the text. Equal values and positions where there are indices."""
    peer_x = torch.from_numpy(x).requires_grad_()
    y, peer_y = ours(pz.to_device(x)), peer(peer_x)
    if with_indices := isinstance(y, tuple):
        (y, indices), (peer_y, peer_indices) = y, peer_y
        assert_same(indices, peer_indices.numpy())
        np.testing.assert_array_equal(y.get(), peer_y.detach().numpy(), strict=True)
    else:
        assert_close(y, peer_y.detach().numpy(), 1e-5 if x.dtype == np.float32 else 1e-12)
    dy = pz.to_device(normal(*y.shape, seed=1).astype(x.dtype))
    peer_y.backward(torch.from_numpy(dy.get()))
    assert_close(ours.backward((dy, None) if with_indices else dy), peer_x.grad.numpy())
    assert repr(ours) == repr(peer)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        (IMAGES, {"scale_factor": 2}),
        (IMAGES, {"size": (4, 23)}),
        (LINES, {"scale_factor": 0.6, "mode": "nearest-exact"}),
        (VOLUMES, {"scale_factor": (1.5, 0.7, 3)}),
        (LINES, {"size": 50, "mode": "linear"}),
        (IMAGES, {"scale_factor": 2, "mode": "bilinear"}),
        (IMAGES, {"scale_factor": (1.05, 2.37), "mode": "bilinear"}),
        (IMAGES, {"scale_factor": (0.5, 2.37), "mode": "bilinear", "recompute_scale_factor": True}),
        (IMAGES, {"scale_factor": 1.7, "mode": "bilinear", "align_corners": True}),
        (IMAGES, {"size": 1, "mode": "bilinear", "align_corners": True}),
        ((1, 2, 2, 3), {"size": (210, 300), "mode": "bilinear"}),
        (VOLUMES, {"size": (9, 3, 20), "mode": "trilinear", "align_corners": False}),
        (IMAGES, {"scale_factor": (0.4, 1.3), "mode": "area"}),
        ((0, 3, 4, 4), {"scale_factor": 2, "mode": "bilinear"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_upsample(driver, torch, shape, settings, dtype):
    compare(torch, Upsample(**settings), torch.nn.Upsample(**settings), normal(*shape).astype(dtype))


@pytest.mark.parametrize(("mode", "outer"), [("nearest", ()), ("nearest-exact", (1,))], ids=str)
def test_the_nearest_pixel_is_pytorchs_at_awkward_ratios(driver, torch, mode, outer):
    """PyTorch's CPU kernels for lines and for small images disagree. Each mode meets its formula in one."""
    cases = [(inputs, {"size": (*outer, outputs)}) for inputs, outputs in AWKWARD_SIZES]
    cases += [(inputs, {"scale_factor": (*outer, factor)}) for inputs, factor in AWKWARD_FACTORS]
    for inputs, target in cases:
        x = np.arange(inputs, dtype=np.float32).reshape(1, 1, *outer, inputs)
        expected = torch.nn.functional.interpolate(torch.from_numpy(x), mode=mode, **target).numpy()
        y = upsample(pz.to_device(x), mode=mode, **target)
        assert_same(y, expected)
        counts = upsample_backward(pz.ones(y.shape), x.shape, mode=mode, **target)
        assert (
            counts.get().ravel().tolist()
            == np.bincount(expected.ravel().astype(int), minlength=inputs).tolist()
        )


@pytest.mark.parametrize("align_corners", [False, True])
def test_linear_at_awkward_ratios(driver, torch, align_corners):
    cases = [(inputs, {"size": outputs}) for inputs, outputs in AWKWARD_SIZES[::2]]
    for inputs, target in cases + [(inputs, {"scale_factor": factor}) for inputs, factor in AWKWARD_FACTORS]:
        settings = {**target, "mode": "linear", "align_corners": align_corners}
        compare(torch, Upsample(**settings), torch.nn.Upsample(**settings), normal(1, 3, inputs))


@pytest.mark.parametrize(
    ("name", "size", "shape"),
    [
        ("AdaptiveMaxPool1d", 4, LINES),
        ("AdaptiveMaxPool1d", 30, LINES[1:]),
        ("AdaptiveMaxPool2d", 1, IMAGES),
        ("AdaptiveMaxPool2d", (4, None), IMAGES),
        ("AdaptiveMaxPool2d", (2, 3), (1, 2, 301, 200)),
        ("AdaptiveMaxPool2d", 2, (0, 3, 4, 4)),
        ("AdaptiveMaxPool3d", (2, None, 3), VOLUMES),
        ("AdaptiveMaxPool3d", (3, 1, 1), VOLUMES),
    ],
    ids=str,
)
@pytest.mark.parametrize("odd_values", [[], [np.nan, np.inf, -np.inf]], ids=["ties", "not finite"])
def test_adaptive_max_pooling(driver, torch, name, size, shape, odd_values):
    x = np.random.default_rng(0).choice(np.float32([*range(-9, 10), *odd_values]), shape)
    compare(torch, getattr(pooling, name)(size, True), getattr(torch.nn, name)(size, True), x)
