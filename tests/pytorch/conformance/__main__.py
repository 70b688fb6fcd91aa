"""Runs PyTorch's op_db and module_db on the device, and compares the outcomes with outcomes.tsv."""

import argparse
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import outcomes


class Worker:
    def __init__(self):
        environment = os.environ | {"PUZZLELIB_DEBUG": "1", "OMP_NUM_THREADS": "1"}  # fresh memory is NaN
        command, pipe = [sys.executable, "-m", f"{__package__}.worker"], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
        self.names = json.loads(self.process.stdout.readline())

    def ask(self, *question):
        print(json.dumps(question), file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        status = self.process.wait()
        self.__init__()
        return {"outcome": "wrong", "reason": f"the process ended with {status}", "samples": 0}


def _arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default=".*", help="of the entries' names")
    parser.add_argument("--variants", nargs="*", default=list(outcomes.SAMPLES), choices=outcomes.SAMPLES)
    parser.add_argument("--samples", type=int, help="at most so many of each entry")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count(), 8))
    parser.add_argument("--log", type=Path, default=Path("build/conformance.jsonl"))
    parser.add_argument("--keep", nargs="*", default=[], help="outcomes in the log that need no new run")
    parser.add_argument("--resume", action="store_true", help="keep all that the log has")
    parser.add_argument("--accept", action="store_true", help="write outcomes.tsv and the manual's page")
    return parser.parse_args()


def main():
    options, lock = _arguments(), threading.Lock()
    options.log.parent.mkdir(exist_ok=True)
    options.log.touch()
    logged = {tuple(key): found for key, found in map(json.loads, options.log.read_text().splitlines())}
    workers = [Worker() for _ in range(options.jobs)]
    names = [name for name in workers[0].names if re.fullmatch(options.pattern, name)]
    keys = [(name, variant) for variant in options.variants for name in names]
    expected = outcomes.read()

    kept = {key for key, each in logged.items() if options.resume or each["outcome"] in options.keep}

    def is_wanted(name, variant):
        """Other variants are for what runs on the device in float32."""
        in_float32 = logged.get((name, "float32")) or expected.get((name, "float32"), {})
        return variant in ("float32", "errors") or in_float32.get("outcome") == "device"

    def work(worker, pending):
        for key in pending:
            if is_wanted(*key) and key not in kept:
                found = worker.ask(*key, options.samples or outcomes.SAMPLES[key[1]])
                with lock, options.log.open("a") as log:
                    logged[key] = found
                    print(json.dumps([key, found]), file=log)

    for variant in options.variants:
        pending = iter([(name, variant) for name in names])
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(work, workers, [pending] * options.jobs))
    found = {key: logged[key] for key in keys if key in logged and is_wanted(*key)}
    changed = [key for key in found if not outcomes.agree(found[key], expected.get(key))]
    for key in changed:
        print(*key, found[key])
    if options.accept:
        outcomes.write({key: each for key, each in (expected | found).items() if is_wanted(*key)})
    print(f"{len(found)} outcomes, of which {len(changed)} are not as expected")
    return bool(changed) and not options.accept


sys.exit(main())
