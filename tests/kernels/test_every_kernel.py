"""Drawn shapes, views and arguments, and the faults that other toolkits shipped, for every check record."""

import functools
import os
import zlib
from contextlib import suppress

import numpy as np
import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.checks import all_checks, verify
from puzzlelib.checks.dry_run import dry_run
from puzzlelib.checks.record import Case
from puzzlelib.errors import ArgumentError, OutOfRangeError
from puzzlelib.opencl.tensor import Storage, on_storage
from tests.kernels.variations import drawn, free_sizes, is_valid, resized

CHECKS = all_checks()
# Building takes far longer than running, so by default only draws are run that the samples' programs serve.
NEW_PROGRAMS = int(os.environ.get("PUZZLELIB_TEST_NEW_PROGRAMS", "0"))
DRAWS = 6
SPARE = 1 << 24

pytestmark = pytest.mark.full
# The probe of the peak rate has one size.
each_check = pytest.mark.parametrize("name", [name for name in CHECKS if name != "multiply_adds"])


@pytest.fixture
def check(name):
    return CHECKS[name]


def programs(check, case, driver):
    return {launch.kernel.source for launch in dry_run(check, case, check.dtypes[0], driver._target)}


@each_check
def test_drawn_cases(driver, check, monkeypatch):
    random, passed = np.random.default_rng(zlib.crc32(check.name.encode())), 0
    built = set().union(*(programs(check, case, driver) for case in check.samples))
    most = len(built) + NEW_PROGRAMS
    for seed in range(40 * DRAWS):
        case = drawn(check, random)
        try:
            needed = built | programs(check, case, driver)
        except pz.PuzzleError:
            continue
        except Exception:
            if is_valid(check, case):
                raise
            continue
        if len(needed) <= most and is_valid(check, case):
            monkeypatch.setattr(verify, "MARGINS", random.integers(1, 70, 2).tolist())
            print(case)
            built = needed
            with suppress(OutOfRangeError, ArgumentError):  # of values: labels beyond the classes, say
                verify.verify(check, case, check.dtypes[0], driver, seed)
                passed += 1
        if passed == DRAWS + NEW_PROGRAMS:
            break
    assert passed


@each_check
def test_empty_tensors(driver, check):
    """They give the reference's results or a clear error."""
    sample = check.samples[0]
    if check.name in ("cross_entropy", "soft_cross_entropy", "nll", "ctc"):  # the mean of nothing is NaN
        sample = Case(*sample.args, **sample.kwargs | {"reduction": "sum"})
    for size in [array.shape[0] for array in sample.values() if array.size > 1][:1]:
        if size in free_sizes(check, sample) and is_valid(check, case := resized(sample, size, 0)):
            with suppress(ArgumentError, OutOfRangeError):
                verify.verify(check, case, check.dtypes[0], driver)


@each_check
def test_nan_is_not_dropped(driver, check):
    """A result that follows an element is NaN if that is. References spread it further, through 0 · NaN."""
    host = verify.host_arguments(check.samples[0], check.dtypes[0])
    outcomes = []
    for value in 0.3, 3, np.nan:
        for array in [each for each in host.values(np.ndarray) if each.dtype.kind == "f" and each.size][:1]:
            array.flat[array.size // 2] = value
        with suppress(np.linalg.LinAlgError, IndexError):  # a reference that cannot take it
            outcomes.append(verify.expected_results(check, host))
    if check.name in ("cholesky", "positive_definite_inverse"):
        with pytest.raises(ArgumentError, match="not positive definite"):
            host.map(pz.to_device, np.ndarray).into(check.run).get()
        return
    with pz.no_grad():
        results = host.map(pz.to_device, np.ndarray).into(check.run)
    for result, low, high, *poisoned in zip(tensors_in(results), *outcomes, strict=True):
        if result.dtype.kind == "f":
            follows = ~np.isclose(low, high, 1e-9, 1e-12) & (np.isnan(poisoned[0]) if poisoned else True)
            assert np.isnan(result.get())[follows].all()


@functools.cache
def large_buffer(driver):
    """On a CPU, only the pages that are used take memory."""
    size = min((1 << 32) + SPARE, driver.device.max_mem_alloc_size)
    return cl.Buffer(driver.context, cl.mem_flags.READ_WRITE, size)


@each_check
def test_views_four_gigabytes_into_a_buffer(driver, check):
    """Or near the end of the largest buffer that the device has, and of what 32 bits index."""
    host, buffer = verify.host_arguments(check.samples[0], check.dtypes[0]), large_buffer(driver)
    used = 0

    def far(array):
        nonlocal used
        start = min(buffer.size, array.itemsize << 31) - SPARE + used
        used += 8 * array.size + 8
        view = on_storage(
            driver, Storage(buffer, buffer.size), start // array.itemsize, array.shape, array.dtype
        )
        driver._upload(view, array)
        return view

    with pz.no_grad():
        verify.compare(host.map(far, np.ndarray).into(check.run), verify.expected_results(check, host))
