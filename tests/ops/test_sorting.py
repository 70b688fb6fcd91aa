"""Sorts, searches and running sums, against NumPy."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import Case
from puzzlelib.checks.record import normal as drawn
from puzzlelib.checks.records.movement.sorting import in_order
from puzzlelib.errors import ArgumentError, DTypeError, GradientError, OutOfRangeError
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal

SPECIAL = np.float32([2, np.nan, -0.0, np.inf, 0, -np.nan, -np.inf, 2, -1e-40, -0.0])
DTYPES = np.float16, pz.bfloat16, np.float64, np.int8, np.int16, np.int32, np.int64, np.uint8, np.bool_


def whole(*shape, low=-9, high=10):
    return np.random.default_rng(shape).integers(low, high, shape)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("copies", [1, pytest.param(300, marks=pytest.mark.full)])
def test_nan_is_the_largest_and_zeros_keep_their_signs(driver, descending, copies):
    x = np.tile(SPECIAL, copies)
    values, indices = in_order(x, 0, x.size, descending)
    assert_same(pz.argsort(pz.to_device(x), descending=descending), indices)
    assert pz.sort(pz.to_device(x), descending=descending).get().tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (pz.sort, np.sort),
        (lambda x: pz.sort(x, 0, True), lambda x: -np.sort(-x, 0)),
        (lambda x: pz.sort(x, None), lambda x: np.sort(x, None)),
        (lambda x: x.topk(2, 1).values, lambda x: -np.sort(-x, 1)[:, :2]),
        (lambda x: pz.topk(x.T, 1, largest=False)[0], lambda x: x.T.min(-1, keepdims=True)),
        (lambda x: x.cumsum(), None),
        (lambda x: x.cumsum(1), None),
        (lambda x: x.cumprod(-1), None),
        (lambda x: x.cumprod(0), None),
    ],
)
def test_values_and_gradients(any_driver, ours, reference):
    check_gradients(ours, normal(3, 4, 5), reference=reference)


def test_the_gradient_of_a_product_with_zeros(any_driver):
    x = np.float32([[2, 0, 3, 4, 5], [0, 2, 0, 3, 1], [1, 2, 3, 4, 0]])
    check_gradients(lambda x: x.cumprod(1), x)


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "k"),
    [((1, 50_000), 50), ((3, 9000), 512), ((2, 4097), 513), ((2, 2048), 2048), ((5000, 8), 2), ((9, 65), 1)],
    ids=str,
)
def test_the_largest_of_long_rows_and_of_many(driver, shape, k):
    x = np.round(normal(*shape) * 30)
    for actual, expected in zip(pz.topk(pz.to_device(x), k), in_order(x, 1, k, True), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(
    ("shape", "k", "launches"), [((1, 50_000), 50, 2), ((100_000, 64), 8, 1), ((512, 2048), 2048, 1)], ids=str
)
def test_the_launches_of_a_sort_on_a_gpu(shape, k, launches):
    case = Case(drawn(*shape), 1, k, True)
    assert len(dry_run(all_checks()["sort"], case, np.dtype(np.float32), gpu_target("rdna"))) == launches


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "axis"), [((300_001,), 0), ((3000, 70), 0), ((5000, 2), 0), ((40, 3, 900), 1)], ids=str
)
def test_long_and_wide_running_sums(driver, shape, axis):
    x = whole(*shape).astype(np.float32)
    assert_same(pz.to_device(x).cumsum(axis), x.cumsum(axis))


def test_a_long_running_sum_keeps_its_small_terms(any_driver):
    assert_close(pz.full(1 << 19, 0.1).cumsum(), np.arange(1, (1 << 19) + 1) * float(np.float32(0.1)), 3e-5)


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(any_driver, dtype):
    host = whole(2, 2100, low=-3, high=4).astype(dtype)
    x, exact = pz.to_device(host), host.astype(np.float64)
    assert_same(x.argsort(), exact.argsort(kind="stable"))
    assert_same(x.topk(3).values, (-np.sort(-exact)[:, :3]).astype(dtype))
    assert_same(pz.unique(x), np.unique(exact).astype(dtype))
    assert_same(pz.nonzero(x)[1], exact.nonzero()[1])
    assert_same(pz.sort(x[0]).searchsorted(x[1]), np.sort(exact[0]).searchsorted(exact[1]))
    wide = dtype if dtype in DTYPES[:3] else np.int64
    assert_same(x[:, :4].cumsum(1), exact[:, :4].cumsum(1).astype(wide))
    assert_same(x[:, :4].cumprod(0), exact[:, :4].cumprod(0).astype(wide))


@pytest.mark.parametrize("driver", ["plain cpu"], indirect=True)
def test_calls_that_the_dispatch_cache_repeats(driver):
    for seed in range(4):
        host = normal(2100, 3, seed=seed)
        x = pz.to_device(host)
        assert_same(pz.sort(x, 0), np.sort(host, 0))
        assert_same(x.T.topk(3).indices, np.argsort(-host.T)[:, :3])
        assert_close(x.T.cumsum(0), host.T.cumsum(0))


def test_nothing_and_one_element(any_driver):
    none, one = pz.zeros((0, 3)), pz.full((), 2.0)
    assert [y.shape for y in (pz.sort(none, 0), none.argsort(), *none.topk(2))] == [(0, 3)] * 2 + [(0, 2)] * 2
    assert pz.ones((2, 3)).topk(0).indices.shape == (2, 0)
    assert (none.cumsum(0).shape, none.cumprod().shape) == ((0, 3), (0,))
    for y in one.cumsum(), pz.sort(one, None), pz.unique(one):
        assert_same(y, np.float32([2]))
    x = leaf(normal(2, 3))
    x.topk(0).values.sum().backward()
    assert_same(x.grad, np.zeros((2, 3), np.float32))


def test_searches_promote_and_take_numbers(any_driver):
    edges = pz.to_device(np.float32([-1, 0, 0, 2, np.nan]))
    for side in "left", "right":
        assert_same(edges.searchsorted(pz.to_device(SPECIAL), side), edges.get().searchsorted(SPECIAL, side))
    assert_same(pz.searchsorted(edges, 0, "right"), np.int64(3))
    assert_same(pz.searchsorted(pz.arange(5), 2.5), np.int64(3))
    assert_same(pz.searchsorted(pz.arange(5, dtype=np.uint8), 300), np.int64(5))


def test_unique_and_nonzero_as_in_numpy(any_driver):
    host = SPECIAL.reshape(2, 5)
    x = pz.to_device(host)
    values, inverse, counts = pz.unique(x, return_inverse=True, return_counts=True)
    assert np.array_equal(values.get(), np.unique(host), equal_nan=True)
    assert_same(inverse, np.unique(host, return_inverse=True)[1])
    assert_same(counts, np.unique(host, return_counts=True)[1])
    assert_same(pz.unique(x, return_counts=True)[1], counts.get())
    assert_same(pz.stack(pz.nonzero(x)), np.stack(host.nonzero()))


def test_running_sums_are_float32_under_autocast(any_driver):
    with pz.autocast(np.float16):
        assert_same(pz.full(3, 40000, np.float16).cumsum(), np.float32([40000, 80000, 120000]))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: x.topk(5), ArgumentError, "cannot take 5 values"),
        (lambda x: x.topk(-1), ArgumentError, "cannot take -1 values"),
        (lambda x: x.topk(1.5), DTypeError, "k must be an integer"),
        (lambda x: x.argsort(0, "stable"), DTypeError, "descending is True or False"),
        (lambda x: pz.sort(x, 2), OutOfRangeError, "axis 2"),
        (lambda x: pz.cumsum([1, 2]), DTypeError, "x must be a Tensor"),
        (lambda x: x.searchsorted(x[0]), ArgumentError, "as many rows"),
        (lambda x: x[0].searchsorted(x, True), ArgumentError, "side is one of"),
        (lambda x: pz.nonzero(x.sum()), ArgumentError, "0-d"),
        (lambda x: pz.unique(x).sum().backward(), GradientError, "unique has no backward"),
    ],
)
def test_mistakes_are_named(any_driver, call, error, text):
    with pytest.raises(error, match=text):
        call(leaf(normal(3, 4)))


def test_a_search_does_not_round_integers_to_the_floats_beside_them(any_driver):
    large = pz.to_device(np.int64([0, 1, 2, 3]) + 2**30)
    assert [int(large.searchsorted(2**30 + 1.5, side)) for side in ("left", "right")] == [2, 2]
    assert [int(large.searchsorted(number)) for number in (-np.inf, 1e30, np.nan)] == [0, 4, 4]
    halves = pz.to_device(np.float16([2048, np.inf]))
    assert_same(pz.to_device([2048, 2049, 70_000]).searchsorted(halves, "right"), np.int64([1, 3]))
