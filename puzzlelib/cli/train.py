"""Train a classifier on pictures or on a table.

Uses Adam, with a rate that falls along a cosine from epoch to epoch. The weights and the metrics are
written after every epoch. Ctrl-C saves a checkpoint, from which --resume goes on. Under mpiexec, the ranks
share each batch.
"""

import argparse
import dataclasses
import functools
import math
import platform
import re
import shlex
import sys
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path

from .. import data, ranks
from ..costs import CrossEntropyLoss
from ..errors import ArgumentError, FileError, NonFiniteError, OutOfMemoryError
from ..files import holding
from ..kernels.pointwise.random import manual_seed
from ..models.pretrained import PUBLISHED
from ..optim import Adam
from ..training.meter import Epoch
from ..training.trainer import Trainer
from . import run_folder, train_options
from .catalog import build, expect_published
from .common import announce_device
from .first_reading import load_as_at_first
from .report import write_report
from .run_folder import CHECKPOINT, METRICS, OPTIONS, WEIGHTS, Run, Stored

add_arguments = train_options.add_arguments


def run(options: argparse.Namespace) -> int:
    world, resumed = ranks.join(), train_options.resumed_folder(options)
    stored = world.broadcast(
        "the options", run_folder.read_options(resumed) if resumed and not world.rank else None
    )
    if resumed and stored:
        train_options.take_over(options, resumed, stored.options)
    announce_device()
    if world.size > 1:
        print(f"Ranks: {world.size}")
    splits = load_as_at_first(_load_data, options, stored) if stored else _load_data(options)
    train_options.complete(options, splits)
    may_hold_a_run = bool(resumed or options.overwrite)
    own = Path() if world.rank else run_folder.choose(resumed or options.out, options.model, may_hold_a_run)
    folder, has_checkpoint = world.broadcast(
        "the folder", (own, bool(resumed) and (own / CHECKPOINT).exists())
    )
    with nullcontext() if world.rank else holding(folder):
        try:
            _train(options, splits, folder, stored if has_checkpoint else None)
        except BaseException as error:
            if world.rank == 0:
                _leave_unfinished(folder, options.out is None and not resumed, error)
            raise
    return 0


def _load_data(options: argparse.Namespace) -> data.Splits:
    preprocessing = None
    if options.pretrained:
        options.model = options.model or "resnet18"
        expect_published(options.model)
        preprocessing = PUBLISHED[options.model].preprocessing
        if options.model == "vit" and options.image_size not in (None, preprocessing.shape[1]):
            raise ArgumentError(f"the pretrained vit needs --image-size {preprocessing.shape[1]}")
        if options.image_size:
            preprocessing = dataclasses.replace(
                preprocessing, shape=(3, options.image_size, options.image_size)
            )
    splits = data.load(
        options.data,
        preprocessing=preprocessing,
        image_size=options.image_size,
        augment=options.augment,
        target=options.target,
        ignore=options.ignore or (),
        encoding=options.encoding,
        decimal=options.decimal,
        text=options.text or (),
    )
    names, kind = splits.class_names, "rows" if isinstance(splits.preprocessing, data.Columns) else "images"
    print(f"Data: {splits.name}, {len(splits.train):,} training and {len(splits.val):,} validation {kind}")
    print(f"Classes: {', '.join(names[:10])}{f' and {len(names) - 10:,} more' if len(names) > 10 else ''}")
    if isinstance(splits.preprocessing, data.Columns):
        columns = [
            each.name + " (text)" * (each.categories is not None) for each in splits.preprocessing.columns
        ]
        print(f"Columns: {', '.join(columns[:20])}{', ...' * (len(columns) > 20)}")
    return splits


