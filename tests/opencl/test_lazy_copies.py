"""A transposed or sliced Tensor is a copy to its user, and costs none where a kernel takes strides."""

import math
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import puzzlelib as pz
from puzzlelib.checks.dry_run import DryDriver, gpu_target
from puzzlelib.compiler import lazily
from puzzlelib.opencl.lazy_copies import view_of
from puzzlelib.opencl.shapes import contiguous_strides, reshaped_strides
from puzzlelib.opencl.transaction import Transaction

HOST = np.arange(4 * 6 * 5, dtype=np.float32).reshape(4, 6, 5)
VIEWS = {
    "transposed": lambda x: x.transpose(2, 0, 1),
    "every other": lambda x: x[:, ::2],
    "reversed": lambda x: x[::-1, :, ::-2],
    "a slice of a transpose": lambda x: x.transpose(1, 0, 2)[:, 1:, ::-1],
    "a row of a transpose": lambda x: x.transpose(2, 0, 1)[3],
    "a reshaped slice": lambda x: x[:, :, 1:].reshape(24, 2, 2),
}
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def launches(work):
    with pz.profile() as profile:
        result = work()
    return result.get(), len(profile.launches)


@each_view
def test_maps_and_reductions_read_the_source(driver, view):
    x, expected = pz.to_device(HOST), view(HOST)
    for ours, numpys in [
        (lambda: view(x) * view(x), expected * expected),
        (lambda: view(x).sum(0), expected.sum(0)),
        (lambda: view(x).argmax(-1), expected.argmax(-1)),
    ]:
        result, count = launches(ours)
        assert count == 1 and np.array_equal(result, numpys)


def through_pyopencl(x):
    x.to_pyopencl().set(np.zeros(x.shape, x.dtype))


def in_a_trace(x):
    with lazily(x.driver):
        x *= 0


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.fill(0),
        lambda x: x[1:].reshape(-1).fill(0),
        lambda x: x.driver.runtime.upload(x, np.zeros_like(HOST)),
        lambda x: pz.kernels.sgd_update(x, pz.ones(x.shape), lr=1.0),
        through_pyopencl,
        in_a_trace,
    ],
)
def test_it_keeps_its_values_when_the_source_is_overwritten(any_driver, overwrite):
    x = pz.to_device(HOST)
    copy = x.T
    overwrite(x)
    assert np.array_equal((copy + 0).get(), HOST.T) and not np.array_equal(x.get(), HOST)


def test_a_source_that_pyopencl_shares_is_copied_at_once(any_driver):
    x = pz.to_device(HOST)
    outside, copy = x.to_pyopencl(), x.T
    outside.set(np.zeros_like(HOST))
    assert np.array_equal(copy.get(), HOST.T)


def test_a_write_into_it_reaches_its_own_views_and_not_the_source(any_driver):
    x = pz.to_device(HOST)
    copy, expected = x[:, ::2], HOST[:, ::2].copy()
    flat = copy.reshape(-1)
    copy[1] += 1
    expected[1] += 1
    assert np.array_equal(flat.get(), expected.reshape(-1)) and np.array_equal(x.get(), HOST)


@pytest.mark.parametrize("traced", [False, True])
def test_a_tensor_may_take_its_own_transpose(driver, traced):
    host = np.arange(67 * 67, dtype=np.float32).reshape(67, 67)
    x, y = pz.to_device(host), pz.to_device(host)
    with lazily(driver) if traced else pz.no_grad():
        x += x.T
        y[...] = y[::-1]
    assert np.array_equal(x.get(), host + host.T) and np.array_equal(y.get(), host[::-1])


def test_backward_may_use_it_after_the_source_has_changed(any_driver):
    x, weight = pz.to_device(HOST), pz.ones(HOST.T.shape)
    weight.requires_grad = True
    loss = (weight * x.T).sum()
    x.fill(0)
    loss.backward()
    assert np.array_equal(weight.grad.get(), HOST.T)


def test_it_outlives_work_that_fails(any_driver):
    x = pz.to_device(HOST)
    copy = x.T

    def work():
        with lazily(any_driver):
            x.fill(0)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Transaction().run(work)
    assert np.array_equal(copy.get(), HOST.T) and np.array_equal(x.get(), HOST)


def test_small_slices_do_not_keep_many_large_sources(any_driver):
    before = any_driver.pool.live
    kept = [pz.full((256, 256), float(index))[:, 0] for index in range(30)]
    assert any_driver.pool.live - before < 5 * 256 * 256 * 4
    assert [float(each[0]) for each in kept] == list(range(30))


