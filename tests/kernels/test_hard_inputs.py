"""Inputs that toolkits get wrong and that a check record cannot express."""

import math

import numpy as np
import pytest

import puzzlelib as pz
from benchmarks import winograd_error
from puzzlelib import kernels
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, dry_run, gpu_target
from puzzlelib.checks.record import Case, normal
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.checks.records.pointwise.random import philox
from puzzlelib.checks.tables import Overrides, overriding
from puzzlelib.errors import ArgumentError, OutOfRangeError
from puzzlelib.kernels.gemm.gpu_schedule import TILES
from puzzlelib.kernels.launch.structs import _divisor
from puzzlelib.opencl.dtypes import FLOAT32

random = np.random.default_rng


def floats(values):
    return pz.to_device(np.array(values, np.float32))


def test_variance_does_not_cancel_at_a_large_mean(driver):
    x = (1000 + 0.01 * random(0).standard_normal((9, 3, 31, 33))).astype(np.float32)
    _, _, inverse_std = kernels.batch_norm(pz.to_device(x), None, None, training=True, eps=0)
    np.testing.assert_allclose(
        inverse_std.get(), 1 / x.astype(np.float64).std((0, 2, 3)), rtol=1e-5, equal_nan=False
    )


def test_batch_norm_on_one_value_leaves_the_running_statistics(any_driver):
    mean, variance = floats([1, 2]), floats([3, 4])
    with pytest.raises(ArgumentError, match="more than one value"):
        kernels.batch_norm(pz.ones((1, 2, 1, 1)), mean, variance, training=True)
    assert (mean.get().tolist(), variance.get().tolist()) == ([1, 2], [3, 4])


def test_a_long_sum_keeps_its_digits(driver):
    assert float(pz.full(20_000_000, 0.1).sum()) == pytest.approx(2e6, rel=2e-5)
    driver.pool.release()


def test_argmax_takes_the_first_nan_and_a_valid_place_among_infinities(driver):
    x = floats([[1, np.nan, 5, np.nan], [-np.inf] * 4, [0, np.inf, np.inf, 1]])
    assert kernels.argmax(x, 1).get().tolist() == [1, 0, 1]


def test_a_window_of_minus_infinity_sends_its_gradient_to_one_of_its_pixels(driver):
    y, indices = kernels.max_pool(pz.full((1, 1, 2, 2), -np.inf), 2)
    dx = kernels.max_pool_backward(floats([[[[3]]]]), indices, (1, 1, 2, 2), 2)
    assert (float(y), dx.get().ravel().tolist()) == (-np.inf, [3, 0, 0, 0])


def test_padding_is_zero_even_beside_nan(driver):
    x = np.ones((2, 1, 5, 5), np.float32)
    x[0, 0, 4, 4] = np.nan
    y = kernels.conv(pz.to_device(x), pz.ones((1, 1, 3, 3)), pz.zeros(1), padding=1).get()
    assert np.argwhere(np.isnan(y)).tolist() == [[0, 0, 3, 3], [0, 0, 3, 4], [0, 0, 4, 3], [0, 0, 4, 4]]


@pytest.mark.parametrize("label", [10, -5, 2**40])
def test_a_bad_label_raises_at_the_next_wait_and_only_once(driver, label):
    scores, labels = pz.zeros((3, 10)), pz.to_device([1, label, 2])
    loss, saved = kernels.cross_entropy(scores, labels)
    gradient = kernels.cross_entropy_backward(pz.ones(()), scores, labels, saved)
    with pytest.raises(OutOfRangeError, match=f"label {label} is out of range for 10 classes"):
        loss.get()
    assert not gradient.get()[1].any()


