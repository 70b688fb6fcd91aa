"""Inputs that toolkits get wrong and that a check record cannot express."""

import math

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.checks.records.pointwise.random import philox


@pytest.mark.parametrize(
    ("word", "expected"),  # the known answers of the Random123 library
    [
        (0, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        (2**32 - 1, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    ],
)
def test_the_reference_generator_is_philox(word, expected):
    assert tuple(philox([word] * 4, (word, word))) == expected


def test_draws_differ_and_a_seed_repeats_them(any_driver):
    def two_draws():
        pz.manual_seed(5)
        return [kernels.fill_normal(pz.empty(100_000)).get() for _ in range(2)]

    (first, second), again = two_draws(), two_draws()
    assert np.array_equal(first, again[0])
    assert np.array_equal(second, again[1])
    assert max(abs(first.mean()), abs(first.std() - 1), abs(np.corrcoef(first, second)[0, 1])) < 0.01


def test_dropout_of_everything_is_zero(any_driver):
    assert not kernels.dropout(pz.ones(100), 1)[0].get().any()


def test_powers_of_special_values(driver):
    values = np.float32([0, 1, 2, 3, 0.5, 7.25, 1e-40, 1e-30, 1e30, 2**24 - 1, 3e38, np.inf, np.nan])
    values = np.concatenate([values, -values])
    # Each pair beside other special ones, and in vectors of its own.
    a, b = (np.append(each, np.repeat(each, 32)) for each in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        expected = (a.astype(np.float64) ** b).astype(np.float32)
    actual = (pz.to_device(a) ** pz.to_device(b)).get()
    np.testing.assert_allclose(actual, expected, rtol=2e-7, atol=1e-44)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


def test_gelu_keeps_its_digits_in_the_tail(driver):
    x = np.linspace(-10, 10, 2001, dtype=np.float32)
    expected = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
    error = abs(pz.modules.GELU()(pz.to_device(x)).get() - expected)
    assert (error <= abs(expected) * (8e-7 + 4e-8 * x * x)).all()  # the rounding of x² grows with it


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_near_their_zeros_and_far_out(driver, name):
    quarters = np.pi / 2 * np.r_[-4096:4096, 660_000:672_000]
    x = np.float32([*quarters, *np.linspace(-7, 7, 4001), 1e-30, 1e10, 3e38])
    expected = getattr(np, name)(x.astype(np.float64))
    np.testing.assert_allclose(getattr(pz, name)(pz.to_device(x)), expected, rtol=3e-7, equal_nan=False)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "tanh", "sin", "cos"])
def test_a_special_value_leaves_its_neighbours_alone(driver, name, dtype):
    special = np.array([0, 1e-40, 1e30, -1e30, np.inf, -np.inf, np.nan], dtype)[:, None]
    x = np.where(np.arange(16) % 4 == 0, special, np.tile(np.array([0, 1e-30, 0.3, 50], dtype), 4))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(getattr(pz, name)(pz.to_device(x)), expected, rtol=4 * np.finfo(dtype).eps)
