"""Timing several contestants in one run, and counting calls."""

import gc
import statistics
import sys
import time
from collections import Counter

_SETTLE_SECONDS = 0.03  # idle worker threads spin for a while, and would slow the next contestant
_SAMPLE_SECONDS = 0.15
_SHORTEST_STREAM, _MOST_ROUNDS = 8, 5


def _sample(call, wait, repeats):
    time.sleep(_SETTLE_SECONDS)
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def medians(contestants, rounds):
    """Seconds for one call of each. A contestant is (call, wait); they take turns, `rounds` times."""
    for contestant in contestants:
        _sample(*contestant, 2)
    repeats = [max(1, round(_SAMPLE_SECONDS / _sample(*contestant, 1))) for contestant in contestants]
    samples = [
        [_sample(*each, n) for each, n in zip(contestants, repeats, strict=True)] for _ in range(rounds)
    ]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def in_a_stream(call, wait, allowed):
    """Seconds for one of many calls with no wait between them. It takes `allowed` seconds, or three calls."""
    wait()
    once = _sample(call, wait, 1)
    repeats = max(2, min(int(allowed / once), max(_SHORTEST_STREAM, round(_SAMPLE_SECONDS / once))))
    rounds = max(1, min(_MOST_ROUNDS, int(allowed / (repeats * once + _SETTLE_SECONDS))))
    return statistics.median(_sample(call, wait, repeats) for _ in range(rounds))


def to_queue(call, wait, affordable):
    """The host's seconds for one call on an idle device."""
    times = []
    for _ in range(max(1, min(_MOST_ROUNDS, affordable))):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        wait()
    return statistics.median(times)


def calls_in(work):
    """Of functions in Python and in C, by caller or function."""
    calls = Counter()

    def count(frame, event, function):
        if event in ("call", "c_call"):
            calls[frame.f_code.co_qualname, getattr(function, "__name__", "")] += 1

    gc.collect()
    gc.disable()  # whose callbacks would count
    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
        gc.enable()
    return calls
