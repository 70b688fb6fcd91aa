import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.errors import ArgumentError
from tests.autograd.oracle import assert_same


@pytest.fixture(autouse=True)
def no_constants(any_driver):
    yield
    kernels.clear_constants()


def test_a_constant_is_filled_once():
    kernels.constant((2, 3), 2.5)
    with pz.profile() as profile:
        again = kernels.constant((2, 3), 2.5)
    assert profile.launches == []
    assert_same(again, np.full((2, 3), 2.5, np.float32))


def test_a_value_for_each_row():
    assert_same(kernels.constant((2, 3), [4, 5], np.int32), np.array([[4] * 3, [5] * 3], np.int32))
    with pytest.raises(ArgumentError, match="one for each row"):
        kernels.constant((2, 3), [1, 2, 3])


def test_a_write_does_not_reach_the_next_caller():
    kernels.constant(4).fill(7)
    assert_same(kernels.constant(4), np.ones(4, np.float32))


def test_the_cache_is_bounded_and_can_be_cleared(any_driver):
    before = any_driver.pool.live
    for value in range(200):
        kernels.constant(1024, value)
    assert any_driver.pool.live - before <= 64 * 4096
    kernels.clear_constants()
    assert any_driver.pool.live <= before


def test_the_views_of_a_shared_array_cover_it():
    flat, views = kernels.shared_array({"weight": (2, 3), "scale": (), "bias": 3})
    for value, view in enumerate(views.values(), start=1):
        view.fill(value)
    assert_same(flat, np.repeat(np.float32([1, 2, 3]), [6, 1, 3]))
