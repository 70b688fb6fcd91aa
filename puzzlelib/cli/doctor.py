"""Explain a missing or slow device, and give the fix.

Ends with the check that a driver gets at its first use: the exit status is 0 if it passes, else 1.
Changes nothing on the machine, except that it drops a cached verdict which this check contradicts.
"""

import argparse
import os
import platform
import re
import textwrap

from .. import __version__
from ..checks import verdicts
from .common import positive
from .diagnosis import icd, machine, trial
from .diagnosis.facts import Facts, Loader, Trial
from .diagnosis.rules import diagnose

_WIDTH = 100
_INDENT = len("Problem: ")
_QUOTED_LINES = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=positive(float),
        default=60.0,
        metavar="SECONDS",
        help="how long to wait for a driver that does not answer (default: 60)",
    )


def run(options: argparse.Namespace) -> int:
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    print(f"puzzlelib {__version__}, Python {platform.python_version()}, {system}", flush=True)
    facts = _gather(options.timeout)
    for index, device in enumerate(facts.trial.devices):
        print(f"Device {index}: {device.name} ({device.kind}, {device.platform})")
    findings = diagnose(facts)
    for finding in findings:
        print()
        _say("Problem:" if finding.is_problem else "Note:", finding.what)
        if finding.fix:
            _say("Fix:", finding.fix)
    print()
    _say("Result:", _verdict(facts.trial))
    if _drop_contradicted_verdict(facts.trial):
        _say("", "An earlier check found otherwise. Its verdict is dropped, so the next use checks again.")
    if not facts.trial.computes or any(finding.is_problem for finding in findings):
        _say("", "docs/install.md has the steps for each driver.")
    lacks_miopen = (
        os.environ.get("PUZZLELIB_BACKEND", "").lower() == "miopen" and not facts.trial.miopen_computes
    )
    return 0 if facts.trial.computes and not lacks_miopen else 1


def _gather(timeout: float) -> Facts:
    environ = dict(os.environ)
    found = machine.examine(platform.system(), environ)
    loader = Loader()
    if found.system == "Linux":
        loader = icd.examine(
            environ, icd.loader_library(), lambda name: trial.load_error(name, environ, timeout)
        )
    return Facts(found, loader, trial.run(found, loader, timeout))


def _drop_contradicted_verdict(outcome: Trial) -> bool:
    if not (outcome.verdict_name and (outcome.computes or outcome.wrong)):
        return False
    path = verdicts.folder() / outcome.verdict_name
    verdicts.forget(verdicts.matrix_path(path))  # which the next run then finds anew
    cached = verdicts.read(path)
    return bool(
        cached and cached.state == ("passed" if outcome.wrong else "failed") and verdicts.forget(path)
    )


def _verdict(outcome: Trial) -> str:
    if outcome.device is None:
        if outcome.platforms is None:
            return f"Listing the devices {outcome.crash or f'failed: {outcome.error}'}"
        return "No device can be used."
    subject = f"Device {outcome.chosen}, {outcome.device.name},"
    if outcome.computes:
        return f"{subject} built and ran the test kernels, and their results are right." + (
            f" Afterwards it {outcome.crash}" if outcome.crash else ""
        )
    if outcome.wrong:
        return f"{subject} computes wrong results."
    return f"{subject} does not compute: {outcome.error or f'the test {outcome.crash}'}"


def _say(label: str, text: str) -> None:
    # A command stays on one line, so that it can be copied.
    text = re.sub(r"`[^`\n]*`", lambda command: command[0].replace(" ", "\0"), text)
    for line in text.splitlines()[:_QUOTED_LINES]:
        wrapped = textwrap.fill(
            line,
            _WIDTH,
            initial_indent=label.ljust(_INDENT),
            subsequent_indent=" " * _INDENT,
            break_long_words=False,
            break_on_hyphens=False,
        )
        print(wrapped.replace("\0", " "))
        label = ""
