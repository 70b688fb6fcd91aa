"""python -m puzzlelib.pytorch: runs a program that was written for CUDA."""

import runpy
import sys
from pathlib import Path

from .as_cuda import stand_in_for_cuda

_USAGE = """usage: python -m puzzlelib.pytorch script.py [arguments]
       python -m puzzlelib.pytorch -m module [arguments]

Runs a PyTorch program with "cuda" meaning the OpenCL device, which PUZZLELIB_DEVICE chooses."""


def main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help", *_]:
            print(_USAGE)
        case ["-m", module, *rest]:
            sys.argv[1:] = rest
            stand_in_for_cuda()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *rest] if not script.startswith("-"):
            if not Path(script).exists():
                sys.exit(f"there is no file {script}")
            sys.argv[1:] = rest
            if not sys.flags.safe_path:  # the script's folder takes the place of the current one
                sys.path[0] = str(Path(script).resolve().parent)
            stand_in_for_cuda()
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit(_USAGE)


if __name__ == "__main__":
    main(sys.argv[1:])
