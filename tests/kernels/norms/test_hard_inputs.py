"""Inputs that toolkits get wrong and that a check record cannot express."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.errors import ArgumentError

random = np.random.default_rng


def floats(values):
    return pz.to_device(np.array(values, np.float32))


def test_variance_does_not_cancel_at_a_large_mean(driver):
    x = (1000 + 0.01 * random(0).standard_normal((9, 3, 31, 33))).astype(np.float32)
    _, _, inverse_std = kernels.batch_norm(pz.to_device(x), None, None, training=True, eps=0)
    np.testing.assert_allclose(
        inverse_std.get(), 1 / x.astype(np.float64).std((0, 2, 3)), rtol=1e-5, equal_nan=False
    )


def test_batch_norm_on_one_value_leaves_the_running_statistics(any_driver):
    mean, variance = floats([1, 2]), floats([3, 4])
    with pytest.raises(ArgumentError, match="more than one value"):
        kernels.batch_norm(pz.ones((1, 2, 1, 1)), mean, variance, training=True)
    assert (mean.get().tolist(), variance.get().tolist()) == ([1, 2], [3, 4])
