"""One run of the benchmark: both sides take turns on the card, within a budget of time."""

import contextlib
import sys
import threading
import time
from typing import NamedTuple

from benchmarks.gpu.cards import same_card
from benchmarks.gpu.table import Figures
from benchmarks.gpu.workers import Failed, Worker

_BUILDING, _LAST_SEARCH = 0.55, 0.08  # of the budget, at most
_OVERDRAFT, _LEAST_SECONDS = 3, 25  # a row is stopped at so many times its share, but no sooner than this
_SAMPLING = 0.4  # of a row's share. The rest is for making nets, and for their first calls


class Variant(NamedTuple):
    """A way for PyTorch to run a row."""

    is_fast: bool
    channels_last: bool

    def __str__(self):
        return ("fast" if self.is_fast else "strict") + " channels-last" * self.channels_last


def variants_of(row):
    """The one that the target is about comes first."""
    speeds = () if row.kind.startswith("subm") else (False, True) if row.precision == "fp32" else (True,)
    return [Variant(is_fast, last) for is_fast in speeds for last in (False, True)[: 1 + row.has_layouts]]


class Session:
    def __init__(self, budget, file, longest_timing):
        """No contestant is timed for more than `longest_timing` seconds, however large the budget is."""
        self._longest_timing = longest_timing
        self._start, self._budget, self._file = time.monotonic(), budget, file
        self._end = self._start + budget
        self._ours, self._peer = Worker("benchmarks.gpu.ours"), Worker("benchmarks.gpu.peer")
        self._device = None  # PyTorch's, if it takes part

    @property
    def seconds(self):
        return time.monotonic() - self._start

    def close(self):
        self._ours.stop()
        self._peer.stop()

    def describe(self, device):
        """The facts above the table. `device` is PyTorch's, or None to find ours among its cards."""
        card, twins, facts = self._ours.ask(self._end, "describe")
        try:
            version, cards = self._peer.ask(self._start + _BUILDING * self._budget, "describe")
        except Failed as failure:
            return facts | {"Peer": f"none, so only our columns are filled. PyTorch did not start: {failure}"}
        index, reason = same_card(card, twins, cards)
        if device is None and index is None:
            self._peer.stop()
            return facts | {"Peer": f"none, so only our columns are filled. {version}: {reason}"}
        self._device = device or f"cuda:{index}"
        return facts | {"Peer": f"{version}; eager, on {self._device}: {'as asked' if device else reason}"}

    def build(self, rows):
        """Meanwhile the card is free for PyTorch's own search. What is left is built when it is needed."""
        deadline, is_built = self._start + _BUILDING * self._budget, threading.Event()

        def warm_up():
            for row in (each for each in rows if each.has_layouts and self._device):
                for variant in variants_of(row):
                    if not is_built.is_set():
                        with contextlib.suppress(Failed):
                            self._peer.ask(self._end, "warm_up", row, variant, self._device)

        print("(Building kernels. Later runs find them in the cache.)", file=sys.stderr, flush=True)
        thread = threading.Thread(target=warm_up, daemon=True)
        try:
            kernels = self._ours.ask(deadline, "plan", rows)  # alone, as it takes the card's memory
            thread.start()
            outcome = f"{self._ours.ask(deadline, 'build', kernels)} programs were ready"
        except Failed as failure:
            outcome = f"building stopped ({failure})"
        finally:
            is_built.set()
        if thread.is_alive():
            thread.join(_LAST_SEARCH * self._budget)
        if thread.is_alive():  # MIOpen keeps on disk what it has found so far
            self._peer.stop()
            thread.join()
        return f"{outcome} after {self.seconds:.0f} s"

    def measure(self, row, later_shares):
        now, figures, variants = time.monotonic(), Figures(), variants_of(row) if self._device else []
        share = (self._end - now) * row.share / (row.share + later_shares)
        halfway = (now + share + self._end) / 2  # so that later rows keep half of their time
        deadline = min(halfway, now + max(_OVERDRAFT * share, _LEAST_SECONDS))
        seconds = min(self._longest_timing, _SAMPLING * share / (2 + len(variants)))
        try:
            vars(figures).update(
                self._ours.ask(deadline, "measure", row, variants and self._file, 2 * seconds)
            )
        except Failed as failure:
            return Figures(notes=[f"FAILED: {failure}"])
        for variant in variants:
            if row.precision == "fp32" and variant.is_fast and time.monotonic() > now + share:
                figures.notes.append(f"no time for {variant}")  # on which no target depends
                continue
            try:
                peer, errors = self._peer.ask(
                    deadline, "measure", row, variant, self._device, self._file, seconds
                )
            except Failed as failure:
                figures.notes.append(f"PyTorch{f', {variant}' * row.has_layouts}: {failure}")
                continue
            column = "fast" if variant.is_fast else "strict"
            setattr(figures, column, min(peer, getattr(figures, column) or peer))
            if variant.is_fast == variants[0].is_fast:  # TF32 is no reference
                figures.errors.append(errors)
        return figures
