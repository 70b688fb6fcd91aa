"""The `puzzlelib` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from .. import __version__, ranks
from ..errors import PuzzleError
from . import bench, devices, doctor, export, predict, selftest, train, tune

_COMMANDS = (train, predict, export, devices, doctor, selftest, bench, tune)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="puzzlelib", description="Train neural networks on any OpenCL device."
    )
    parser.add_argument("--version", action="version", version=f"puzzlelib {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        summary = (command.__doc__ or "").partition("\n")[0]
        subparser = subparsers.add_parser(
            command.__name__.rpartition(".")[2], help=summary, description=command.__doc__, allow_abbrev=False
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    try:
        with _plain_output():
            return int(options.run(options))
    except BrokenPipeError:  # whoever read our output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ranks.RankEnded:  # it has said why
        return 1
    except (PuzzleError, OSError, MemoryError) as error:
        _say(str(error) or "out of host memory")
        return 1
    except KeyboardInterrupt:
        if ranks.joined().rank == 0:
            _say("interrupted")
        return 130


def _say(message: object) -> None:
    rank = ranks.joined().rank
    print(f"puzzlelib: {f'rank {rank}: ' if rank else ''}{message}", file=sys.stderr)


@contextmanager
def _plain_output() -> Iterator[None]:
    """Warnings as lines without a place in our source, and any name printable on any terminal."""

    def show(message: Any, *place: Any) -> None:
        if ranks.joined().rank == 0:
            tqdm.write(f"puzzlelib: {message}", file=sys.stderr)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield
