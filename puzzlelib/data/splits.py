"""A data set with its training and validation parts."""

from dataclasses import dataclass

from .columns import Columns
from .dataset import Dataset
from .preprocessing import Preprocessing


@dataclass(frozen=True)
class Splits:
    """A data set ready for training. Label `i` means `class_names[i]`."""

    name: str
    train: Dataset
    val: Dataset
    class_names: tuple[str, ...]
    preprocessing: Preprocessing | Columns
