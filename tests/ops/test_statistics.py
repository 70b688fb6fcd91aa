"""Variances, norms, products and log-sum-exp, against NumPy."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DTypeError
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal

full, sweep, INF = pytest.mark.full, pytest.mark.sweep, np.inf

A = normal(3, 4, 5)
REFERENCES = {
    "var": np.var,
    "std": np.std,
    "prod": np.prod,
    "logsumexp": lambda x, **how: np.log(np.exp(x).sum(**how)),
    "norm": lambda x, **how: np.sqrt((x * x).sum(**how)),
}


def with_gradient(function, values, dtype=np.float32):
    x = leaf(np.array(values, dtype))
    y = function(x)
    y.backward(pz.ones(y.shape, y.dtype))
    return y.get(), x.grad.get()


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize(
    ("axis", "keepdims"),
    [
        pytest.param(-1, False, marks=full),
        pytest.param((0, 2), True, marks=full),
        *(pytest.param(axis, False, marks=sweep) for axis in (None, 0)),
    ],
)
def test_values_and_gradients(any_driver, name, axis, keepdims):
    how = {"axis": axis, "keepdims": keepdims}
    check_gradients(lambda x: getattr(pz, name)(x, **how), A, reference=lambda x: REFERENCES[name](x, **how))
    x = pz.to_device(A)
    with pz.profile() as profile:
        y = getattr(x, name)(**how)
    assert len(profile.launches) == 1
    assert_close(y, REFERENCES[name](A, **how))


@sweep
@pytest.mark.parametrize("name", REFERENCES)
def test_views_and_other_types(driver, name):
    reference = REFERENCES[name]
    check_gradients(
        lambda x: getattr(x.T[::-1], name)(axis=1), A, reference=lambda x: reference(x.T[::-1], axis=1)
    )
    counts = np.int32([[3, 1, 4], [-1, 5, 9]])
    y = getattr(pz.to_device(counts), name)(axis=1)
    assert y.dtype == (np.int64 if name == "prod" else np.float32)
    assert_close(y, reference(counts, axis=1))
    assert_close(
        getattr(pz.to_device(A.astype(float)), name)(axis=2), reference(A.astype(float), axis=2), 1e-14
    )
    assert_close(getattr(pz.full((), 2.0), name)(), reference(np.float64(2)))


@full
def test_a_large_mean_cancels_nothing(driver):
    x = 1000 + normal(3, 5000) / 100
    y, dx = with_gradient(lambda x: x.std(1, ddof=1, keepdims=True), x)
    exact = x.astype(float)
    deviation = exact.std(1, ddof=1, keepdims=True)
    assert_close(y, deviation)
    assert_close(dx, (exact - exact.mean(1, keepdims=True)) / deviation / 4999)


@full
def test_no_spread_and_too_few_values(any_driver):
    for function, value in (lambda x: x.std(1), 3), (lambda x: x.norm(2, 1), 0):
        y, dx = with_gradient(function, [[value] * 3] * 2)
        assert_same(y, np.zeros(2, np.float32))
        assert_same(dx, np.zeros((2, 3), np.float32))
    assert np.isnan(pz.ones(1).var(ddof=1).get())
    assert float(pz.to_device(np.float32([1, 2])).var(ddof=3)) == INF
    nothing = pz.empty((2, 0))
    assert np.isnan(nothing.var(1).get()).all()
    for y, value in (nothing.prod(1), 1), (nothing.norm(2, 1), 0), (nothing.logsumexp(1), -INF):
        assert_same(y, np.full(2, value, np.float32))


@full
def test_products_with_zeros(driver):
    rows = [[2, 0, 3], [0, 5, 0], [2, -2, 0.5], [2**-100, 2**-100, 1]]
    y, dx = with_gradient(lambda x: x.prod(1), rows)
    assert_same(y, np.float32([0, 0, -2, 0]))
    assert_same(dx, np.float32([[0, 6, 0], [0, 0, 0], [-1, 1, -4], [2**-100, 2**-100, 0]]))


@full
def test_log_sum_exp_of_infinities(driver):
    rows = [[-INF, -INF, -INF], [-INF, 7, -INF], [INF, 1, INF], [1e30, 1e30, -1e30], [1, np.nan, INF]]
    y, dx = with_gradient(lambda x: x.logsumexp(1), rows)
    assert_same(y[:4], np.float32([-INF, 7, INF, 1e30]))
    assert_same(dx[:4], np.float32([[0, 0, 0], [0, 1, 0], [0.5, 0, 0.5], [0.5, 0.5, 0]]))
    assert np.isnan(y[4]) and np.isnan(dx[4]).all()


@pytest.mark.parametrize(
    "order", [*(pytest.param(each, marks=full) for each in (1, 3, 0.5, -2, INF, -INF, 0))]
)
def test_norms_of_other_orders(any_driver, order):
    check_gradients(lambda x: x.norm(order, 2), A, reference=lambda x: np.linalg.norm(x, order, 2))


@sweep
def test_types_under_autocast(any_driver):
    x = pz.to_device(A.astype(pz.bfloat16))
    with pz.autocast(pz.bfloat16):
        for name, reference in REFERENCES.items():
            y = getattr(x, name)(axis=2)
            assert y.dtype == (pz.bfloat16 if name in ("std", "var") else np.float32)
            assert_close(y.get().astype(float), reference(x.get().astype(float), axis=2), 2**-8)


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (DTypeError, "use ddof", lambda x: x.std(False)),
        (TypeError, "positional", lambda x: x.var(1, True)),
        (DTypeError, "ddof must be a number", lambda x: pz.var(x, ddof="1")),
        (DTypeError, "ord must be a number, got 'fro'", lambda x: x.norm("fro")),
        (ArgumentError, "NaN", lambda x: x.norm(np.nan)),
        (IndexError, "axis 3", lambda x: x.logsumexp(3)),
        (DTypeError, "must be a Tensor", lambda x: pz.prod([1, 2])),
    ],
)
def test_a_mistake_is_named(any_driver, error, text, call):
    with pytest.raises(error, match=text):
        call(pz.empty(A.shape))


def test_nan_counts_as_an_element_that_is_not_zero(any_driver):
    assert float(pz.to_device(np.float32([np.nan, 0, -2])).norm(0)) == 2
