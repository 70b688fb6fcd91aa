"""Inputs that toolkits get wrong and that a check record cannot express."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels


def floats(values):
    return pz.to_device(np.array(values, np.float32))


def test_a_long_sum_keeps_its_digits(driver):
    assert float(pz.full(20_000_000, 0.1).sum()) == pytest.approx(2e6, rel=2e-5)
    driver.pool.release()


def test_argmax_takes_the_first_nan_and_a_valid_place_among_infinities(driver):
    x = floats([[1, np.nan, 5, np.nan], [-np.inf] * 4, [0, np.inf, np.inf, 1]])
    assert kernels.argmax(x, 1).get().tolist() == [1, 0, 1]
