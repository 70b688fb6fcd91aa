"""The models that commands know by name."""

import math
from collections.abc import Callable
from typing import Any

from .. import models
from ..errors import ArgumentError
from ..models.pretrained import PUBLISHED, Pretrained
from ..models.vit import TRANSFORMERS_EPS
from ..modules import Module
from ..opencl.shapes import Shape

# Each takes the number of classes and the shape of one input. Run folders hold these names.
MODELS: dict[str, Callable[..., Module]] = {
    "cnn": lambda classes, shape: models.cnn(classes, in_channels=shape[0], image_size=shape[1:]),
    "lenet": lambda classes, shape: models.lenet(classes, in_channels=shape[0], image_size=shape[1:]),
    "mlp": lambda classes, shape: models.mlp(classes, in_features=math.prod(shape)),
    "mobilenet_v2": lambda classes, shape: models.mobilenet_v2(classes, in_channels=shape[0]),
    "resnet18": lambda classes, shape, **more: models.resnet18(classes, in_channels=shape[0], **more),
    "resnet34": lambda classes, shape: models.resnet34(classes, in_channels=shape[0]),
    "resnet50": lambda classes, shape, **more: models.resnet50(classes, in_channels=shape[0], **more),
    "vit": lambda classes, shape, **more: models.vit(
        classes, in_channels=shape[0], image_size=shape[1], eps=TRANSFORMERS_EPS, **more
    ),
}


def expect_published(model: str) -> None:
    if model not in PUBLISHED:
        raise ArgumentError(f"there are pretrained weights for {', '.join(PUBLISHED)}, and not for {model}")


def build(model: str, classes: int, shape: Shape, pretrained: Pretrained = False) -> Any:
    if len(shape) != 3 and model != "mlp":
        raise ArgumentError(f"{model} is a model for images: a table takes --model mlp")
    return MODELS[model](classes, shape, **{"pretrained": pretrained} if pretrained else {})
