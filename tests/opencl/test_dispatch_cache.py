"""A call that the dispatch cache repeats must do what its launcher would have done."""

import contextlib
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import puzzlelib as pz
from benchmarks.eager import MODES, operations, python_calls
from puzzlelib import kernels
from puzzlelib.compiler import lazily
from puzzlelib.errors import ArgumentError, DTypeError, GradientError, OutOfRangeError
from puzzlelib.kernels.gemm.choice import PATIENCE, forget_tiles
from puzzlelib.opencl import dispatch_cache
from puzzlelib.opencl.cached_call import CachedCall
from puzzlelib.opencl.intercept import Interceptor
from puzzlelib.opencl.recording import intercepting
from puzzlelib.opencl.transaction import Transaction
from puzzlelib.ops.gemm import linear
from puzzlelib.ops.norms import layer_norm
from puzzlelib.ops.reducing import softmax
from tests.autograd.oracle import normal


@pytest.fixture
def repeats(monkeypatch):
    """The results that came from the cache."""
    results, repeat = [], CachedCall.repeat

    def noting(*args):
        if (result := repeat(*args)) is not NotImplemented:
            results.append(result)
        return result

    monkeypatch.setattr(CachedCall, "repeat", noting)
    return results


def warm(call):
    for _ in range(4):
        call()


def bits(tensor):
    return tensor.dtype, tensor.shape, tensor.get().tobytes()


CALLS = {
    "sum of two": lambda x, y, number: x + y,
    "broadcast": lambda x, y, number: x * y[2],
    "number": lambda x, y, number: number - x,
    "two numbers": lambda x, y, number: pz.where(x < y, number, 2 * number),
    "half": lambda x, y, number: x.astype(np.float16) * number,
    "in place": lambda x, y, number: x.__iadd__(y),
    "function": lambda x, y, number: x.tanh(),
    "reduction": lambda x, y, number: x.mean(axis=1),
    "position": lambda x, y, number: x.argmax(0),
    "product": lambda x, y, number: x @ y,
    "lazy copy": lambda x, y, number: x @ y.T + x.T,
    "linear": lambda x, y, number: linear(x, y, y[1]),
    "softmax": lambda x, y, number: softmax(x),
    "layer norm": lambda x, y, number: layer_norm(x, y[0], y[1], (7,), 1e-5),
    "convolution": lambda x, y, number: kernels.conv(
        x[None, None], y[:3][None, None], padding=((1, 0), (0, 2))
    ),
    "batch norm": lambda x, y, number: kernels.batch_norm(x, y[0], y[1], y[2], None, True)[0],
    "pooling": lambda x, y, number: kernels.max_pool(x[None, None], [2, 2])[0],
    "joining": lambda x, y, number: pz.cat([x, y.T, x[:0].reshape(7, 0), x], 1),
    "splitting": lambda x, y, number: pz.split(x, [2], 1)[1],
    "gathering": lambda x, y, number: x.gather(1, y.argmax(1).reshape(7, 1)),
}


@pytest.mark.parametrize("name", CALLS)
def test_other_values_offsets_and_sharing_give_the_launchers_bits(driver, repeats, name):
    random = np.random.default_rng(0)
    for turn in range(16):
        host, number = normal(2, 3, 7, 7, seed=turn), float(random.normal())
        (i, j), shares = random.integers(0, 3, 2).tolist(), turn % 2
        results = []
        for block in intercepting(Interceptor()), contextlib.nullcontext():
            first, second = map(pz.to_device, host)
            x, y = first[i], (first if shares else second)[j]
            with block:
                result = CALLS[name](x, y, number)
            results.append([(*bits(each), each._storage.version) for each in (result, first, second)])
        assert results[0] == results[1]
    assert len(repeats) >= 4


def test_a_call_with_one_tensor_twice_is_no_model_for_two(any_driver):
    x, y = pz.to_device(normal(5, 3)), pz.to_device(normal(5, 3, seed=1))
    warm(lambda: x + x)
    np.testing.assert_array_equal((x + y).get(), x.get() + y.get())


def test_an_overlapping_operand_is_still_copied_first(any_driver):
    apart, x, expected = pz.zeros(4099), pz.to_device(np.arange(4100)), np.arange(4100)
    apart = apart.astype(x.dtype)
    warm(lambda: apart.__iadd__(x[:-1]))
    for _ in range(4):
        x[1:].__iadd__(x[:-1])
        expected[1:] += expected[:-1].copy()
    np.testing.assert_array_equal(x.get(), expected)


@pytest.mark.parametrize(("dtype", "large"), [(np.uint8, 256), (np.int32, 2**31), (np.int64, 2**63)])
def test_a_number_out_of_range_is_still_refused(any_driver, repeats, dtype, large):
    x = pz.zeros(3, dtype)
    warm(lambda: x + 1)
    assert (x + (large - 1)) is repeats[-1]
    assert repeats[-1].get().tolist() == [large - 1] * 3
    with pytest.raises(ArgumentError, match="out of range"):
        x + large


def test_numbers_keep_their_types_signs_and_overflows(any_driver):
    x, counts = pz.ones(3), pz.ones(3, np.int32)
    warm(lambda: (x * 0.0, counts + 1, x.copy().fill(0.0), x.sum((0,))))
    assert np.signbit((x * -0.0).get()).all()
    assert np.signbit(x.copy().fill(-0.0).get()).all()
    warm(lambda: x.copy().fill(np.nan))
    assert np.signbit(x.copy().fill(-np.nan).get()).all()
    assert np.isposinf((x * 1e300).get()).all()
    assert (counts + 1.0).dtype == np.float32
    with pytest.raises(DTypeError):
        x.sum((0.0,))


