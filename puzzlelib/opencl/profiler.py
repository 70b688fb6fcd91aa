"""Device time of each kernel, from OpenCL's events."""

import json
import os
import platform
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import pyopencl as cl

from ..errors import ArgumentError
from ..files import atomic_write
from . import recording
from .driver import Driver, default_driver
from .forking import never_freed_in_child
from .intercept import Interceptor
from .recording import flush

_SHORTEST_LAUNCH = 1e-8


@dataclass(frozen=True)
class Launch:
    kernel: str
    layer: str  # empty outside any layer
    backward: bool
    start: float  # seconds after the first launch started
    seconds: float


class Profile:
    """The launches of a `with profile()` block. `launches` is filled when the block ends."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self._pending: list[tuple[str, tuple[recording.Layer, ...], bool, cl.Event, cl.Event]] = []

    def table(self, by: Literal["layer", "kernel"] = "layer") -> str:
        """Launches and device time, slowest first: of each kernel, or of each kernel within each layer."""
        if by not in ("layer", "kernel"):
            raise ArgumentError(f"a profile is grouped by 'layer' or 'kernel', got {by!r}")
        groups: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for launch in self.launches:
            layer = (launch.layer or "(no layer)") + (" backward" if launch.backward else "")
            groups[layer if by == "layer" else ""][launch.kernel].append(launch.seconds)
        rows: list[tuple[str, list[float]]] = []
        for layer, kernels in sorted(groups.items(), key=lambda item: -sum(map(sum, item[1].values()))):
            if layer:
                rows.append((layer, [each for times in kernels.values() for each in times]))
            indent = "  " if layer else ""
            rows += sorted(((indent + name, t) for name, t in kernels.items()), key=lambda row: -sum(row[1]))
        rows.append(("total", [launch.seconds for launch in self.launches]))
        total, width = sum(rows[-1][1]) or 1.0, max(len(name) for name, _ in [*rows, (by, [])])
        lines = [f"{n:<{width}}  {len(t):8}  {sum(t) * 1e3:10.3f}  {sum(t) / total:6.1%}" for n, t in rows]
        return "\n".join([f"{by:<{width}}  launches          ms   share", *lines])

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a trace that chrome://tracing and Perfetto open."""
        events = [
            {
                "name": launch.kernel,
                "cat": "backward" if launch.backward else "forward",
                "ph": "X",
                "ts": launch.start * 1e6,
                "dur": launch.seconds * 1e6,
                "pid": 0,
                "tid": 0,
                "args": {"layer": launch.layer},
            }
            for launch in self.launches
        ]
        with atomic_write(Path(path)) as file:
            file.write(json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode())

    def __str__(self) -> str:
        return self.table()

    def _collect(self, tick: float) -> None:
        origin = self._pending[0][-2].profile.start if self._pending else 0
        for kernel, layers, backward, first, last in self._pending:
            start, end = (first.profile.start - origin) * tick, (last.profile.end - origin) * tick
            self.launches.append(Launch(kernel, recording.describe(layers), backward, start, end - start))
        self._pending.clear()

    @property
    def _clock_is_stuck(self) -> bool:
        """Some drivers, such as early rusticl, give every event the same two times."""
        return bool(self.launches) and all(launch.seconds < _SHORTEST_LAUNCH for launch in self.launches)


class _Profiler(Interceptor):
    def __init__(self, profile: Profile) -> None:
        self._pending = profile._pending

    def queued(self, label: str, first: cl.Event, last: cl.Event) -> None:
        self._pending.append((label, recording.state.layers, recording.state.backward, first, last))


class _Between:
    """Stands for an event: the time between two markers."""

    def __init__(self, before: cl.Event, after: cl.Event) -> None:
        self._markers = before, after

    @property
    def profile(self) -> SimpleNamespace:
        return SimpleNamespace(start=self._markers[0].profile.end, end=self._markers[1].profile.end)


@contextmanager
def outside_work(driver: Driver, label: str) -> Iterator[None]:
    """Show work that another library does in the block as one launch. The caller holds the lock."""
    hooks = driver.runtime.queue_hooks
    before = driver.runtime.stream.timed_marker() if hooks else None
    yield
    if before is not None:
        event = _Between(before, driver.runtime.stream.timed_marker())
        for hook in hooks:
            hook(label, event, event)
    if driver.runtime.debug:
        driver.runtime.stream.finish()


def tick_of(driver: Driver) -> float:
    """Events should count nanoseconds, but on Apple's own chips they count the ticks of a 24 MHz clock."""
    return 1 / 24e6 if driver.device.platform.name == "Apple" and platform.machine() == "arm64" else 1e-9


@contextmanager
def recording_launches(driver: Driver) -> Iterator[Profile]:
    driver.runtime.check_process()
    result = never_freed_in_child(Profile())
    flush()
    with driver.runtime.intercepting(_Profiler(result)):
        yield result
        flush()
    driver.synchronize()
    result._collect(tick_of(driver))


@contextmanager
def profile(driver: Driver | None = None) -> Iterator[Profile]:
    """Time every kernel that the block launches: `with pz.profile() as p: ...`, then `print(p)`."""
    with recording_launches(driver or default_driver()) as result:
        yield result
    if result._clock_is_stuck:
        warnings.warn(
            "this OpenCL driver does not time its events, so the profile has no times", stacklevel=3
        )
