"""Print the class of each picture, or of each row of a table.

MODEL is a folder that `train` wrote, or resnet18, resnet50 or vit for their ImageNet weights.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import kernels
from ..data import Columns
from ..errors import ArgumentError, PuzzleError
from ..models.pretrained import PUBLISHED
from ..opencl import no_grad, to_device
from . import run_folder
from .common import add_model_arguments, add_table_arguments, positive
from .spreadsheet import write_csv

_BATCH = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_model_arguments(add)
    add("inputs", type=Path, nargs="+", metavar="FILE", help="pictures, or CSV files for a model of a table")
    add("--top", type=positive(int), metavar="N", help="classes for each (default: 5 of ImageNet's, else 1)")
    add("--out", type=Path, metavar="CSV", help="also write the answers to this file")
    add_table_arguments(add)


def _samples(
    options: argparse.Namespace, preprocessing: Any, failures: list[Path]
) -> Iterator[tuple[str, Any]]:
    for path in options.inputs:
        try:
            if isinstance(preprocessing, Columns):
                rows = preprocessing._each_row(path, options.encoding, options.decimal)
                yield from ((f"{path}:{line}", row) for line, row in rows)
            else:
                yield str(path), preprocessing.read_image(path)
        except PuzzleError as error:  # the other files still get their answers
            print(f"puzzlelib: {error}", file=sys.stderr)
            failures.append(path)


def run(options: argparse.Namespace) -> int:
    if options.out and options.out.suffix.lower() != ".csv":  # so that a slip cannot overwrite a picture
        raise ArgumentError(f"--out must end in .csv, got {options.out}")
    if options.out and options.out.resolve() in map(Path.resolve, options.inputs):
        raise ArgumentError(f"--out would overwrite the input {options.out}")
    trained, failures = run_folder.named_or_read(options.model, options.weights), list[Path]()
    top = options.top or (5 if options.model in PUBLISHED else 1)
    samples, answers = _samples(options, trained.preprocessing, failures), list[Any]()
    trained.net.eval()
    while batch := list(itertools.islice(samples, _BATCH)):
        with no_grad():
            chances = kernels.softmax(trained.net(to_device(np.stack([sample for _, sample in batch])))).get()
        for (source, _), row in zip(batch, chances, strict=True):
            best = [
                (trained.class_names[index], float(row[index]))
                for index in np.argsort(-row, kind="stable")[:top]
            ]
            print(f"{source}: {', '.join(f'{name} ({chance:.0%})' for name, chance in best)}")
            answers += [(source, name, round(chance, 6)) for name, chance in best] if options.out else ()
    if answers:
        write_csv(options.out, [("input", "class", "probability"), *answers])
    return int(bool(failures))
