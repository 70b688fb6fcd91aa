"""Write a trained model as an ONNX file, for any batch size.

MODEL is a folder that `train` wrote, or resnet18, resnet50 or vit for their ImageNet weights. The file's
metadata has the class names and the preprocessing, which its user must apply.
"""

import argparse
from pathlib import Path

import numpy as np

from ..errors import ArgumentError
from ..extras import require
from ..onnx import to_onnx
from . import run_folder
from .common import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser.add_argument)
    parser.add_argument("out", type=Path, metavar="FILE.onnx")


def run(options: argparse.Namespace) -> int:
    if options.out.suffix.lower() != ".onnx":  # so that a slip cannot overwrite the weights
        raise ArgumentError(f"the file to write must end in .onnx, got {options.out}")
    require("onnx")
    trained = run_folder.named_or_read(options.model, options.weights)
    shape = trained.preprocessing.shape
    to_onnx(trained.net, options.out, np.zeros((1, *shape), np.float32), metadata=trained.metadata)
    sizes = ", ".join(map(str, shape))
    print(f"Wrote {options.out}: from (batch, {sizes}) to {len(trained.class_names):,} logits")
    return 0
