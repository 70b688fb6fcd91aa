"""Find the fastest tiles and splits for a model's training step on this device.

The winners go into the tuning table in the cache folder, and every later run on this device uses them.
"""

import argparse

from ..autograd import autocast
from ..opencl import zeros
from ..training.trainer import PRECISIONS
from ..tuner import tune
from .catalog import MODELS
from .common import announce_device, positive

# The batch size, the classes and the image of each model's usual job.
_SMALL, _LARGE = (128, 10, (1, 28, 28)), (16, 1000, (3, 224, 224))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", choices=MODELS, default="cnn", help="default: %(default)s")
    add("--budget", type=positive(float), default=60.0, metavar="SECONDS", help="default: %(default)s")
    add("--batch-size", type=positive(int), metavar="N", help="default: 128 for cnn, lenet and mlp, else 16")
    add(
        "--image", type=positive(int), nargs=3, metavar=("C", "H", "W"), help="default: 1 28 28, or 3 224 224"
    )
    add("--precision", choices=tuple(PRECISIONS), default="fp32", help="as in train (default: %(default)s)")


def run(options: argparse.Namespace) -> int:
    announce_device()
    batch, classes, image = _SMALL if options.model in ("cnn", "lenet", "mlp") else _LARGE
    image = tuple(options.image) if options.image else image
    example = zeros((options.batch_size or batch, *image))
    print(f"Tuning {options.model} on inputs of {example.shape} for up to {options.budget:g} s", flush=True)
    with autocast(PRECISIONS[options.precision]):
        report = tune(MODELS[options.model](classes, image), example, budget=options.budget)
    print(report)
    return int(not report.sound)
