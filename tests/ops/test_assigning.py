"""Masks, writes at indices, the gradients of writes, and scatters."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, DTypeError, GradientError, OutOfRangeError
from puzzlelib.opencl import recording
from puzzlelib.opencl.intercept import Interceptor
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal
from tests.compiler.twins import Net

pytestmark = pytest.mark.usefixtures("any_driver")

X = normal(3, 4, 5)
MASK, ROWS, COLUMNS = X > 0, np.array([[2], [0], [-1]]), np.array([1, 1, -4, 3])
THREE, FOUR, FIVE = (np.arange(size) % 3 != 1 for size in (3, 4, 5))
MASK_KEYS = {
    "all axes": MASK,
    "two axes": MASK[..., 0],
    "last axes": np.s_[..., MASK[0]],
    "cut": np.s_[1:, FOUR, None, ::2],
    "beside an integer": np.s_[1, FOUR],
    "apart from an integer": np.s_[1, :, FIVE],
    "beside an array": np.s_[THREE, [3, 0]],
    "two masks": np.s_[THREE, :, np.arange(5) < 2],
    "never true": np.zeros(3, bool),
    "no axes": np.array(True),
}
KEYS = MASK_KEYS | {
    "everything": ...,
    "a row": 1,
    "slices": np.s_[:, 1:, ::-2],
    "a list of bool": [True, False, True],
    "repeats": np.s_[:, COLUMNS],
    "arrays that broadcast": np.s_[ROWS, COLUMNS],
    "arrays apart": np.s_[ROWS, 1:3, COLUMNS],
    "no indices": np.s_[:, []],
}


def on_device(key):
    if isinstance(key, tuple):
        return tuple(map(on_device, key))
    return pz.to_device(key) if isinstance(key, np.ndarray) else key


def written(x, key, value):
    y = x.copy()
    y[on_device(key) if isinstance(x, pz.Tensor) else key] = value
    return y


@pytest.mark.parametrize("key", MASK_KEYS.values(), ids=MASK_KEYS)
def test_masks_read_as_in_numpy(key):
    check_gradients(lambda x: x[on_device(key)], X, reference=lambda x: x[key])
    assert_same(pz.to_device(X)[key], X[key])


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_writes_and_their_gradients(key):
    shape = X[key].shape
    check_gradients(lambda x: written(x, key, 7), X)
    for own in {shape, shape[-1:], (*shape[:-1], 1), () if key is MASK else (1, 1, 1, 1)}:
        check_gradients(lambda x, value: written(x, key, value), X, normal(*own, seed=1))
    x = pz.to_device(X)
    x[key] = normal(*shape)
    assert_same(x, written(X, key, normal(*shape)))


@pytest.mark.full
@pytest.mark.parametrize("dtype", [np.int64, np.bool_, np.float16, pz.bfloat16])
def test_writes_into_other_dtypes(dtype):
    host = (X * 3).astype(dtype)
    for key, value in (MASK, 1), (MASK, 2 * X[MASK]), (THREE, X[0] / 2), (COLUMNS[:2], X[:2]):
        ours = pz.to_device(value) if isinstance(value, np.ndarray) else value
        assert_same(written(pz.to_device(host), key, ours), written(host, key, value))


def test_a_write_reads_the_old_values_and_indices():
    x, order, flags = pz.to_device(X), pz.to_device([2, 0, 1]), pz.to_device(MASK[0, :, :4])
    x[order] = x
    assert_same(x, X[[1, 2, 0]])
    order[order] = pz.to_device([7, 8, 9])
    assert_same(order, np.int64([8, 9, 7]))
    flags[:, flags[0]] = False
    assert_same(flags, MASK[0, :, :4] & ~MASK[0, 0, :4])


def test_a_cache_and_a_mask_are_written_in_one_launch_and_without_a_wait():
    class Reads(Interceptor):
        def read(self, tensor):
            raise AssertionError("it waited")

    cache, keys, place, mask = pz.zeros((3, 4, 5)), leaf(X[:, :1]), pz.to_device([2]), pz.to_device(MASK)
    for key, value in (np.s_[:, 1:2], keys), (np.s_[:, place], keys), (mask, 9):
        with pz.no_grad(), pz.profile() as profile, recording.intercepting(Reads()):
            cache[key] = value
        assert len(profile.launches) == 1
    assert_same(cache, np.where(MASK, 9, X[:, :1] * np.float32([[0], [1], [1], [0]])))


def test_a_bad_index_writes_nothing():
    x = pz.zeros((3, 4))
    x[pz.to_device([1, 2]), pz.to_device([4, 0])] = 1
    with pytest.raises(OutOfRangeError, match="index 4 is out of range"):
        pz.synchronize()
    assert np.argwhere(x.get()).tolist() == [[2, 0]]


def filled_in_steps(x):
    y = pz.zeros((4, 3)) if isinstance(x, pz.Tensor) else np.zeros((4, 3))
    y[:, 0] = x[:, 0]
    for step in 1, 2:
        y[:, step] = y[:, step - 1].copy() * x[:, step]
    y[1:] += x[:3]
    y[0] = y[3]
    return y.reshape(-1) * y.sum()


def test_a_plain_tensor_takes_recorded_values():
    check_gradients(filled_in_steps, normal(4, 3))


def test_what_was_computed_before_a_write_keeps_its_gradient():
    def function(x):
        y = x * 2
        before, column = y + 1, y[:, 0].copy()
        y[:, 0] = 5
        return before * y + column[:, None]

    check_gradients(function, normal(4, 3))


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda alias: alias * 2,
        lambda alias: pz.backward(alias, pz.ones(alias.shape)),
        lambda alias: nn.ReLU()(alias),
        lambda alias: pz.zeros(alias.shape).__setitem__(..., alias),
        lambda alias: alias.fill(0),
    ],
)
def test_another_tensor_on_the_memory_sees_the_values_and_is_refused(recorded, use):
    value = leaf(X[0, 0])
    for through_view in False, True:
        base = leaf(X[0]) * 1 if recorded else pz.to_device(X[0])
        view = base[1:]
        (view if through_view else base)[-1] = value
        alias = base if through_view else view
        assert_same(alias.detach()[-1] * 1, X[0, 0])
        with pytest.raises(GradientError, match="shares its memory"):
            use(alias)


def test_a_raw_kernel_loses_no_gradient_through_an_alias():
    base = pz.zeros((2, 5))
    base[0][1:] = leaf(X[0, 0, 1:])
    with pytest.raises(GradientError, match="records nothing"):
        pz.kernels.relu(base)


def test_backward_refuses_a_saved_result_that_was_written():
    y = leaf(X).exp()
    y[0] = 0
    with pytest.raises(GradientError, match=r"exp.*overwritten"):
        y.sum().backward()


def test_a_module_may_write_into_its_input():
    def masking(net, x):
        x[:, 0] = 0
        return x * 3

    net, x = Net(masking), pz.to_device(X[0])
    for _ in range(2):
        net(x)
        assert_same(net.backward(pz.ones((4, 5))), written(np.full((4, 5), 3, np.float32), np.s_[:, 0], 0))
    assert not x.requires_grad
    with pytest.raises(GradientError, match="no_grad"):
        net(leaf(X[0]))


def test_a_cache_in_a_list_keeps_the_record_of_what_a_module_wrote():
    def filling(net, cache, x):
        cache[0][1] = x * net.weight
        return cache[0].sum()

    net, cache = Net(filling, weight=nn.Parameter(X[0, 0])), [pz.zeros((2, 5))]
    (net(cache, pz.to_device(X[0, 1])) + cache[0].sum()).backward()
    assert_close(net.weight.grad, 2 * X[0, 1])


def test_under_autocast_a_write_keeps_the_dtype_of_its_tensor():
    weight, y = leaf(np.eye(5, dtype=np.float32)), pz.zeros((4, 5))
    with pz.autocast(pz.bfloat16):
        y[1:] = pz.ones((3, 5)) @ weight
        y = y.scatter(0, [[0] * 5] * 3, pz.ones((3, 5)) @ weight, "sum")
    y.sum().backward()
    assert_same(y, np.float32([[3], [1], [1], [1]]).repeat(5, 1))
    assert_same(weight.grad, np.full((5, 5), 6, np.float32))


def test_a_buffer_takes_no_recorded_value():
    net = nn.BatchNorm1d(5)
    with pytest.raises(GradientError, match=r"buffer.*no_grad"):
        net.running_mean[:] = net.weight


def test_a_scatter_copies_and_the_last_of_equal_indices_wins():
    indices = np.array([[2, 0, 2], [1, 1, 1]])

    def reference(x, src):
        np.put_along_axis((y := x.copy())[:2], indices, src[:2, :3], 1)
        return y

    check_gradients(
        lambda x, src: x.scatter(1, indices, src), normal(3, 4), normal(4, 5), reference=reference
    )
    assert_same(pz.zeros(3, int).scatter(0, [2, 2, 0], 4, "sum"), np.int64([4, 0, 8]))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: x[MASK[0, :, 0]], OutOfRangeError, r"mask of shape \(4,\) does not fit"),
        (lambda x: x[0, x > 0], OutOfRangeError, "too many indices"),
        (lambda x: written(x, MASK, pz.ones(2)), ArgumentError, r"\(2,\)"),
        (lambda x: written(x.astype(np.int8), MASK, 300), ArgumentError, "300 is out of range"),
        (lambda x: written(x, [3], 0), OutOfRangeError, "index 3"),
        (lambda x: x[0, 0].scatter(0, [0], 1, "amax"), ArgumentError, "reduce is one of"),
        (lambda x: x[0, 0].scatter(0, pz.to_device([-1]), 1, "sum"), OutOfRangeError, "index -1"),
        (lambda x: x[0, 0].scatter(0, [0, 1], pz.ones(1)), ArgumentError, "src needs at least"),
        (lambda x: x.scatter(0, [0], 1), ArgumentError, "axes of x"),
        (lambda x: pz.arange(3).scatter(0, [0], 0.5), DTypeError, "float src"),
        (lambda x: pz.arange(3).scatter(0, [0], 1, "mean"), DTypeError, "a mean"),
    ],
)
def test_mistakes_are_named(call, error, text):
    with pytest.raises(error, match=text):
        call(pz.to_device(X)).get()


@pytest.mark.parametrize(("axis", "reduce"), [(0, None), (1, "mean"), (0, "sum")])
def test_a_scatter_moves_whole_rows_if_its_index_is_broadcast_along_them(axis, reduce):
    chosen = np.array([[2, 0], [2, 2], [1, 0]])[:, : 1 + axis, None]
    indices = pz.to_device(chosen).broadcast_to((3, 2, 5))

    def reference(x, src):
        y, counts = x.copy(), np.ones(x.shape)
        for place in np.ndindex(src.shape):
            to = (*place[:axis], chosen[place[0], place[1] * axis, 0], *place[axis + 1 :])
            y[to] = y[to] + src[place] if reduce else src[place]
            counts[to] += reduce == "mean"
        return y / counts

    x, src = normal(3, 3, 5), normal(3, 2, 5, seed=1)
    check_gradients(lambda x, src: x.scatter(axis, indices, src, reduce), x, src, reference=reference)
    assert indices._storage.lazy_copy
