"""The folder that `train` writes, and `predict` and `export` read. docs/formats.md describes it."""

import itertools
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..data import Columns, Preprocessing
from ..errors import ArgumentError, FileError, FormatError, MissingFileError
from ..files import expect_room, expect_version, is_writable_folder, reading, remove_partials, writing
from ..models.pretrained import PUBLISHED
from ..modules import Module
from ..storage import load, read_metadata
from ..storage.weights import write_state
from ..training.checkpoints import finite_state
from ..training.meter import Epoch
from .catalog import MODELS, build, expect_published

WEIGHTS, CHECKPOINT = "model.safetensors", "checkpoint.safetensors"
METRICS, OPTIONS = "metrics.csv", "run.json"
_REPORT = "confusion.csv", "confusion.png", "curves.png", "filters.png"
_OPTIONS_VERSION = 1
_LARGEST_OPTIONS = 64 << 20


class Run(NamedTuple):
    model: str
    net: Module
    class_names: Sequence[str]
    preprocessing: Preprocessing | Columns

    @property
    def metadata(self) -> dict[str, str]:
        key = "columns" if isinstance(self.preprocessing, Columns) else "preprocessing"
        return {
            "model": self.model,
            "class_names": json.dumps(list(self.class_names)),
            key: self.preprocessing.to_json(),
        }


def choose(folder: Path | None, model: str, may_hold_a_run: bool) -> Path:
    """Make the folder now, so that a bad one fails before the training does. By default, a new one."""
    if folder is None:
        folder = next(filter(_claim, (Path("runs", f"{model}-{number}") for number in itertools.count(1))))
    if not may_hold_a_run and any((folder / name).is_file() for name in (WEIGHTS, CHECKPOINT)):
        raise FileError(
            f"{folder} already holds a run: choose another --out, go on with --resume, or pass --overwrite"
        )
    if not is_writable_folder(folder):
        raise FileError(f"cannot write to the folder {folder}: choose another with --out")
    return folder


def _claim(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True)
    except OSError:  # if it is not there, trying to write to it will say why
        return not os.path.lexists(folder)
    return True


def clear(folder: Path) -> None:
    """Of an earlier run, so that no file of it passes for the new one's."""
    for name in WEIGHTS, CHECKPOINT, METRICS, *_REPORT:
        (folder / name).unlink(missing_ok=True)


class Stored(NamedTuple):
    options: dict[str, Any]
    metadata: dict[str, str]


def write_options(folder: Path, stored: Stored) -> None:
    with writing(folder / OPTIONS) as file:
        file.write(json.dumps({"version": _OPTIONS_VERSION, **stored._asdict()}, indent=2).encode())


def read_options(folder: Path) -> Stored:
    if not (folder / OPTIONS).exists():
        raise MissingFileError(f"there is no run to resume in {folder}: it has no {OPTIONS}")
    if (folder / WEIGHTS).exists() and not (folder / CHECKPOINT).exists():
        raise MissingFileError(f"the run in {folder} cannot go on: it has weights, but no {CHECKPOINT}")
    with reading(folder / OPTIONS) as file:
        try:
            content = json.loads(file.read(_LARGEST_OPTIONS))
            expect_version(folder / OPTIONS, content["version"], _OPTIONS_VERSION)
            return Stored(dict(content["options"]), dict(content["metadata"]))
        except FormatError:
            raise
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise FormatError(f"{folder / OPTIONS} is damaged: {error!r}") from None


def write(folder: Path, run: Run, history: Sequence[Epoch]) -> None:
    remove_partials(folder / WEIGHTS)
    write_state(folder / WEIGHTS, finite_state(run.net), run.metadata)
    rows = [
        f"{e.epoch},{e.train_loss:.6g},{e.val_loss:.6g},{e.val_accuracy:.6g},{e.seconds:.3f}" for e in history
    ]
    with writing(folder / METRICS) as file:
        file.write("\n".join(["epoch,train_loss,val_loss,val_accuracy,seconds", *rows, ""]).encode())


def named_or_read(name: str, weights: Path | None) -> Run:
    """A pretrained model by its name, or a run."""
    if name in PUBLISHED and Path(name, WEIGHTS).exists() and weights is None:
        raise ArgumentError(
            f"{name} is a pretrained model and also a folder here: write ./{name} for the run in it"
        )
    if name not in MODELS or (name not in PUBLISHED and Path(name).exists()):
        if weights is not None:
            raise ArgumentError(f"--weights goes with {', '.join(PUBLISHED)}: a run has its own")
        return read(Path(name))
    expect_published(name)
    preprocessing = PUBLISHED[name].preprocessing
    net = build(name, 1000, preprocessing.shape, weights or True)
    return Run(name, net, net.class_names, preprocessing)


def read(place: Path) -> Run:
    """`place` is the folder, or the weights file itself."""
    path = place if place.is_file() else place / WEIGHTS
    if not path.exists():
        raise MissingFileError(
            f"{path} does not exist: give the folder that `puzzlelib train` wrote, "
            f"or one of {', '.join(PUBLISHED)}"
        )
    metadata = read_metadata(path)
    key = "columns" if "columns" in metadata else "preprocessing"
    if missing := [each for each in ("model", "class_names", key) if each not in metadata]:
        raise FormatError(f"{path} was not written by `puzzlelib train`: it lacks {', '.join(missing)}")
    if metadata["model"] not in MODELS:
        raise FormatError(
            f"{path} holds the model {metadata['model']!r}; this version has {', '.join(MODELS)}"
        )
    class_names = _names(path, metadata["class_names"])
    preprocessing = (Columns if key == "columns" else Preprocessing).from_json(metadata[key])
    # Each pixel or column of these models has its own weights, and so has each class of any.
    inputs = math.prod(preprocessing.shape) * (metadata["model"] in ("cnn", "lenet", "mlp"))
    expect_room(path, 512 * (inputs + len(class_names)))
    net = build(metadata["model"], len(class_names), preprocessing.shape)
    load(path, net)
    return Run(metadata["model"], net, class_names, preprocessing)


def _names(path: Path, text: str) -> list[str]:
    try:
        names = json.loads(text)
    except (ValueError, RecursionError):
        names = None
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise FormatError(f"the class names in {path} are not a list of strings: {text!r:.80}")
    return names
