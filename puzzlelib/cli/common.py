"""What several commands share."""

import argparse
import math
from collections.abc import Callable
from typing import TypeVar

from .. import models
from ..dispatch.choice import required_session
from ..modules import Module
from ..opencl import Driver, default_driver
from ..opencl.devices import kind_of

N = TypeVar("N", int, float)

# Each takes the number of classes and the (channels, height, width) of an image.
MODELS: dict[str, Callable[[int, tuple[int, int, int]], Module]] = {
    "cnn": lambda classes, shape: models.cnn(classes, in_channels=shape[0], image_size=shape[1:]),
    "lenet": lambda classes, shape: models.lenet(classes, in_channels=shape[0], image_size=shape[1:]),
    "mobilenet_v2": lambda classes, shape: models.mobilenet_v2(classes, in_channels=shape[0]),
    "resnet18": lambda classes, shape: models.resnet18(classes, in_channels=shape[0]),
    "resnet34": lambda classes, shape: models.resnet34(classes, in_channels=shape[0]),
    "resnet50": lambda classes, shape: models.resnet50(classes, in_channels=shape[0]),
}


def positive(kind: type[N]) -> Callable[[str], N]:
    def parse(text: str) -> N:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, got {text}")
        return value

    parse.__name__ = kind.__name__  # argparse names it when `text` is no number
    return parse


def announce_device(driver: Driver | None = None) -> Driver:
    driver = driver or default_driver()
    kind, units = kind_of(driver.device), driver.device.max_compute_units
    print(f"Device: {driver.name} ({kind}, {units} compute units, {driver.schedule} schedule)", flush=True)
    if kind == "CPU":
        print(
            "This is a CPU, not a GPU. If this machine has a GPU, `puzzlelib doctor` says why it is not used."
        )
    if driver.backend == "miopen":
        print(f"Provider: {required_session(driver)}")
    return driver
