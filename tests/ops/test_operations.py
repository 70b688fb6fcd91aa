"""Values and gradients of every recorded Tensor operation, against NumPy."""

import numpy as np
import pytest

import puzzlelib as pz
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal

M = (4, 3)


def case(name, function, *shapes, full=False):
    return pytest.param(function, shapes, id=name, marks=pytest.mark.full if full else ())


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        case("add", lambda a, b: a + b, M, M),
        case("add a row", lambda a, b: a + b, M, (3,)),
        case("add across", lambda a, b: a + b, (2, 1, 3), (4, 1), full=True),
        case("add 0-d", lambda a, b: a + b, (), ()),
        case("add to empty", lambda a, b: a + b, (0, 3), (1, 3)),
        case("subtract", lambda a, b: a - b, M, (1, 3)),
        case("multiply", lambda a, b: a * b, M, (3,)),
        case("multiply by 0-d", lambda a, b: a * b, M, (), full=True),
        case("square", lambda a: a * a, M),
        case("divide", lambda a, b: a / b, M, M),
        case("divide by a column", lambda a, b: a / b, M, (4, 1), full=True),
        case("power", lambda a, b: abs(a) ** b, M, M),
        case("numbers on the right", lambda a: ((a + 1 - 0.5) * 3 / 2) ** 2, M, full=True),
        case("numbers on the left", lambda a: 1 + 3 * (1 - 2 / 2**a), M, full=True),
        case("negative", lambda a: -a, M),
        case("mask", lambda a: a * (a > 0), M, full=True),
        case("reshape", lambda a: a.reshape(2, -1)[1], M),
        case("transpose", lambda a: a.transpose(1, 2, 0), (2, 3, 4)),
        case("slices", lambda a: a[1:, ::-2] + a[:-1, :2], M),
        case("copy", lambda a: a.copy(), M),
        case("sum", lambda a: a.sum(), M),
        case("sum of rows", lambda a: a.sum(0), M),
        case("sum of two axes", lambda a: a.sum((2, 0), keepdims=True), (2, 3, 4)),
        case("sum of no axes", lambda a: a.sum(()), M, full=True),
        case("sum of 0-d", lambda a: a.sum(), (), full=True),
        case("mean", lambda a: a.mean(), M),
        case("mean of columns", lambda a: a.mean(-1, keepdims=True), M),
        case("max", lambda a: a.max(1), M),
        case("max of all", lambda a: a.max(), M, full=True),
        case("min", lambda a: a.min(0, keepdims=True), M, full=True),
        case("matrix @ matrix", lambda a, b: a @ b, M, (3, 5)),
        case("stack @ matrix", lambda a, b: a @ b, (2, 4, 3), (3, 5)),
        case("matrix @ stack", lambda a, b: a @ b, M, (2, 3, 5), full=True),
        case("stack @ stack", lambda a, b: a @ b, (2, 1, 4, 3), (3, 3, 5), full=True),
        case("vector @ stack", lambda a, b: a @ b, (3,), (2, 3, 5), full=True),
        case("stack @ vector", lambda a, b: a @ b, (2, 4, 3), (3,), full=True),
        case("vector @ vector", lambda a, b: a @ b, (3,), (3,), full=True),
        case("empty @ matrix", lambda a, b: a @ b, (0, 3), (3, 5), full=True),
    ],
)
def test_against_numpy(driver, function, shapes):
    check_gradients(function, *(normal(*shape, seed=seed) for seed, shape in enumerate(shapes)))


def test_equal_extremes_share_the_gradient(any_driver):
    x = leaf(np.float32([[2, 7, 7], [5, 1, 0]]))
    x.max(1).backward(pz.to_device(np.float32([3, 4])))
    assert_same(x.grad, np.float32([[0, 1.5, 1.5], [4, 0, 0]]))


def test_gradients_at_zero_are_finite(any_driver):
    base, exponent = leaf(np.zeros(3, np.float32)), leaf(np.float32([0, 1, 2]))
    dy = pz.to_device(np.float32([3, 4, 5]))
    (base**exponent + abs(base)).backward(dy)
    assert_same(base.grad, np.float32([0, 4, 0]))
    assert_same(exponent.grad, np.zeros(3, np.float32))


def test_a_gradient_has_its_tensors_dtype(any_driver):
    x, dy = leaf(normal(*M)), normal(*M, seed=1).astype(np.float16)
    x.astype(np.float16).backward(pz.to_device(dy))
    assert_same(x.grad, dy.astype(np.float32))
    assert not x.astype(np.int32).requires_grad


@pytest.mark.full
@pytest.mark.parametrize("function", [lambda a, b: a * b, lambda a, b: a @ b], ids=["*", "@"])
def test_mixed_floats(any_driver, function):
    a, b = normal(3, 3), normal(3, 3, seed=1).astype(np.float64)
    assert function(pz.to_device(a), pz.to_device(b)).dtype == np.float64
    check_gradients(function, a, b)


@pytest.mark.full
def test_the_mean_of_more_halves_than_a_half_can_count(any_driver):
    x = leaf(np.full(2**17, 3, np.float16))
    mean = x.mean()
    mean.backward(pz.to_device(np.float16(1024)))
    assert_same(mean, np.float16(3))
    assert_close(x.grad, np.full(x.shape, 2**-7))


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.full)])
def test_a_zero_base_does_not_disturb_its_neighbours_powers(driver, dtype):
    a, dy = np.maximum(normal(1000) + 1, 0).astype(dtype), normal(1000, seed=1).astype(dtype)
    x = leaf(a)
    y = x ** pz.to_device(np.full_like(a, 3))
    y.backward(pz.to_device(dy))
    assert_close(y, a**3)
    assert_close(x.grad, 3 * a**2 * dy)
