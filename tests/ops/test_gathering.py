"""Indexing with arrays, gather, joining and cutting, arange and one_hot."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError
from tests.autograd.oracle import assert_close, assert_same, check_gradients, normal

ROWS, COLUMNS = np.array([[2], [0], [-1]]), np.array([1, 1, -4, 3])


@pytest.mark.parametrize(
    "key",
    [
        [2, 0, 2],
        np.s_[:, COLUMNS],
        np.s_[1:, None, ::2, ROWS],
        np.s_[ROWS, COLUMNS],
        np.s_[..., ROWS, COLUMNS],
        np.s_[ROWS, 1:3, COLUMNS],
        np.s_[1, :, COLUMNS],
        np.s_[:, ROWS, ..., COLUMNS],
        np.s_[:, ROWS, None, COLUMNS],
        np.s_[range(3), [3, 0, 1], -1],
        np.s_[:, []],
    ],
    ids=str,
)
def test_arrays_index_as_in_numpy(any_driver, key):
    check_gradients(lambda x: x[key], normal(3, 4, 5))


@pytest.mark.parametrize("dtype", [np.int64, np.bool_, np.float16])
def test_tensors_index_any_dtype(driver, dtype):
    x = (np.arange(12).reshape(3, 4) * (2**40 + 1 if dtype == np.int64 else 1)).astype(dtype)
    assert_same(pz.to_device(x)[pz.to_device(ROWS), pz.to_device(COLUMNS)], x[ROWS, COLUMNS])


def test_gather_adds_up_repeats(driver):
    indices = np.array([[0, 0, 3, 0, 1], [2, 2, 2, 2, 2]])
    reference = lambda x: np.take_along_axis(x[:2], indices, 1)  # noqa: E731
    check_gradients(lambda x: pz.gather(x, -1, indices), normal(3, 4), reference=reference)


@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (lambda x: pz.tile(x, (2, 1, 3)), lambda x: np.tile(x, (2, 1, 3))),
        (
            lambda x: pz.cat(pz.split(x, [1, 3], 1)[::-2], 1),
            lambda x: np.hstack(np.split(x, [1, 3], 1)[::-2]),
        ),
        (lambda x: pz.stack(pz.split(x, 2, -1), 1), lambda x: np.stack(np.split(x, 2, -1), 1)),
        (lambda x: x.swapaxes(0, -1), None),
        (lambda x: x * ((x > -1) & ~(x > 1) | (x < -1.2)), None),
    ],
)
def test_joining_and_cutting(any_driver, ours, reference):
    check_gradients(ours, normal(3, 4), reference=reference)


@pytest.mark.parametrize("bounds", [(5,), (0,), (2, 9, 3), (3, -4, -2), (5, 2), (2**60, 2**60 + 3)])
def test_whole_ranges(any_driver, bounds):
    assert_same(pz.arange(*bounds), np.arange(*bounds))


def test_fractional_ranges(any_driver):
    assert pz.arange(2.5).dtype == np.float32
    assert_close(pz.arange(-1, 1, 0.1), np.arange(-1, 1, 0.1))


def test_one_hot(any_driver):
    assert_same(pz.one_hot([2, 0], 3), np.float32([[0, 0, 1], [1, 0, 0]]))
    assert_same(
        pz.one_hot(pz.to_device([2, 0]), 3, 0.75, 0.125, axis=0), np.float32([[1, 6], [1, 1], [6, 1]]) / 8
    )
    assert_same(pz.one_hot(1, 2, dtype=bool), [False, True])


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: x[[0, 3]], OutOfRangeError, "index 3 is out of range for an axis of size 3"),
        (lambda x: x[pz.to_device([0]), pz.to_device([4])], OutOfRangeError, "index 4 .* size 4"),
        (lambda x: x[[0, 1], [0, 1, 2]], OutOfRangeError, "do not broadcast"),
        (lambda x: x.gather(0, x > 0), DTypeError, "bool mask"),
        (lambda x: x[[0.5]], DTypeError, "must be integers"),
        (lambda x: x.gather(0, [[-1]]), OutOfRangeError, "index -1"),
        (lambda x: x.gather(0, [0]), ArgumentError, "axes of x"),
        (lambda x: pz.one_hot(pz.to_device([5]), 5), OutOfRangeError, "index 5"),
        (lambda x: pz.one_hot([1], 5, 0.5, dtype=int), DTypeError, "0.5"),
        (lambda x: pz.arange(0, 1, 0.5, int), DTypeError, "cannot be stored"),
        (lambda x: pz.arange(300, dtype=np.uint8), ArgumentError, "299 is out of range"),
    ],
)
def test_mistakes_are_named(any_driver, call, error, text):
    with pytest.raises(error, match=text):
        call(pz.ones((3, 4))).get()


@pytest.mark.parametrize("axis", [0, 1])
def test_an_index_that_is_broadcast_along_rows_is_read_once_a_row(any_driver, axis):
    chosen = np.array([[2, 0], [2, 2], [1, 0]])[:, : 1 + axis, None]
    every = np.broadcast_to(chosen, (3, 2, 5))
    for _ in range(3):  # the dispatch cache repeats the last
        indices = pz.to_device(chosen).broadcast_to(every.shape)
        check_gradients(
            lambda x, indices=indices: x.gather(axis, indices),
            normal(3, 3, 5),
            reference=lambda x: np.take_along_axis(x[:, : 2 + axis], every, axis),
        )
        assert indices._storage.lazy_copy
    with pytest.raises(OutOfRangeError, match="index 2"):
        pz.ones((2, 5)).gather(0, pz.to_device(chosen[:, 0]).broadcast_to((3, 5))).get()


def test_a_tensor_in_a_slice_says_what_to_write(any_driver):
    with pytest.raises(ArgumentError, match=r"int\(n\)"):
        pz.ones(3)[: pz.to_device(2)]
