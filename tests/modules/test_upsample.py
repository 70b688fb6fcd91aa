import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DTypeError
from puzzlelib.kernels.spatial.upsample import upsample, upsample_backward
from puzzlelib.modules.upsample import Upsample
from tests.autograd.oracle import assert_same, normal


def line(*values):
    return pz.to_device(np.float32([[values]]))


def test_doubling_repeats_pixels_and_sums_their_gradients(any_driver):
    layer, x, dy = Upsample(scale_factor=2), normal(2, 3, 4, 5), np.round(9 * normal(2, 3, 8, 10))
    assert_same(layer(pz.to_device(x)), x.repeat(2, 2).repeat(2, 3))
    assert_same(layer.backward(pz.to_device(dy)), dy.reshape(2, 3, 4, 2, 5, 2).sum((3, 5)))


def test_nearest_with_aligned_corners_rounds_halves_up(driver):
    assert upsample(line(0, 1, 2), 5, align_corners=True).get().ravel().tolist() == [0, 1, 1, 2, 2]
    assert upsample(line(0, 1, 2, 3), 3, align_corners=True).get().ravel().tolist() == [0, 2, 3]
    assert upsample(line(7, 8, 9), 1, align_corners=True).get().ravel().tolist() == [7]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_an_infinity_reaches_only_the_pixels_that_it_is_part_of(driver, mode):
    y = upsample(line(1, 1, np.inf, 1, 1), scale_factor=2, mode=mode).get().ravel()
    assert y.tolist() == (
        [1] * 4 + [np.inf] * 2 + [1] * 4 if mode == "nearest" else [1] * 3 + [np.inf] * 4 + [1] * 3
    )
    dx = upsample_backward(line(np.inf, 0, 0, 0, 0, 0), (1, 1, 3), mode=mode)
    assert dx.get().ravel().tolist() == [np.inf, 0, 0]


def test_the_backward_pass_follows_the_forward_where_float32_skips_positions(any_driver):
    """Beyond 2²³ outputs, i + 0.5 is no longer a float32."""
    inputs, outputs = 1000, 9_000_001
    y = upsample(line(*range(inputs)), outputs, mode="nearest-exact")
    counts = upsample_backward(pz.ones(y.shape), (1, 1, inputs), mode="nearest-exact")
    assert counts.get().ravel().tolist() == np.bincount(y.get().ravel().astype(np.int32)).tolist()


@pytest.mark.parametrize(
    ("settings", "error", "text"),
    [
        ({}, ArgumentError, "either size or scale_factor"),
        ({"size": 4, "scale_factor": 2}, ArgumentError, "either size or scale_factor"),
        ({"size": 4, "mode": "cubic"}, ArgumentError, "got 'cubic'"),
        ({"size": 4, "align_corners": False}, ArgumentError, "not 'nearest'"),
        ({"size": 4, "recompute_scale_factor": True}, ArgumentError, "needs a scale_factor"),
        ({"scale_factor": -2}, ArgumentError, "positive"),
        ({"size": 2.5}, DTypeError, "size must be an integer"),
        ({"size": 4, "mode": "trilinear"}, ArgumentError, "3 spatial axes, got shape"),
    ],
    ids=str,
)
def test_bad_settings_are_named(any_driver, settings, error, text):
    with pytest.raises(error, match=text):
        Upsample(**settings)(pz.zeros((1, 1, 4, 4)))
