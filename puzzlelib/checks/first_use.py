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
from ..opencl.target import matrix_of, offered_shuffles, wanted_matrix
from . import verdicts
from .verdicts import Verdict

OVERRIDE = "PUZZLELIB_TRUST_DRIVER"

_lock = threading.Lock()
_unwritten: dict[Path, Verdict] = {}  # what the cache folder did not take


def use_shuffles(driver: Driver) -> None:
    """Before its first launch, and only if they have passed a check."""
    driver.runtime.target = driver.runtime.target._replace(shuffles=offered_shuffles(driver.device))


def offers_matrix(driver: Driver) -> bool:
    """Whether it would use a matrix instruction of its own."""
    own = matrix_of(driver.device)
    return driver.schedule == "gpu" and own != "none" and wanted_matrix() in ("auto", own)


def follow_matrix_verdict(driver: Driver, verdict: Verdict) -> None:
    """Before its first launch."""
    if verdict.state == "passed":
        driver.runtime.target = driver.runtime.target._replace(matrix=matrix_of(driver.device))
    else:
        warnings.warn(
            f"the {matrix_of(driver.device)} matrix instructions failed their check on {_describe(driver)}: "
            f"{verdict.detail}. Half and bfloat16 are still right, but no faster than float32. "
            "`puzzlelib doctor` has them checked again, and PUZZLELIB_MATRIX=off silences this",
            stacklevel=2,
        )


def _use_matrix_if_right(driver: Driver) -> None:
    if not offers_matrix(driver):
        return
    is_trusted, path = os.environ.get(OVERRIDE) == "1", verdicts.matrix_path(verdicts.path_for(driver))
    with _lock:
        verdict = Verdict("passed") if is_trusted and wanted_matrix() != "auto" else None
        verdict = verdict or _unwritten.get(path) or verdicts.read(path)
        if not is_trusted and (verdict is None or verdict.state == "running"):
            verdict = _check_matrix_and_store(driver, path)
    if verdict and verdict.state != "running":
        follow_matrix_verdict(driver, verdict)


def _check_matrix_and_store(driver: Driver, path: Path) -> Verdict:
    from .cores import check_matrix, matrix_failure

    with ExitStack() as stack:
        announce, crashed_in = _progress_notes(path, stack)
        ended = f"a process ended while it checked {crashed_in}"
        return _store(path, matrix_failure(ended) if crashed_in else check_matrix(driver, announce))


def _store(path: Path, verdict: Verdict) -> Verdict:
    if not verdicts.write(path, verdict):
        _unwritten[path] = verdict
    return verdict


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
            announce, crashed_in = _progress_notes(path, stack)
            if crashed_in:
                warnings.warn(
                    f"an earlier process ended while it checked {crashed_in} on {_describe(driver)}. If this "
                    "one does too, the driver crashes: update it, or run `puzzlelib doctor`. "
                    f"{OVERRIDE}=1 skips the check",
                    stacklevel=2,
                )
            verdict = check_cores(driver, announce, try_shuffles=not crashed_in)
        except DeviceError as error:  # no verdict: the cause may be as easy to mend as a missing linker
            raise type(error)(
                f"{_describe(driver)} could not be checked before its first use: {error}\n"
                f"`puzzlelib doctor` says more. {OVERRIDE}=1 skips the check."
            ) from error
        return _store(path, verdict)


def _progress_notes(path: Path, stack: ExitStack) -> tuple[Callable[[str], object], str]:
    """A compiler may abort the process. The note of what was running then tells the next one.

    Returns what writes such a note, and what an earlier one says.
    """
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(holding(path.parent))
    except FileError:  # another rank is checking, and any note is its own. Waiting would be no faster
        return lambda name: None, ""
    stack.callback(_remove_note, path)
    note = _note_in(path)
    return lambda name: verdicts.write(path, Verdict("running", name)), note.detail if note else ""


def _note_in(path: Path) -> Verdict | None:
    return note if (note := verdicts.read(path)) and note.state == "running" else None


def _remove_note(path: Path) -> None:
    if _note_in(path):
        verdicts.forget(path)


def _describe(driver: Driver) -> str:
    device = driver.device
    return f"{device.platform.name} {device.driver_version} on {driver.name} ({driver.schedule} schedule)"


OPENING_CHECKS.extend([_require_right_results, _use_matrix_if_right])
