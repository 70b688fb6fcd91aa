"""Answers each line of its input with an outcome. A crash ends this process alone."""

import faulthandler
import json
import os
import sys
import time

import torch

from .entries import MODULES, OPERATORS, outcome_of

_PATIENCE = 900  # seconds for an entry

if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # for whatever else prints
    torch.set_num_threads(1)
    print(json.dumps([*OPERATORS, *MODULES]), file=answers)
    for line in sys.stdin:
        faulthandler.dump_traceback_later(_PATIENCE, exit=True)
        start = time.process_time()
        outcome = outcome_of(*json.loads(line))
        print(json.dumps(outcome | {"seconds": round(time.process_time() - start, 1)}), file=answers)
