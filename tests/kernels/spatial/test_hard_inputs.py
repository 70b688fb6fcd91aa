"""Inputs that toolkits get wrong and that a check record cannot express."""

import numpy as np

import puzzlelib as pz
from puzzlelib import kernels


def floats(values):
    return pz.to_device(np.array(values, np.float32))


def test_a_window_of_minus_infinity_sends_its_gradient_to_one_of_its_pixels(driver):
    y, indices = kernels.max_pool(pz.full((1, 1, 2, 2), -np.inf), 2)
    dx = kernels.max_pool_backward(floats([[[[3]]]]), indices, (1, 1, 2, 2), 2)
    assert (float(y), dx.get().ravel().tolist()) == (-np.inf, [3, 0, 0, 0])
