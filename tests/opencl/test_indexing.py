import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError
from tests.autograd.oracle import assert_same, leaf, normal


@st.composite
def cases(draw):
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5) | st.just((3, 37)))
    return shape, draw(hnp.basic_indices(shape, allow_newaxis=True))


def at_an_offset(array):
    """`array` as a view, with the whole that it lies in the middle of."""
    whole = pz.to_device(np.stack([array, array, array]))
    return whole[1], whole


@settings(max_examples=200)
@given(case=cases())
def test_reading_and_its_gradient(driver, case):
    shape, index = case
    a = normal(2, *shape)
    x = leaf(a)
    y = x[1][index]
    assert_same(y, a[1, ...][index])
    dy, expected = normal(*y.shape, seed=1), np.zeros_like(a)
    expected[1, ...][index] = dy
    y.backward(pz.to_device(dy))
    assert_same(x.grad, expected)


@settings(max_examples=200)
@given(case=cases(), kind=st.sampled_from(["number", "tensor", "host", "row"]))
def test_writing(driver, case, kind):
    shape, index = case
    a = normal(*shape)
    x, whole = at_an_offset(a)
    expected, part = a.copy(), a[index].shape
    value = 7 if kind == "number" else normal(*(part[-1:] if kind == "row" else part), seed=1)
    expected[index] = value
    x[index] = pz.to_device(value) if kind in ("tensor", "row") else value
    assert_same(whole, np.stack([a, expected, a]))


@pytest.mark.parametrize(
    ("index", "shared"),
    [
        (np.s_[1:3], True),
        (np.s_[-1], True),
        (np.s_[None, 1:], True),
        (np.s_[::2], False),
        (np.s_[:, 1:], False),
        (np.s_[:, 0], False),
    ],
)
def test_only_slices_of_the_first_axis_share_memory(any_driver, index, shared):
    a = normal(4, 3)
    x = pz.to_device(a)
    part = x[index]
    x.fill(0)
    assert_same(part, np.zeros_like(a[index]) if shared else a[index])


@pytest.mark.parametrize(
    ("target", "source"),
    [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[:, ::-1], np.s_[:]),
        (np.s_[:, 1:], np.s_[:, :-1]),
        (np.s_[::2], np.s_[:150]),
        (np.s_[:], np.s_[1]),
        (np.s_[:], np.s_[:]),
    ],
)
def test_overlapping_writes_read_the_old_values(driver, target, source):
    a = normal(300, 40)
    x = pz.to_device(a)
    x[target] = x[source]
    a[target] = a[source].copy()
    assert_same(x, a)
    x[target] += x[source]
    a[target] += a[source].copy()
    assert_same(x, a)


def test_a_value_is_converted_and_loses_leading_ones(any_driver):
    x = pz.zeros((2, 3))
    x[0] = [1, 2, 3]
    x[1, 1:] = np.float64([[[0.5, 1.5]]])
    assert_same(x, np.float32([[1, 2, 3], [0, 0.5, 1.5]]))
    with pytest.raises(ArgumentError, match=r"\(3,\) and \(2,\)"):
        x[0] = [1, 2]


@pytest.mark.parametrize(
    ("index", "error", "text"),
    [
        (4, OutOfRangeError, "index 4 .* axis 0 of size 4"),
        ((0, -4), OutOfRangeError, "index -4 .* axis 1 of size 3"),
        ((0, 0, 0), OutOfRangeError, "too many"),
        ((..., ...), OutOfRangeError, "too many"),
        (np.s_[::0], ArgumentError, "slice"),
        (np.s_[0.5:], ArgumentError, "slice"),
        (True, DTypeError, "bool"),
        (1.0, DTypeError, "float"),
    ],
)
def test_bad_indices(any_driver, index, error, text):
    x = pz.empty((4, 3))
    with pytest.raises(error, match=text):
        x[index]
    with pytest.raises(error, match=text):
        x[index] = 0
