"""The options of `train`: their defaults, which follow from the data, and those of a resumed run."""

import argparse
import os
from pathlib import Path
from typing import Any

from ..data import Splits
from ..data.catalog import CATALOG
from ..errors import ArgumentError, FormatError
from ..training.trainer import PRECISIONS
from . import run_folder
from .catalog import MODELS
from .common import add_table_arguments, positive

# What a run stores. The first decide what it learns, and the others may change when it is resumed.
_FIXED = "model", "target", "ignore", "image_size", "augment", "lr", "seed"
_FREE = (
    "data",
    "pretrained",
    "encoding",
    "decimal",
    "text",
    "epochs",
    "batch_size",
    "accumulate",
    "precision",
    "checkpoint_every",
)
_DEFAULTS = {"epochs": 5, "accumulate": 1, "seed": 0, "precision": "fp32", "checkpoint_every": 300.0}
_SMALL_IMAGE = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add(
        "--data",
        metavar="NAME|PATH",
        help="a folder with a subfolder of pictures for each class, a folder of IDX or CIFAR-10 files, "
        "an .npz or a CSV file, fashion-mnist or mnist (default: a built-in sample)",
    )
    add("--image-size", type=positive(int), metavar="N", help="default: their own if small, else 224")
    add(
        "--augment",
        action=argparse.BooleanOptionalAction,
        help="crop and flip at random (default: picture folders and CIFAR-10)",
    )
    add("--target", metavar="COLUMN", help="the column of a CSV file that has the classes")
    add("--ignore", action="append", metavar="COLUMN", help="a column to leave out; may be repeated")
    add(
        "--text",
        action="append",
        metavar="COLUMN",
        help="a column of categories, as written; may be repeated",
    )
    add_table_arguments(add)

    add = parser.add_argument_group("training").add_argument
    add("--model", choices=MODELS, help="default: mlp for a table, cnn for small images, else resnet18")
    add(
        "--pretrained",
        nargs="?",
        const=True,
        metavar="FILE",
        help="start from ImageNet weights, downloaded or in FILE",
    )
    add("--epochs", type=positive(int), metavar="N", help="default: 5, and 30 for a table")
    add("--batch-size", type=positive(int), metavar="N", help="default: 128 for small images, else 32")
    add("--accumulate", type=positive(int), metavar="N", help="batches for each update (default: 1)")
    add(
        "--lr",
        type=positive(float),
        metavar="RATE",
        help="of the first epoch (default: 0.001; less with --pretrained)",
    )
    add("--seed", type=int, metavar="S", help="one seed gives the same weights (default: 0)")
    add("--precision", choices=tuple(PRECISIONS), help="of activations and gradients (default: fp32)")

    add = parser.add_argument_group("the run's folder").add_argument
    add("--out", type=Path, metavar="DIR", help="default: a new folder, runs/MODEL-1 and so on")
    add("--checkpoint-every", type=positive(float), metavar="SECONDS", help="default: 300")
    add(
        "--resume",
        nargs="?",
        const=True,
        type=Path,
        metavar="DIR",
        help="go on with the run in DIR, or in that of --out",
    )
    add("--overwrite", action="store_true", help="replace a run that is already in the folder")


def resumed_folder(options: argparse.Namespace) -> Path | None:
    if not options.resume:
        return None
    folder: Path | None = options.out if options.resume is True else options.resume
    if folder is None or options.overwrite or options.out not in (None, folder):
        raise ArgumentError("--resume needs one folder, after it or after --out, and no --overwrite")
    return folder


def take_over(options: argparse.Namespace, folder: Path, stored: dict[str, Any]) -> None:
    """Stored options go through the parser, as they did the first time."""
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_arguments(parser)
    try:
        earlier, _ = parser.parse_known_args(
            [word for name in _FIXED + _FREE for word in _words(name, stored.get(name))]
        )
    except argparse.ArgumentError as error:
        raise FormatError(f"{folder / run_folder.OPTIONS} is damaged: {error}") from None
    for name in _FIXED + _FREE:
        given, old = getattr(options, name), getattr(earlier, name)
        if given is None:
            setattr(options, name, old)
        elif name in _FIXED and given != old:
            had = f"--{name.replace('_', '-')} {'unset' if old is None else old}"
            raise ArgumentError(f"the run in {folder} has {had}, which cannot become {given}")


def _words(name: str, value: Any) -> list[str]:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{flag}" if value else f"--no-{flag}"]
    return [
        f"--{flag}={each}" for each in (value if isinstance(value, list) else [value]) if each is not None
    ]


def complete(options: argparse.Namespace, splits: Splits) -> None:
    shape = splits.preprocessing.shape
    is_table, is_small = len(shape) == 1, len(shape) == 3 and max(shape) <= _SMALL_IMAGE
    fine_tuning = 5e-5 if options.model == "vit" else 5e-4
    defaults = _DEFAULTS | {
        "model": "mlp" if is_table else "cnn" if is_small else "resnet18",
        "batch_size": 128 if is_small else 32,
        "lr": fine_tuning if options.pretrained else 1e-3,
        **({"epochs": 30} if is_table else {}),
    }
    for name, value in defaults.items():
        if getattr(options, name) is None:
            setattr(options, name, value)


def to_store(options: argparse.Namespace) -> dict[str, Any]:
    """With whole paths, so that a run resumes from any folder."""
    stored = {name: getattr(options, name) for name in _FIXED + _FREE}
    for name in "data", "pretrained":
        if isinstance(stored[name], str) and stored[name] not in CATALOG:
            stored[name] = os.fspath(Path(stored[name]).absolute())
    return stored