def test_and_none_when_memory_is_short():
    driver = pz.Driver(schedule="cpu", memory_limit=5 << 19)
    kept = [pz.full((512, 512), float(index), driver=driver)[:, 0] for index in range(6)]
    assert [float(each[0]) for each in kept] == list(range(6))


def test_nor_in_a_compiled_call():
    driver = pz.Driver(schedule="cpu", memory_limit=40 << 16)
    kept = [pz.ones((512, 256), driver=driver)[:, 0] for _ in range(4)]
    x = pz.ones((256, 256), driver=driver)
    with lazily(driver):
        results = x + x, x * x, x - x
    assert [float(each.sum()) for each in (*kept, *results)] == [512] * 4 + [2 << 16, 1 << 16, 0]


def test_the_copies_themselves_find_room():
    driver = pz.Driver(schedule="cpu", memory_limit=40 << 16)
    kept = [pz.full((256, 512), float(index), driver=driver)[:64].T for index in range(8)]
    assert [float(each.max()) for each in kept] == list(range(8))


def test_slices_of_a_failed_call_trouble_no_one(any_driver):
    x = pz.to_device(HOST)
    with pytest.raises(KeyboardInterrupt), lazily(any_driver):
        lost = (x + x)[:, :2]
        raise KeyboardInterrupt
    sources = [pz.to_device(HOST) for _ in range(6)]
    assert all(np.array_equal(part.get(), HOST[:, :2]) for part in [each[:, :2] for each in sources])
    with pytest.raises(pz.PuzzleError, match="never computed"):
        lost.get()


def test_more_axes_than_a_kernel_tells_apart(any_driver):
    def swapped(x):
        return x.swapaxes(0, 5).swapaxes(2, 9).swapaxes(7, 11).swapaxes(1, 4) + x.swapaxes(7, 10)

    host = np.arange(1 << 12, dtype=np.float32).reshape((2,) * 12)
    assert np.array_equal(swapped(pz.to_device(host)).get(), swapped(host))


def test_reading_it_does_not_change_its_sum(driver):
    y = pz.to_device(np.random.default_rng(0).standard_normal((300, 500), np.float32)).T
    before = float(y.sum())
    y.get()
    assert float(y.sum()) == before


def test_no_kernel_reads_a_source_that_another_thread_may_write(any_driver):
    x, filled, may_fill = pz.zeros((4, 4)), threading.Event(), threading.Event()
    earlier = x.T

    def fill():
        pz.zeros(1)
        filled.set()
        may_fill.wait()
        x.fill(5)

    @pz.kernels.fuse
    def doubled(a, b):
        may_fill.set()
        producer.join()
        return a + b

    (producer := threading.Thread(target=fill)).start()
    filled.wait()
    assert not doubled(earlier, x.T).get().any()


def places(shape, strides, start=0):
    return start + sum((index * stride for index, stride in zip(np.indices(shape), strides, strict=True)), 0)


def factors(draw, size):
    shape = []
    while size > 1 or draw(st.integers(0, 3)) == 3:
        shape.append(draw(st.sampled_from([n for n in range(size, 0, -1) if size % n == 0])))
        size //= shape[-1]
    return tuple(shape)


@given(st.data())
def test_reshaped_strides_exist_where_numpy_needs_no_copy(data):
    shape = data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    array = np.zeros(shape, np.int8).transpose(data.draw(st.permutations(range(len(shape)))))
    array = array[tuple(slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2]))) for _ in shape)]
    new = factors(data.draw, array.size)
    strides = reshaped_strides(array.shape, array.strides, new)
    assert (strides is not None) == np.shares_memory(array, array.reshape(new))
    if strides is not None:
        assert np.array_equal(np.ravel(places(new, strides)), np.ravel(places(array.shape, array.strides)))


@given(st.data())
def test_any_part_of_a_lazy_copy_names_its_own_elements(data):
    x = pz.empty((4, 6, 3), driver=DryDriver(gpu_target("other")))
    order = data.draw(st.permutations(range(3)))
    expected = places(x.shape, contiguous_strides(x.shape)).transpose(order)
    rows = factors(data.draw, 72)
    first = data.draw(st.integers(0, rows[0] - 1))
    cut = slice(first, data.draw(st.integers(first + 1, rows[0])))
    tensor, shape, strides = view_of(x.transpose(order).reshape(rows)[cut])
    expected = expected.reshape(rows)[cut]
    if tensor._storage is not x._storage:  # it will be copied
        expected = np.arange(72).reshape(rows)[cut]
    assert math.prod(shape) == expected.size
    assert np.array_equal(places(shape, strides, tensor._offset), expected)
