"""What time_kernel counts. How fast anything is, is for benchmarks/ to say."""

import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.kernels.probes import timing
from puzzlelib.kernels.probes.timing import Peaks, Timing


def test_it_counts_operations_and_bytes_and_measures_the_peaks():
    driver = pz.Driver(schedule="cpu", memory_limit=32 << 20)
    a, b = pz.ones((64, 32), driver=driver), pz.ones((32, 16), driver=driver)
    timing = kernels.time_kernel(kernels.matmul, a, b)
    assert (timing.flops, timing.bytes) == (2 * 64 * 32 * 16, 4 * (64 * 32 + 32 * 16 + 64 * 16))
    assert min(timing.seconds, *timing.peaks) > 0
    assert kernels.time_kernel(kernels.relu, a).bound == "memory"


@pytest.mark.parametrize(
    ("flops", "text"),
    [
        (10**9, "4 ms, 250 GFLOP/s, 25% of the arithmetic ceiling"),
        (10**6, "4 ms, 5 GB/s, 5% of the memory ceiling"),
    ],
)
def test_the_ceiling_is_the_slower_of_arithmetic_and_memory(flops, text):
    assert str(Timing(0.004, flops, 2 * 10**7, Peaks(1e12, 1e11))) == text


def test_a_result_instead_of_a_function_is_refused(any_driver):
    with pytest.raises(pz.PuzzleError, match="a function and then its arguments"):
        kernels.time_kernel(pz.ones(3))


def test_an_update_in_place_counts_its_writes():
    driver = pz.Driver(schedule="cpu", memory_limit=32 << 20)
    weight, gradient = pz.ones(100, driver=driver), pz.ones(100, driver=driver)
    assert kernels.time_kernel(kernels.sgd_update, weight, gradient, lr=0.1).bytes == 3 * 400


def test_a_stuck_event_clock_is_replaced_by_the_hosts_and_reported_in_profiles(monkeypatch):
    monkeypatch.setattr("puzzlelib.opencl.profiler.tick_of", lambda driver: 0)
    x = pz.ones(100, driver=pz.Driver(schedule="cpu", memory_limit=32 << 20))
    timing = kernels.time_kernel(kernels.relu, x)
    assert min(timing.seconds, *timing.peaks) > 0
    with pytest.warns(UserWarning, match="does not time its events"), pz.profile(x.driver):
        kernels.relu(x)


def test_the_bandwidth_of_a_device_that_reports_no_memory(monkeypatch):
    monkeypatch.setattr(cl.Device, "global_mem_size", 0)
    monkeypatch.setattr(timing, "_COPY_BYTES", 1 << 20)
    assert timing._peak_bandwidth(pz.Driver()) > 0