def test_a_write_makes_lazy_copies_first_and_is_noticed_by_backward(any_driver):
    x, weight = pz.zeros((3, 3)), pz.modules.Parameter(pz.ones((3, 3)))
    warm(lambda: x.__iadd__(1.0))
    before = x.T
    x += 1.0
    assert (before.get() == 4).all()
    product = (x * weight).sum()
    x += 1.0
    with pytest.raises(GradientError, match="overwritten"):
        product.backward()


def test_a_lazy_copy_that_the_launcher_needs_in_memory_is_made_each_time(any_driver):
    for seed in range(5):
        host = normal(3, 3, seed=seed)
        copy = pz.to_device(host).T
        copy += 1.0
        np.testing.assert_array_equal(copy.get(), host.T + 1)


def test_a_fault_is_passed_on_to_the_thread_that_reads(any_driver, repeats):
    x = pz.ones(3)
    warm(lambda: x * 2.0)
    result = x.gather(0, pz.to_device(np.array([0, 1, 9]))) * 2.0
    assert result is repeats[-1]
    with ThreadPoolExecutor(1) as other, pytest.raises(OutOfRangeError):
        other.submit(result.get).result()


def test_a_repeated_gather_reports_to_the_thread_that_calls(any_driver, repeats):
    x, good, bad = pz.ones(3), pz.to_device(np.array([0, 1, 2])), pz.to_device(np.array([0, 1, 9]))
    warm(lambda: x.gather(0, good).get())

    def elsewhere():
        warm(lambda: x.gather(0, good).get())
        return x.gather(0, bad)

    with ThreadPoolExecutor(1) as other:
        result = other.submit(elsewhere).result()
        assert result is repeats[-1]
        assert x.gather(0, good).get().tolist() == [1, 1, 1]
        with pytest.raises(OutOfRangeError, match="index 9"):
            result.get()


def test_a_launcher_that_works_in_rounds_needs_no_more_memory_when_it_is_called_again(any_driver):
    @dispatch_cache.cached
    def in_rounds(x):
        for _ in range(4):
            x = x + x
        return x

    x, peaks = pz.ones(1 << 19), set()
    for _ in range(4):
        any_driver.pool.reset_peak()
        in_rounds(x)
        peaks.add(any_driver.pool.peak)
    assert len(peaks) == 1


def test_interceptors_see_every_call(any_driver):
    x = pz.zeros(3)
    warm(lambda: (x.__iadd__(1.0), (x * 2.0).exp()))
    with pytest.raises(ZeroDivisionError):
        Transaction().run(lambda: (x.__iadd__(1.0), 1 / 0))
    assert (x.get() == 4).all()
    with pz.profile() as profile:
        x * 2.0
        with lazily(any_driver):
            kept = (x * 2.0).exp()
    assert [each.kernel for each in profile.launches] == ["multiply", "multiply+exp"]
    assert kept.shape == (3,)


def test_a_tensor_of_another_driver_is_still_refused(any_driver):
    x, y = pz.ones(3), pz.ones(3)
    warm(lambda: x + y)
    with pytest.raises(ArgumentError, match="two Drivers"):
        x + pz.empty(3, driver=pz.Driver())


@pytest.mark.parametrize("driver", ["gpu"], indirect=True)
def test_products_are_counted_and_take_their_own_tile_in_time(driver, monkeypatch):
    forget_tiles(driver)
    large, small, weight, kernels = pz.empty((2048, 64)), pz.empty((9, 64)), pz.empty((64, 64)), []
    monkeypatch.setattr(driver.runtime, "dispatch_cache", {})
    monkeypatch.setattr(driver.runtime.programs, "kernel", lambda kernel: None)
    monkeypatch.setattr(driver.runtime, "enqueue", lambda built, kernel, *_: kernels.append(kernel))
    for module in "runtime", "cached_call":
        for name in "set_buffers", "set_values":
            monkeypatch.setattr(f"puzzlelib.opencl.{module}.{name}", lambda *_: None)
    large @ weight
    flops = driver.runtime.flops
    for _ in range(PATIENCE + 4):
        small @ weight
    assert driver.runtime.flops - flops == (PATIENCE + 4) * 2 * 9 * 64 * 64
    assert kernels[0] == kernels[PATIENCE - 1] != kernels[-1]


def test_the_cache_is_bounded_and_keeps_neither_memory_nor_its_driver(monkeypatch):
    monkeypatch.setattr(dispatch_cache, "_MOST_KEYS", 8)
    driver = pz.Driver(schedule="cpu", debug=False)
    for size in range(2, 20):
        warm(lambda x=pz.empty(size, driver=driver): x + x)  # noqa: B008
    assert 0 < len(driver.runtime.dispatch_cache) <= 8
    assert driver.pool.live == 0
    reference = weakref.ref(driver)
    gc.disable()
    try:
        del driver
        assert reference() is None
    finally:
        gc.enable()


@pytest.fixture(scope="module")
def quick():
    return pz.Driver(schedule="cpu", debug=False)


LONGER = {
    "pz.cat([x, y])": 25,
    "x.gather(1, places)": 31,
    "LayerNorm, in a net": 28,
    "Conv2d, in a net": 36,
    "BatchNorm2d, in a net": 50,
    "MaxPool2d, in a net": 36,
    "ReLU, by itself": 42,
}


@pytest.mark.parametrize("mode", MODES)
def test_an_operation_takes_few_python_calls(quick, mode):
    for name, (call, count) in operations(quick, mode == "recorded").items():
        with pz.no_grad() if mode == "no_grad" else contextlib.nullcontext():
            warm(call)
            most = LONGER.get(name, 21 if count > 1 else 19 if mode == "recorded" else 16)
            assert python_calls(call) <= most * count, name
