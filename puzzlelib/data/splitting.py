"""What all sources share: the options of `load`, labels, holding out validation data, and making Splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import FormatError
from .image_datasets import ImageDataset
from .notices import tell
from .polarity import is_light_on_dark_set
from .preprocessing import Preprocessing, channel_statistics
from .splits import Splits

Labelled: TypeAlias = tuple[NDArray[Any], NDArray[Any]]

MOST_CLASSES = 100_000
_HELD_OUT = 0.1


@dataclass(frozen=True)
class Options:
    preprocessing: Preprocessing | None = None
    image_size: int | None = None
    augment: bool | None = None
    split_seed: int = 0


def doubt_spelling(source: Path, class_names: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for name in class_names:
        if (other := first.setdefault(" ".join(name.casefold().split()), name)) != name:
            tell(
                f"{source} has the classes {other!r} and {name!r}, which differ only in case or spaces. "
                "They stay apart: if they are one class, spell them alike"
            )


def held_out(source: Path, labels: NDArray[Any], seed: int) -> NDArray[np.bool_]:
    """Which samples are for validation: a tenth of each class, but never its only sample."""
    # Unlike Generator, RandomState promises the same stream in every version of NumPy.
    order = np.random.RandomState(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    held = np.zeros(len(labels), bool)
    for start, count in zip(starts[counts > 1], counts[counts > 1], strict=True):
        held[order[start : start + max(1, round(_HELD_OUT * count))]] = True
    if not held.any():
        raise FormatError(f"{source} has no class with two samples, which leaves nothing to validate on")
    return held


def split_off(source: Path, samples: Labelled, seed: int) -> tuple[Labelled, Labelled]:
    (inputs, labels), held = samples, held_out(source, samples[1], seed)
    return (inputs[~held], labels[~held]), (inputs[held], labels[held])


def image_splits(
    source: Path,
    name: str,
    train: Labelled,
    val: Labelled | None,
    class_names: Sequence[str],
    options: Options,
) -> Splits:
    """Of uint8 NCHW images."""
    if val is None:
        train, val = split_off(source, train, options.split_seed)
    if val[0].shape[1:] != train[0].shape[1:]:
        raise FormatError(
            f"the training images in {source} have size {train[0].shape[2:]}, "
            f"but the test images have size {val[0].shape[2:]}"
        )
    preprocessing = options.preprocessing
    if preprocessing is None:
        channels, height, width = train[0].shape[1:]
        shape = channels, options.image_size or height, options.image_size or width
        light_on_dark = channels == 1 and is_light_on_dark_set(train[0]) and is_light_on_dark_set(val[0])
        preprocessing = Preprocessing(shape, *channel_statistics(train[0]), light_on_dark)
    training = ImageDataset(*train, preprocessing, bool(options.augment))
    return Splits(name, training, ImageDataset(*val, preprocessing), tuple(class_names), preprocessing)
