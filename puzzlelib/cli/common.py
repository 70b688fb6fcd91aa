"""What several commands share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..dispatch.choice import required_session
from ..opencl import Driver, default_driver
from ..opencl.devices import kind_of

N = TypeVar("N", int, float)


def positive(kind: type[N]) -> Callable[[str], N]:
    def parse(text: str) -> N:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, got {text}")
        return value

    parse.__name__ = kind.__name__  # argparse names it when `text` is no number
    return parse


def add_model_arguments(add: Callable[..., object]) -> None:
    add("model", metavar="MODEL")
    add(
        "--weights",
        type=Path,
        metavar="FILE",
        help="a pretrained model's safetensors file, in place of a download",
    )


def add_table_arguments(add: Callable[..., object]) -> None:
    add("--encoding", metavar="NAME", help="of a CSV file, such as cp1251 (default: UTF-8, UTF-16 or cp1252)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="of a CSV file, . or , (default: found out)")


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
