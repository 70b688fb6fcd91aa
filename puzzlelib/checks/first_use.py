"""No driver is trusted unseen: opening a Driver runs cores.py, unless a verdict on its driver is cached."""

import os
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import DeviceError, FileError
from ..files import holding
from ..opencl.driver import OPENING_CHECKS, Driver
from ..opencl.target import offered_shuffles
from . import verdicts
from .verdicts import Verdict

OVERRIDE = "PUZZLELIB_TRUST_DRIVER"

_lock = threading.Lock()
_unwritten: dict[Path, Verdict] = {}  # what the cache folder did not take


def use_shuffles(driver: Driver) -> None:
    """Before its first launch, and only if they have passed a check."""
    driver.runtime.target = driver.runtime.target._replace(shuffles=offered_shuffles(driver.device))


def _require_right_results(driver: Driver) -> None:
    is_trusted = os.environ.get(OVERRIDE) == "1"
    if is_trusted and offered_shuffles(driver.device) == "none":
        return
    path = verdicts.path_for(driver)
    with _lock:
        verdict = _unwritten.get(path) or verdicts.read(path)
        if not is_trusted and (verdict is None or verdict.state == "running"):
            verdict = _check_and_store(driver, path)
    if verdict and verdict.shuffles:
        use_shuffles(driver)
    # A failure is not tried again unasked: one lucky run would clear a driver that has a race.
    if verdict and verdict.state == "failed" and not is_trusted:
        raise DeviceError(
            f"{_describe(driver)} computes wrong results, so puzzlelib does not use it: {verdict.detail}.\n"
            "Update the driver, or choose another device with PUZZLELIB_DEVICE (see `puzzlelib devices`). "
            "`puzzlelib doctor` checks again, and `puzzlelib selftest --json` gives a report for a bug "
            f"ticket. {OVERRIDE}=1 uses this driver anyway."
        )


def _check_and_store(driver: Driver, path: Path) -> Verdict:
    from .cores import check_cores  # with its records, which a cached verdict does not need

    with ExitStack() as stack:
        try:
            announce, has_crashed = _progress_notes(driver, path, stack)
            verdict = check_cores(driver, announce, try_shuffles=not has_crashed)
        except DeviceError as error:  # no verdict: the cause may be as easy to mend as a missing linker
            raise type(error)(
                f"{_describe(driver)} could not be checked before its first use: {error}\n"
                f"`puzzlelib doctor` says more. {OVERRIDE}=1 skips the check."
            ) from error
        if not verdicts.write(path, verdict):
            _unwritten[path] = verdict
    return verdict


def _progress_notes(driver: Driver, path: Path, stack: ExitStack) -> tuple[Callable[[str], object], bool]:
    """A compiler may abort the process. The note of what was running then tells the next one.

    Returns what writes such a note, and whether there was one.
    """
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(holding(path.parent))
    except FileError:  # another rank is checking, and any note is its own. Waiting would be no faster
        return lambda name: None, False
    stack.callback(_remove_note, path)
    if note := _note_in(path):
        warnings.warn(
            f"an earlier process ended while it checked {note.detail} on {_describe(driver)}. If this one "
            f"does too, the driver crashes: update it, or run `puzzlelib doctor`. "
            f"{OVERRIDE}=1 skips the check",
            stacklevel=2,
        )
    return lambda name: verdicts.write(path, Verdict("running", name)), note is not None


def _note_in(path: Path) -> Verdict | None:
    return note if (note := verdicts.read(path)) and note.state == "running" else None


def _remove_note(path: Path) -> None:
    if _note_in(path):
        verdicts.forget(path)


def _describe(driver: Driver) -> str:
    device = driver.device
    return f"{device.platform.name} {device.driver_version} on {driver.name} ({driver.schedule} schedule)"


OPENING_CHECKS.append(_require_right_results)
