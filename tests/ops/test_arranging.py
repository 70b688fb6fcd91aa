"""Squeezes, broadcasts, flips, rolls, repeats and triangles, against NumPy."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError
from tests.autograd.oracle import assert_close, assert_same, check_gradients, normal

A = normal(3, 1, 5)
CALLS = {
    "squeeze": lambda lib, x: lib.squeeze(x),
    "squeeze one": lambda lib, x: x.squeeze(-2),
    "expand_dims": lambda lib, x: lib.expand_dims(x, (-1, 0)),
    "broadcast_to": lambda lib, x: lib.broadcast_to(x, (2, 3, 4, 5)),
    "flip": lambda lib, x: lib.flip(x),
    "flip one": lambda lib, x: lib.flip(x, 0),
    "flip of a transposition": lambda lib, x: lib.flip(x.T, (1, 2)),
    "roll": lambda lib, x: lib.roll(x, 4),
    "roll of two": lambda lib, x: lib.roll(x, (1, -7), (0, -1)),
    "roll by one shift": lambda lib, x: lib.roll(x, 2, (0, 2)),
    "repeat": lambda lib, x: lib.repeat(x, 2),
    "repeat along an axis": lambda lib, x: x.repeat(3, axis=0),
    "repeat by counts": lambda lib, x: lib.repeat(x, [2, 0, 1], 0),
    "tril": lambda lib, x: lib.tril(x.reshape(3, 5), 1),
    "triu": lambda lib, x: lib.triu(x.reshape(5, 3), -1),
}


@pytest.mark.full
@pytest.mark.parametrize("name", CALLS)
def test_values_launches_and_gradients(any_driver, name):
    x = pz.to_device(A)
    with pz.profile() as profile:
        assert_same(CALLS[name](pz, x), CALLS[name](np, A))
    assert len(profile.launches) <= ("squeeze" not in name and "expand" not in name)
    check_gradients(lambda x: CALLS[name](pz, x), A, reference=lambda x: CALLS[name](np, x))


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", [bool, np.int64, pz.bfloat16])
def test_other_types(driver, dtype):
    values = (3 * A).astype(dtype)
    for call in CALLS.values():
        assert_same(call(pz, pz.to_device(values)), call(np, values))


@pytest.mark.full
def test_empty_and_single_values(any_driver):
    for array in normal(0, 3), normal(3, 0), np.float32(2):
        for name, *args in ("flip",), ("roll", 2), ("repeat", 2), ("squeeze",), ("expand_dims", 0):
            assert_same(getattr(pz, name)(pz.to_device(array), *args), getattr(np, name)(array, *args))
    assert pz.repeat(pz.to_device(A), 0, 2).shape == (3, 1, 0)
    assert pz.repeat(pz.empty((0, 2)), [], 0).shape == (0, 2)
    assert pz.broadcast_to(pz.to_device(A), (3, 0, 5)).shape == (3, 0, 5)
    assert_same(pz.repeat(pz.to_device(A), pz.to_device(np.int64([0, 2, 1])), 0), A.repeat([0, 2, 1], 0))


@pytest.mark.full
def test_a_broadcast_is_a_copy_that_its_readers_do_not_make(driver):
    row = normal(5)
    x = pz.to_device(row)
    y, expected = x.broadcast_to((3, 5)), np.tile(row, (3, 1))
    with pz.profile() as profile:
        results = y + 1, y.sum(0), y.sum(1), y.T @ y
    assert len(profile.launches) == 4
    for result, wanted in zip(
        results, (expected + 1, expected.sum(0), expected.sum(1), expected.T @ expected), strict=True
    ):
        assert_close(result, wanted)
    x.fill(0)
    y[0] = 7
    expected[0] = 7
    assert_same(y, expected)


def test_numpys_functions_still_compute_on_the_host(any_driver):
    x = pz.to_device(A)
    for function, *args in (np.std,), (np.var, 0), (np.prod,), (np.squeeze,), (np.repeat, 2), (np.round,):
        result = function(x, *args)
        assert isinstance(result, np.ndarray | np.generic)
        assert_same(result, function(A, *args))
    assert isinstance(np.swapaxes(x, 0, 1), pz.Tensor)
    assert_same(np.concatenate([x, A]), np.concatenate([A, A]))


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (ArgumentError, "tile", lambda x: x.repeat(2, 1)),
        (ArgumentError, "tile", lambda x: x.repeat(2)),
        (ArgumentError, "tile", lambda x: x.repeat((2, 1, 1))),
        (ArgumentError, "not be negative, got -1", lambda x: pz.repeat(x, -1)),
        (ArgumentError, "needs 3 repeats or one, got 2", lambda x: pz.repeat(x, [1, 2], 0)),
        (DTypeError, "repeats must be", lambda x: pz.repeat(x, 1.5)),
        (ArgumentError, "only an axis of size 1", lambda x: x.squeeze(0)),
        (OutOfRangeError, "axis 4", lambda x: pz.expand_dims(x, 4)),
        (ArgumentError, "repeated", lambda x: x.flip((0, -3))),
        (ArgumentError, "cannot broadcast", lambda x: x.broadcast_to((1, 5))),
        (ArgumentError, "cannot broadcast", lambda x: x.broadcast_to((1, 4, 5))),
        (ArgumentError, "no negative sizes", lambda x: x.broadcast_to((-1, 4, 5))),
        (DTypeError, "must be a Tensor", lambda x: pz.tril(A)),
    ],
)
def test_a_mistake_is_named(any_driver, error, text, call):
    with pytest.raises(error, match=text):
        call(pz.empty(A.shape))
