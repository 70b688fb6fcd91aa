"""Time puzzlelib beside eager PyTorch on the same card, CUDA or ROCm, and print a table to send to us.

PUZZLELIB_DEVICE chooses the card. Without a PyTorch that sees it, only our columns are filled.
"""

import argparse
import contextlib
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.gpu import table
from benchmarks.gpu.rows import ROWS
from benchmarks.gpu.session import Session
from benchmarks.gpu.workers import ROOT, Failed


def parse(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"default: all of {', '.join(ROWS)}")
    add(
        "--budget",
        type=float,
        default=285,
        metavar="SECONDS",
        help="for the whole run (default: %(default)s)",
    )
    add("--tiny", action="store_true", help="at sizes that only check the benchmark itself")
    add("--torch-device", metavar="DEVICE", help="such as cuda:1 or cpu (default: the card that we use)")
    add("--scan", type=Path, metavar="FILE.npz", help="for subm: points in metres, as `pc` (default: random)")
    options = parser.parse_args(arguments)
    if unknown := [each for each in options.workloads if each not in ROWS]:
        parser.error(f"there is no workload {unknown[0]}. They are {', '.join(ROWS)}")
    if not 0 < options.budget < 1e6:
        parser.error(f"--budget is a number of seconds above 0, got {options.budget}")
    if options.torch_device and not re.fullmatch(r"cpu|cuda:\d+", options.torch_device):
        parser.error(f"--torch-device is cpu or, on ROCm too, cuda:INDEX, got {options.torch_device}")
    if options.scan and not options.scan.is_file():
        parser.error(f"there is no file {options.scan}")
    return options


def chosen_rows(options):
    rows = {name: ROWS[name] for name in options.workloads or ROWS}
    if options.tiny:
        rows = {name: row._replace(sizes=row.tiny) for name, row in rows.items()}
    if options.scan and "subm" in rows:
        rows["subm"] = rows["subm"]._replace(kind="subm_of_scan", sizes=(options.scan.resolve(),))
    return rows


def commit():
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = "git", "describe", "--always", "--dirty"
        return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()
    return "unknown"


def host():
    name = platform.processor()
    with contextlib.suppress(OSError, TypeError):
        name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return f"{name}, {os.cpu_count()} threads, {platform.system()} {platform.release()}"


def run(session, options):
    """Each line is printed as soon as it is known. Returns whether all of our side worked."""
    rows, results = chosen_rows(options), []
    facts = session.describe(options.torch_device) | {"Host": host(), "Commit": commit()}
    if options.tiny:
        facts["Sizes"] = "tiny, so the times mean nothing"
    print("".join(f"- {name}: {text}\n" for name, text in facts.items()), end="", flush=True)
    print(f"- Start: {session.build(list(rows.values()))}\n\n{table.LEGEND}\n\n{table.heading()}", flush=True)
    later = sum(row.share for row in rows.values())
    for name, row in rows.items():
        later -= row.share
        results.append((row, session.measure(row, later)))
        print(table.line(name, *results[-1]), flush=True)
    verdicts = [figures.meets_target(row) for row, figures in results if row.target]
    print(
        f"\nTargets: {verdicts.count(True)} met, {verdicts.count(False)} missed, {verdicts.count(None)} not "
        f"judged. The run took {session.seconds:.0f} s."
    )
    if any("time" in note for _, figures in results for note in figures.notes):
        print("For the rows that lacked time, run it again, name them, or raise --budget.")
    return not any(figures.ours is None or figures.differs(row) for row, figures in results)


def main(arguments=None):
    options = parse(arguments)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        contextlib.closing(
            Session(options.budget, Path(folder, "row.pickle"), 0.05 if options.tiny else 4)
        ) as session,
    ):
        try:
            return int(not run(session, options))
        except Failed as failure:
            print(f"The device could not be opened: {failure}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130


if __name__ == "__main__":
    sys.exit(main())
