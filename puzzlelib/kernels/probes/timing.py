"""How long a call keeps the device busy, and how close that is to what the device can do."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...errors import ArgumentError
from ...opencl import FLOAT32, Driver, Tensor, default_driver, empty, no_grad, zeros
from ...opencl.profiler import recording_launches
from ..launch import Launch, groups_to_fill, make_kernel, vec_size_for
from ..pointwise.elementwise import assign

CHAINS, STEPS = 12, 8  # see peaks.cl
_SAMPLING_SECONDS = 0.1
_COPY_BYTES = 512 << 20  # several times the largest cache


class Peaks(NamedTuple):
    flops: float  # float32 operations a second
    bandwidth: float  # bytes read and written a second


@dataclass(frozen=True)
class Timing:
    """One call: its device time, the operations of its matrix products, and the bytes of its Tensors."""

    seconds: float
    flops: int
    bytes: int
    peaks: Peaks

    @property
    def bound(self) -> str:
        """Whichever of "arithmetic" and "memory" would take longer at the device's peak."""
        return "arithmetic" if self.flops / self.peaks.flops > self.bytes / self.peaks.bandwidth else "memory"

    @property
    def share_of_ceiling(self) -> float:
        """That shortest possible time over the real one. Data that stays in a cache can take it past 1."""
        shortest = max(self.flops / self.peaks.flops, self.bytes / self.peaks.bandwidth)
        return shortest / self.seconds if self.seconds else 0.0

    @property
    def rate(self) -> str:
        amount, unit = (self.flops, "GFLOP/s") if self.bound == "arithmetic" else (self.bytes, "GB/s")
        return f"{amount / self.seconds / 1e9 if self.seconds else 0:.4g} {unit}"

    def __str__(self) -> str:
        share = f"{self.share_of_ceiling:.0%} of the {self.bound} ceiling"
        return f"{self.seconds * 1e3:.3g} ms, {self.rate}, {share}"


def time_kernel(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Timing:
    """Time `function(*args, **kwargs)`, a kernel or any function of Tensors. It is called several times."""
    if not callable(function):
        raise ArgumentError(
            f"time_kernel takes a function and then its arguments, got a {type(function).__name__}"
        )
    inputs = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
    driver = inputs[0].driver if inputs else default_driver()
    before, versions = driver.runtime.flops, [tensor._storage.version for tensor in inputs]
    with no_grad():
        result = function(*args, **kwargs)
    flops = driver.runtime.flops - before
    written = {
        each for each in (result if isinstance(result, tuple) else (result,)) if isinstance(each, Tensor)
    }
    written |= {x for x, version in zip(inputs, versions, strict=True) if x._storage.version != version}
    seconds = device_seconds(driver, lambda: function(*args, **kwargs))
    return Timing(seconds, flops, sum(tensor.nbytes for tensor in (*inputs, *written)), peaks_of(driver))


def device_seconds(driver: Driver, call: Callable[[], object], sampling: float = _SAMPLING_SECONDS) -> float:
    """The median over three calls or more. The device's clock, if it runs, leaves out the host's time."""
    samples: list[float] = []
    wall_seconds(driver, call)  # builds what is missing
    start = time.perf_counter()
    while len(samples) < 3 or time.perf_counter() - start < sampling:
        with recording_launches(driver) as launches:
            wall = wall_seconds(driver, call)
        samples.append(wall if launches._clock_is_stuck else sum(each.seconds for each in launches.launches))
    return statistics.median(samples)


def wall_seconds(driver: Driver, call: Callable[[], object]) -> float:
    driver.synchronize()
    start = time.perf_counter()
    with no_grad():
        call()
    driver.synchronize()
    return time.perf_counter() - start


def peaks_of(driver: Driver) -> Peaks:
    """Measured once for each Driver."""
    if "peaks" not in driver.runtime.memo:
        driver.runtime.memo["peaks"] = Peaks(_peak_flops(driver), _peak_bandwidth(driver))
    peaks: Peaks = driver.runtime.memo["peaks"]
    return peaks


def multiply_adds(x: Tensor, rounds: int) -> Tensor:
    """For each element, the sum over c < CHAINS of c · (1 + x) ** (STEPS · rounds)."""
    target, y = x.driver.runtime.target, x._new()
    vec_size = vec_size_for(target, x.dtype, on_gpu=1)
    kernel = make_kernel(
        target, ("probes/peaks.cl",), "multiply_adds", x.dtype, vec_size=vec_size, CHAINS=CHAINS, STEPS=STEPS
    )
    groups, rest = divmod(x.size, vec_size * kernel.group_size)
    if rest:
        raise ArgumentError(
            f"multiply_adds takes a multiple of {vec_size * kernel.group_size} elements, got {x.size}"
        )
    Launch(kernel, groups, np.int32(rounds).tobytes())(x, y, writes=(y,))
    return y


def _peak_flops(driver: Driver) -> float:
    x, rounds = zeros(4 * groups_to_fill(driver.runtime.target) * 256, FLOAT32, driver=driver), 1
    multiply_adds(x, rounds)
    # Long enough to time, and far from the seconds after which a display's driver resets the GPU. This
    # goes by the host's clock, which cannot be stuck.
    while min(wall_seconds(driver, partial(multiply_adds, x, rounds)) for _ in range(3)) < 0.005:
        rounds *= 4
    seconds = min(device_seconds(driver, partial(multiply_adds, x, rounds)) for _ in range(3))
    return 2 * CHAINS * STEPS * rounds * x.size / seconds


def _peak_bandwidth(driver: Driver) -> float:
    pool = driver.pool
    room = min(each for each in (pool.limit, driver.device.global_mem_size, math.inf) if each) - pool.live
    size = int(min(_COPY_BYTES, driver.runtime.largest_buffer // 2, room / 4)) // 4
    source, copy = zeros(size, FLOAT32, driver=driver), empty(size, FLOAT32, driver=driver)
    seconds = min(device_seconds(driver, partial(assign, copy, source)) for _ in range(3))
    bandwidth = 2 * source.nbytes / seconds
    del source, copy
    driver.pool.release()
    return bandwidth
