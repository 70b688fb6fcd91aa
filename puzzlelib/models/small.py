"""Nets for small images and for tables."""

import itertools
from collections.abc import Sequence

from .. import modules as nn
from ..errors import ArgumentError
from ..kernels.spatial.windows import Sizes, per_axis


def cnn(num_classes: int = 10, *, in_channels: int = 1, image_size: Sizes = 28) -> nn.Sequential:
    """Two blocks of 3×3 convolution, batch norm, ReLU and 2×2 pooling, then two linear layers."""
    height, width = per_axis("image_size", image_size, 2)
    if min(height, width) < 4:
        raise ArgumentError(f"the cnn needs images of 4×4 or more, got {height}×{width}")
    return nn.Sequential(
        {
            "conv1": nn.Conv2d(in_channels, 32, 3, padding=1),
            "bn1": nn.BatchNorm2d(32),
            "relu1": nn.ReLU(),
            "pool1": nn.MaxPool2d(2),
            "conv2": nn.Conv2d(32, 64, 3, padding=1),
            "bn2": nn.BatchNorm2d(64),
            "relu2": nn.ReLU(),
            "pool2": nn.MaxPool2d(2),
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(64 * (height // 4) * (width // 4), 128),
            "relu3": nn.ReLU(),
            "fc2": nn.Linear(128, num_classes),
        }
    )


def lenet(num_classes: int = 10, *, in_channels: int = 1, image_size: Sizes = 28) -> nn.Sequential:
    """LeNet in the original PuzzleLib's sizes: 16 filters of 3×3, 32 of 4×4, and 1,024 hidden units."""
    height, width = per_axis("image_size", image_size, 2)
    if min(height, width) < 12:
        raise ArgumentError(f"lenet needs images of 12×12 or more, got {height}×{width}")
    rows, columns = (((size - 2) // 2 - 3) // 2 for size in (height, width))
    return nn.Sequential(
        {
            "conv1": nn.Conv2d(in_channels, 16, 3),
            "pool1": nn.MaxPool2d(2),
            "relu1": nn.ReLU(),
            "conv2": nn.Conv2d(16, 32, 4),
            "pool2": nn.MaxPool2d(2),
            "relu2": nn.ReLU(),
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(32 * rows * columns, 1024),
            "relu3": nn.ReLU(),
            "fc2": nn.Linear(1024, num_classes),
        }
    )


def mlp(
    num_classes: int = 10, *, in_features: int = 784, hidden: Sequence[int] = (256, 128)
) -> nn.Sequential:
    """Linear layers with ReLUs between them, for a table's rows or for flattened images."""
    layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
    for number, (inputs, outputs) in enumerate(itertools.pairwise((in_features, *hidden)), start=1):
        layers |= {f"fc{number}": nn.Linear(inputs, outputs), f"relu{number}": nn.ReLU()}
    return nn.Sequential(layers | {"head": nn.Linear((in_features, *hidden)[-1], num_classes)})
