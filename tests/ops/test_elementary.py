"""Quotients, bits and the functions of one Tensor, against NumPy."""

import math
import operator
import pickle

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.errors import ArgumentError, DTypeError, GradientError
from puzzlelib.ops.pointwise.quotients import trunc_divide, trunc_mod
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal

full, sweep = pytest.mark.full, pytest.mark.sweep

NAMES = "abs sign floor ceil round trunc square reciprocal log1p expm1 log2 log10 exp2"
NAMES += " tan asin acos atan sinh cosh asinh acosh atanh"
UNARY = {name: getattr(np, name) for name in NAMES.split()} | {"erf": np.vectorize(math.erf)}
# Side by side, since a vector form may let one component spoil another.
HARD = [1e-20, 1e30, -1e-7, np.inf, 0.3, np.nan, -0.0, -np.inf, 0.5, -1, 1, 1.5, -2.5, 80, -1e6, 3e-5, 0, 2.5]
BINARY = "floordiv", "mod", "and", "or", "xor", "lshift", "rshift"


def assert_alike(actual, expected, tolerance=0.0, name=""):
    """NaN must be where NumPy has it, and each other element is judged by itself."""
    np.testing.assert_allclose(actual.get(), expected, tolerance, equal_nan=True, strict=True, err_msg=name)


def expected_of(function, *arrays):
    with np.errstate(all="ignore"):
        return function(*arrays)


@pytest.mark.parametrize(
    "dtype", [pytest.param(np.float32, marks=full), pytest.param(np.float64, marks=sweep)]
)
def test_hard_values_of_fused_functions(driver, dtype):
    x, names = np.array(HARD, dtype), list(UNARY)
    for some in names[:12], names[12:]:
        with pz.profile() as profile:
            results = kernels.fuse(lambda x, some=some: [getattr(x, name)() for name in some])(
                pz.to_device(x)
            )
        assert len(profile.launches) == 1
        for name, y in zip(some, results, strict=True):
            expected = expected_of(lambda x, name=name: UNARY[name](x.astype(float)).astype(dtype), x)
            assert_alike(y, expected, 16 * np.finfo(dtype).eps, name)


@sweep
@pytest.mark.parametrize("name", UNARY)
def test_a_function_and_its_gradient(any_driver, name):
    x = np.float32([0.1, 0.35, 0.7, 0.9]) + (name == "acosh")
    check_gradients(getattr(pz, name), x, reference=UNARY[name])


def test_functions_can_be_pickled():
    assert all(pickle.loads(pickle.dumps(getattr(pz, name))) is getattr(pz, name) for name in UNARY)


@full
def test_integers_stay_whole(any_driver):
    values = np.int64([2**62 + 1, -3, 0])
    x = pz.to_device(values)
    for function in pz.floor, pz.ceil, pz.round, pz.trunc:
        assert_same(y := function(x), values)
        y.fill(0)
    assert_same(x.sign(), np.sign(values))
    assert_same(x[1:].square(), values[1:] ** 2)
    assert_same(x.isinf(), np.zeros(3, bool))


@full
def test_nan_and_infinities_are_found(driver):
    x = np.float32(HARD)
    assert_same(pz.isnan(pz.to_device(x)), np.isnan(x))
    assert_same(pz.isinf(pz.to_device(x)), np.isinf(x))


@full
def test_a_fused_half_is_infinite_where_it_would_be_stored_so(any_driver):
    assert_same(kernels.fuse(lambda x: (x * x).isinf())(pz.to_device(np.float16([3, 300]))), [False, True])


@pytest.mark.parametrize(
    "dtype", [pytest.param(np.float32, marks=full), pytest.param(np.float64, marks=sweep)]
)
def test_every_pair_of_hard_floats(driver, dtype):
    values = np.array([0, -0.0, 1, -1, 0.1, -0.1, 49, -7.5, 1e-10, 3e9, np.inf, -np.inf, np.nan], dtype)
    a, b = (each.ravel() for each in np.meshgrid(values, values))
    fused = kernels.fuse(lambda a, b: (a // b, a % b, trunc_mod(a, b), pz.atan2(a, b)))
    results = fused(pz.to_device(a), pz.to_device(b))
    for y, function in zip(results, (np.floor_divide, np.mod, np.fmod, np.atan2), strict=True):
        expected = expected_of(function, a, b)
        assert_alike(y, expected, 6 * np.finfo(dtype).eps * (function is np.atan2), function.__name__)
        assert_same(np.signbit(y.get()[expected == 0]), np.signbit(expected[expected == 0]))


@full
def test_gradients_of_quotients_and_angles(any_driver):
    a, b = 3 * normal(3, 5), normal(3, 5, seed=1)
    check_gradients(lambda a, b: a % b + a // b, a, b)
    check_gradients(
        lambda a, b: trunc_mod(a, b) + trunc_divide(a, b),
        a,
        b,
        reference=lambda a, b: np.fmod(a, b) + np.trunc(a / b),
    )
    check_gradients(pz.atan2, a, b, reference=np.atan2)
    y, x = leaf(np.float32([0, 3e30])), leaf(np.float32([0, 4e30]))
    pz.atan2(y, x).backward(pz.ones(2))
    assert_close(y.grad, [0, 0.16e-30])
    assert_close(x.grad, [0, -0.12e-30])


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("dtype", [pytest.param(np.int32, marks=full), pytest.param(np.uint8, marks=sweep)])
def test_an_operator_in_its_three_forms(any_driver, name, dtype):
    function, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"i{name}")
    values = np.array([7, -7, 0, 3, 100]).astype(dtype)
    x = pz.to_device(values)
    assert_same(function(x, 3), function(values, 3))
    assert_same(function(3, x), expected_of(function, 3, values))
    assert in_place(x, 3) is x
    assert_same(x, function(values, 3))


@sweep
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int64, bool])
def test_inversion_and_mixed_types(any_driver, dtype):
    values = np.array([0, 1, 100, -1]).astype(dtype)
    assert_same(~pz.to_device(values), ~values)
    assert_same(pz.to_device(values) & pz.to_device(np.int32([6])), values & np.int32([6]))


@full
def test_a_mask_is_replaced_and_not_overwritten(any_driver):
    x = leaf(np.float32([1, 2, 3]))
    mask = x > 1
    y = pz.where(mask, x, 0)
    mask &= x < 3
    y.backward(pz.ones(3))
    assert_same(mask, [False, True, False])
    assert_same(x.grad, np.float32([0, 1, 1]))


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (DTypeError, "integers and bools, got float32", lambda: pz.empty(2) & 1),
        (DTypeError, "integers and bools, got float32", lambda: ~pz.empty(2)),
        (DTypeError, "integers and bools", lambda: operator.ilshift(pz.empty(2, np.int32), 1.0)),
        (DTypeError, "mod is not defined for bool", lambda: pz.empty(2, bool) % True),
        (DTypeError, "cannot be stored in place", lambda: operator.ifloordiv(pz.empty(2, np.int32), 0.5)),
        (ArgumentError, "out of range for uint8", lambda: pz.empty(2, np.uint8) | 256),
        (DTypeError, "must be a Tensor", lambda: pz.floor(1.5)),
        (GradientError, "no_grad", lambda: operator.imod(leaf(normal(2)), 2)),
    ],
)
def test_a_mistake_is_named(any_driver, error, text, call):
    with pytest.raises(error, match=text):
        call()