def _train(options: argparse.Namespace, splits: data.Splits, folder: Path, resumed: Stored | None) -> None:
    is_writer = ranks.joined().rank == 0
    print("Kernels are compiled on first use, so a first run is slow to start.", flush=True)
    manual_seed(options.seed)
    pretrained = options.pretrained if is_writer and not resumed else False  # rank 0 sends the weights
    net = build(options.model, len(splits.class_names), splits.preprocessing.shape, pretrained)
    print(f"Model: {options.model}, {sum(each.size for each in net.parameters()):,} parameters", flush=True)
    result = Run(options.model, net, splits.class_names, splits.preprocessing)
    optimizer = Adam(net.parameters(), options.lr)
    trainer = Trainer(net, CrossEntropyLoss(), optimizer, precision=options.precision)
    if resumed and (
        changed := [key for key, text in result.metadata.items() if resumed.metadata.get(key) != text]
    ):
        raise ArgumentError(
            f"the data has changed since the run in {folder} began: it has other {changed[0]}"
        )

    @functools.cache
    def take_folder() -> None:
        """After the first step, so that a run which cannot start changes nothing."""
        if is_writer:
            if options.overwrite:
                run_folder.clear(folder)
            run_folder.write_options(folder, Stored(train_options.to_store(options), result.metadata))

    def finish_epoch(epoch: Epoch) -> None:
        if is_writer and epoch.epoch < options.epochs:
            try:
                run_folder.write(folder, result, trainer.history)
            except FileError as error:
                warnings.warn(f"{error}. Training goes on", stacklevel=1)
        if epoch.epoch < options.epochs:  # a run that gets more epochs later goes on at its last rate
            optimizer.param_groups[0]["lr"] = (
                options.lr * (1 + math.cos(math.pi * epoch.epoch / options.epochs)) / 2
            )

    if is_writer and options.overwrite:
        (folder / CHECKPOINT).unlink(missing_ok=True)
    try:
        trainer.fit(
            splits.train,
            splits.val,
            epochs=options.epochs,
            batch_size=options.batch_size,
            accumulate=options.accumulate,
            on_step=take_folder,
            on_epoch=finish_epoch,
            checkpoint=folder / CHECKPOINT,
            checkpoint_every=options.checkpoint_every,
            resume=resumed is not None,
        )
    except OutOfMemoryError as error:
        smaller = f"--batch-size {max(options.batch_size // 4, 1)} --accumulate {4 * options.accumulate}"
        raise OutOfMemoryError(f"{error}: try {smaller}, or --precision bf16") from error
    except NonFiniteError as error:
        raise NonFiniteError(str(error).replace("learning rate", "--lr")) from error
    except FileError as error:  # the checkpoint is three times the size of the weights
        if not is_writer or len(trainer.history) < options.epochs:
            raise
        run_folder.write(folder, result, trainer.history)
        raise FileError(
            f"{error}. {folder / WEIGHTS} holds all {options.epochs} epochs nonetheless"
        ) from error
    if is_writer:
        run_folder.write(folder, result, trainer.history)
        print(f"{folder / WEIGHTS} and {folder / METRICS} hold all {len(trainer.history)} epochs")
        write_report(folder, result, trainer, splits.val, options.batch_size)
        inputs = "TABLE.csv" if isinstance(splits.preprocessing, data.Columns) else "IMAGE..."
        place = f"./{folder}" if str(folder) in PUBLISHED else str(folder)
        print(f"Try it: puzzlelib predict {_quoted(place)} {inputs}")


def _quoted(path: str) -> str:
    """As an argument in a shell. cmd.exe knows only double quotes, and a backslash would escape the last."""
    if platform.system() != "Windows":
        return shlex.quote(path)
    return path if re.fullmatch(r"[\w\\/.:-]+", path) else '"' + path.rstrip("\\") + '"'


def _leave_unfinished(folder: Path, is_new: bool, error: BaseException) -> None:
    if (folder / CHECKPOINT).exists():
        if not isinstance(error, NonFiniteError | ArgumentError):  # these would only come again
            print(f"To go on: puzzlelib train --resume {_quoted(str(folder))}", file=sys.stderr)
    elif is_new and not (folder / WEIGHTS).exists():
        with suppress(OSError):
            (folder / OPTIONS).unlink(missing_ok=True)
            folder.rmdir()
