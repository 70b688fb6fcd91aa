"""Train an image classifier.

Uses Adam, with a rate that falls along a cosine from epoch to epoch. The weights and the metrics are
written after every epoch.
"""

import argparse
import math
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from .. import data
from ..costs import CrossEntropyLoss
from ..errors import ArgumentError
from ..kernels.random import manual_seed
from ..optim import Adam
from ..training.trainer import PRECISIONS, Epoch, Trainer
from . import run_folder
from .common import MODELS, announce_device, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--data",
        metavar="NAME|PATH",
        help="fashion-mnist, mnist or a folder of IDX files (default: a built-in sample)",
    )
    add("--model", choices=MODELS, default="cnn", help="default: %(default)s")
    add("--epochs", type=positive(int), default=5, metavar="N", help="default: %(default)s")
    add("--batch-size", type=positive(int), default=128, metavar="N", help="default: %(default)s")
    add(
        "--lr",
        type=positive(float),
        default=1e-3,
        metavar="RATE",
        help="of the first epoch (default: %(default)s)",
    )
    add(
        "--seed",
        type=int,
        default=0,
        metavar="S",
        help="one seed gives the same weights (default: %(default)s)",
    )
    add(
        "--precision", choices=PRECISIONS, default="fp32", help="of activations and gradients (default: fp32)"
    )
    add("--out", type=Path, metavar="DIR", help="default: a new folder, runs/MODEL-1 and so on")
    add("--overwrite", action="store_true", help="replace a model that is already in DIR")


def run(options: argparse.Namespace) -> int:
    announce_device()
    splits = data.load(options.data)
    print(f"Data: {splits.name}, {len(splits.train):,} training and {len(splits.val):,} validation images")
    folder = run_folder.prepare(options.out, options.model, options.overwrite)

    print("Kernels are compiled on first use, so a first run is slow to start.", flush=True)
    manual_seed(options.seed)
    net = MODELS[options.model](len(splits.class_names), splits.preprocessing.shape)
    print(
        f"Model: {options.model}, {sum(parameter.size for parameter in net.parameters()):,} parameters",
        flush=True,
    )
    optimizer = Adam(net.parameters(), lr=options.lr)
    result, history = run_folder.Run(options.model, net, splits.class_names, splits.preprocessing), []

    def finish_epoch(epoch: Epoch) -> None:
        if not math.isfinite(epoch.train_loss):
            raise ArgumentError(
                f"the loss became {epoch.train_loss} in epoch {epoch.epoch}: try a lower --lr"
            )
        history.append(epoch)
        run_folder.write(folder, result, history)
        optimizer.param_groups[0]["lr"] = (
            options.lr * (1 + math.cos(math.pi * epoch.epoch / options.epochs)) / 2
        )

    trainer = Trainer(net, CrossEntropyLoss(), optimizer, precision=options.precision)
    try:
        trainer.fit(
            splits.train,
            splits.val,
            epochs=options.epochs,
            batch_size=options.batch_size,
            on_epoch=finish_epoch,
        )
    finally:
        if 0 < len(history) < options.epochs:
            print(f"\n{folder} holds the model after epoch {len(history)}.", file=sys.stderr)
        elif not history and options.out is None:
            with suppress(OSError):
                folder.rmdir()
    print(f"Wrote {folder / run_folder.WEIGHTS} and {folder / run_folder.METRICS}")
    print(f"Try it: puzzlelib predict {shlex.quote(str(folder))} IMAGE...")
    return 0