@pytest.mark.parametrize(
    ("word", "expected"),  # the known answers of the Random123 library
    [
        (0, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        (2**32 - 1, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    ],
)
def test_the_reference_generator_is_philox(word, expected):
    assert tuple(philox([word] * 4, (word, word))) == expected


def test_draws_differ_and_a_seed_repeats_them(any_driver):
    def two_draws():
        pz.manual_seed(5)
        return [kernels.fill_normal(pz.empty(100_000)).get() for _ in range(2)]

    (first, second), again = two_draws(), two_draws()
    assert np.array_equal(first, again[0])
    assert np.array_equal(second, again[1])
    assert max(abs(first.mean()), abs(first.std() - 1), abs(np.corrcoef(first, second)[0, 1])) < 0.01


def test_dropout_of_everything_is_zero(any_driver):
    assert not kernels.dropout(pz.ones(100), 1)[0].get().any()


def test_matmul_refuses_to_overwrite_its_operand(any_driver):
    a = pz.ones((3, 3))
    with pytest.raises(ArgumentError, match="shares memory"):
        kernels.matmul(a, pz.ones((3, 3)), out=a)


def test_multipliers_divide_exactly_up_to_the_largest_index():
    for value in [1, 2, 3, 7, 49, 641, 65_537, 2**30, 2**30 + 1, 2**31 - 1]:
        magic, shift = _divisor(value)["magic"], _divisor(value)["shift"]
        last = (2**31 - 1) // value * value
        for n in {0, value - 1, value, last - 1, last, 2**31 - 1}:
            assert (((n * magic >> 32) + n) & 0xFFFFFFFF) >> shift == n // value


def test_the_stride_phases_of_backward_data_multiply_no_zeros():
    layer, driver = Layer((8, 16, 32, 32), (32, 16, 3, 3), stride=2, padding=1), DryDriver(gpu_target("rdna"))
    driver.run(all_checks()["conv_backward_data"], layer.backward_data(), FLOAT32)
    assert driver.runtime.flops == layer.forward().into(all_checks()["conv"].flops)


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("name", ["forward", "backward_data", "backward_weights"])
def test_smaller_batches_and_images_build_no_new_program(schedule, name):
    driver = DryDriver(gpu_target("rdna")._replace(schedule=schedule))
    check, counts = all_checks()[f"conv_{name}".removesuffix("_forward")], []
    for batch, height, width in [(128, 56, 56), (37, 56, 56), (1, 56, 56), (3, 17, 23)]:
        driver.run(check, getattr(Layer((batch, 64, height, width), (128, 64, 3, 3), 2, 1), name)(), FLOAT32)
        counts.append(len({launch.kernel.source for launch in driver.launches}))
    assert len(set(counts)) == 1


@pytest.mark.parametrize("driver", ["gpu"], indirect=True)
def test_the_tile_does_not_change_the_bits(driver):
    a, b = (floats(random(seed).standard_normal((75, 75))) for seed in (1, 2))
    with overriding(driver, table := Overrides()):
        kernels.matmul(a, b)
    results = []
    for tile in TILES[-4], TILES[-3]:
        with overriding(driver, Overrides(dict.fromkeys(table.asked, (*tile, 48)))):
            results.append(kernels.matmul(a, b).get().tobytes())
    assert results[0] == results[1]


@pytest.mark.full
@pytest.mark.parametrize("driver", ["cpu"], indirect=True)
def test_offsets_beyond_four_gigabytes(driver):
    rows = 7_135_456
    if rows * 192 * 4 > driver.device.max_mem_alloc_size:
        with pytest.raises(MemoryError, match="in one buffer"):
            pz.empty((rows, 192))
        return
    x = pz.ones((rows, 192))
    x[-1] = 3
    y = kernels.matmul(x, pz.ones((192, 1)))
    assert y[-2:].get().ravel().tolist() == [192, 576]
    assert int(x.argmax()) == (rows - 1) * 192
    del x, y
    driver.pool.release()


def test_a_small_batch_that_keeps_coming_gets_its_own_tile():
    def run(driver, rows):
        driver.run(all_checks()["matmul"], Case(normal(rows, 4096), normal(4096, 4096)), FLOAT32)
        return next(each.kernel for each in reversed(driver.launches) if each.kernel.function == "gemm")

    driver = DryDriver(gpu_target("rdna"))
    epochs = {run(driver, rows) for _ in range(100) for rows in (512, 1)}
    serving = [run(driver, 1) for _ in range(100)]
    assert len(epochs) == 1
    assert serving[-1] == run(DryDriver(gpu_target("rdna")), 1) != serving[0]


def test_the_workspace_for_splits_stays_small_beside_a_large_result():
    case = Case(normal(65536, 4096), normal(65536, 16384), transpose_a=True)
    assert len(dry_run(all_checks()["matmul"], case, FLOAT32, gpu_target("rdna"))) == 1


def test_powers_of_special_values(driver):
    values = np.float32([0, 1, 2, 3, 0.5, 7.25, 1e-40, 1e-30, 1e30, 2**24 - 1, 3e38, np.inf, np.nan])
    values = np.concatenate([values, -values])
    # Each pair beside other special ones, and in vectors of its own.
    a, b = (np.append(each, np.repeat(each, 32)) for each in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        expected = (a.astype(np.float64) ** b).astype(np.float32)
    actual = (pz.to_device(a) ** pz.to_device(b)).get()
    np.testing.assert_allclose(actual, expected, rtol=2e-7, atol=1e-44)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


def test_gelu_keeps_its_digits_in_the_tail(driver):
    x = np.linspace(-10, 10, 2001, dtype=np.float32)
    expected = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
    error = abs(pz.modules.GELU()(pz.to_device(x)).get() - expected)
    assert (error <= abs(expected) * (8e-7 + 4e-8 * x * x)).all()  # the rounding of x² grows with it


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_near_their_zeros_and_far_out(driver, name):
    quarters = np.pi / 2 * np.r_[-4096:4096, 660_000:672_000]
    x = np.float32([*quarters, *np.linspace(-7, 7, 4001), 1e-30, 1e10, 3e38])
    expected = getattr(np, name)(x.astype(np.float64))
    np.testing.assert_allclose(getattr(pz, name)(pz.to_device(x)), expected, rtol=3e-7, equal_nan=False)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "tanh", "sin", "cos"])
def test_a_special_value_leaves_its_neighbours_alone(driver, name, dtype):
    special = np.array([0, 1e-40, 1e30, -1e30, np.inf, -np.inf, np.nan], dtype)[:, None]
    x = np.where(np.arange(16) % 4 == 0, special, np.tile(np.array([0, 1e-30, 0.3, 50], dtype), 4))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(getattr(pz, name)(pz.to_device(x)), expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.full
@pytest.mark.parametrize("name", winograd_error.PASSES)
@pytest.mark.parametrize("sizes", [(64, 16, 56), (4, 1024, 7)], ids=["many tiles", "many channels"])
def test_winograd_stays_within_its_bound_on_long_sums(driver, name, sizes):
    assert winograd_error.worst_error(driver, name, *sizes) <= 1e-4
