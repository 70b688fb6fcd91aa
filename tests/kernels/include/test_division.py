"""Quotients that may be floored, cast or compared are NumPy's on a device that divides as OpenCL allows."""

import functools
import re

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.kernels.sparse.voxels import Cells, voxelize
from puzzlelib.opencl import driver as driver_module
from tests.autograd.oracle import assert_same

# 2.5 ulp are two floats beside the rounded quotient, and five just below a power of two. The operands decide
# the direction and the distance.
LOOSE_DIVISION = """
INLINE realv loose(realv a, realv b) {
#if FLOATING && REAL_BYTES == 4
    const realv exact = a / b;
    const uintv hash = (REINTERPRET(uint, a) * 2654435761u >> 9 ^ REINTERPRET(uint, b)) * 2654435761u >> 16;
    const realv moved = REINTERPRET(real, REINTERPRET(uint, exact) + hash % 11 - 5);
    return ((fabs(exact) > 2 * FLT_MIN) & (fabs(exact) < FLT_MAX / 2)) ? moved : exact;
#else
    return a / b;
#endif
}
"""
FILES = "include/division.cl|include/state.cl|pointwise/elementwise.cl|sparse/voxels.cl"
OPERAND = r"\([^()]*\)|[\w.\[\]]+(?:->[\w\[\]]+)?"


def loosened(source):
    parts = re.split(r"(?m)^(?=#line )", source)
    chosen = [index for index, part in enumerate(parts) if re.match(rf'#line \d+ "({FILES})"', part)]
    for index in chosen:
        parts[index] = re.sub(rf"({OPERAND}) / ({OPERAND})", r"loose(\1, \2)", parts[index])
    if chosen:
        assert "estimate = loose(a, b)" in "".join(parts)
        parts.insert(chosen[0], LOOSE_DIVISION)
    return "".join(parts)


@functools.cache
def loose_driver():
    driver = pz.Driver(schedule="gpu", debug=True)
    obtain = driver.runtime.programs._obtain
    driver.runtime.programs._obtain = lambda kernel: obtain(kernel._replace(source=loosened(kernel.source)))
    return driver


@pytest.fixture(autouse=True)
def loose_device(monkeypatch):
    monkeypatch.setattr(driver_module, "_default", loose_driver())


def divided(a, b):
    a, b = (np.float32(each).ravel() for each in np.broadcast_arrays(a, b))
    with np.errstate(all="ignore"):
        return (pz.to_device(a) / pz.to_device(b)).get(), a / b


def test_whole_quotients_stay_whole():
    quotients, divisors = np.arange(-300, 300)[:, None], np.arange(1, 400)
    assert_same(*divided(quotients * divisors, divisors))


def test_any_quotient_is_correctly_rounded():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 200_000)) * 2.0 ** random.integers(-50, 50, (2, 200_000))
    assert_same(*divided(a, b))


def test_so_are_those_around_a_power_of_two():
    near_one = (np.float32(1).view(np.int32) + np.arange(-40, 40, dtype=np.int32)).view(np.float32)
    values = np.concatenate([near_one, -3 * near_one, near_one * 2.0**60, near_one * 2.0**-60])
    assert_same(*divided(values[:, None], values))


def test_zeros_infinities_and_overflows_are_those_of_ieee():
    values = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1, -3, 3e33, 7e-31])
    actual, expected = divided(values[:, None], values)
    np.testing.assert_array_equal(actual, expected)
    assert_same(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


def test_the_mean_of_equal_integers_is_that_integer():
    values = np.arange(1, 200, dtype=np.float32)
    assert_same(pz.to_device(values[:, None].repeat(49, 1)).mean(1), values)


def test_points_on_the_edges_of_voxels_fall_where_numpy_puts_them():
    cells = Cells((0, -40, -3), (0.05, 0.05, 0.1), (1408, 1600, 40))
    lowest, sides = np.float32(cells.lowest), np.float32(cells.sides)
    edges = np.random.default_rng(0).integers(1, np.array(cells.sizes) - 1, (3000, 3))
    points = np.float32(edges * cells.sides + cells.lowest)
    _, indices, _, ids = voxelize(pz.to_device(points), cells, len(points), 1)
    assert_same(indices.get()[ids.get(), ::-1], np.floor((points - lowest) / sides).astype(np.int32))
