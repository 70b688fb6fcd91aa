"""NumPy's archives, with images or rows of numbers."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import FormatError, PuzzleError
from ..files import expect_room, reading
from .columns import Column, Columns
from .deep_pictures import FEW_LEVELS
from .notices import tell
from .splits import Splits
from .splitting import MOST_CLASSES, Labelled, Options, doubt_spelling, image_splits
from .tables import table_splits

_INPUTS = {"x", "images", "image", "inputs", "features", "data", "arr0"}
_LABELS = {"y", "labels", "label", "targets", "target", "arr1"}
_SPLITS = "train", "validation", "valid", "val", "test"  # the first of the others that is there validates


def read_npz(path: Path, options: Options) -> Splits:
    with reading(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                pairs = [(_read(archive, x, path), _read(archive, y, path)) for x, y in _find(archive, path)]
        except PuzzleError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            ValueError,
            OSError,
            RuntimeError,
            TokenError,
            SyntaxError,
        ) as error:
            raise FormatError(f"{path} is truncated, damaged or not an .npz file: {error}") from None
    for inputs, labels in pairs:
        if min(inputs.ndim, labels.ndim, inputs.size) == 0 or len(inputs) != len(labels):
            raise FormatError(
                f"{path} has inputs of shape {inputs.shape} with labels of shape {labels.shape}"
            )
    class_names, numbers = _classes([labels for _, labels in pairs], path)
    if pairs[0][0].ndim == 2:
        return _as_table(
            path, [(x, y) for (x, _), y in zip(pairs, numbers, strict=True)], class_names, options
        )
    scale = _scale_of([x for x, _ in pairs], path)
    train, *val = ((_as_images(x, scale, path), y) for (x, _), y in zip(pairs, numbers, strict=True))
    return image_splits(path, path.stem, train, val[0] if val else None, class_names, options)


def _find(archive: zipfile.ZipFile, path: Path) -> list[tuple[str, str]]:
    """The members with inputs and labels: for training, and perhaps for validation."""
    found = {}
    for member in archive.namelist():
        name = re.sub(r"[-_ ]|\.npy$", "", member.lower())
        split = next((each for each in _SPLITS if each in name), "train")
        kind = name.replace(split, "")
        found[split, "x" if kind in _INPUTS else "y" if kind in _LABELS else kind] = member
    splits = [split for split in _SPLITS if (split, "x") in found and (split, "y") in found]
    if "train" not in splits:
        names = ", ".join(member.removesuffix(".npy") for member in archive.namelist()[:8])
        raise FormatError(
            f"{path} holds {names or 'nothing'}: expected x and y, or x_train, y_train, x_test and y_test"
        )
    pairs = [(found[split, "x"], found[split, "y"]) for split in splits[:2]]
    used = [member for pair in pairs for member in pair]
    if unused := [member for member in archive.namelist() if member not in used]:
        tell(
            f"left out {', '.join(unused[:8])} of {path}, and read only {', '.join(used)}. Validation takes "
            "one pair of inputs and labels, named like x_val and y_val, or else x_test and y_test"
        )
    return pairs


def _read(archive: zipfile.ZipFile, member: str, path: Path) -> NDArray[Any]:
    with archive.open(member) as file:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        )(file)
    if dtype.hasobject:
        raise FormatError(
            f"{member} in {path} holds Python objects, which can run code: save numbers or strings"
        )
    expect_room(path, math.prod(shape) * max(dtype.itemsize, 1))
    with archive.open(member) as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _classes(parts: list[NDArray[Any]], path: Path) -> tuple[list[str], list[NDArray[Any]]]:
    flat = [_flat(part, path) for part in parts]
    labels = np.concatenate(
        [np.strings.decode(y, "utf-8", "backslashreplace") if y.dtype.kind == "S" else y for y in flat]
    )
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise FormatError(f"the labels in {path} are not whole numbers, and `train` fits only classes")
    values, numbers = np.unique(
        labels.astype(np.int64) if labels.dtype.kind == "f" else labels, return_inverse=True
    )
    if not 2 <= len(values) <= MOST_CLASSES:
        raise FormatError(f"the labels in {path} have {len(values):,} classes, not 2 to {MOST_CLASSES:,}")
    names = list(map(str, values.tolist()))
    doubt_spelling(path, names)
    if unseen := set(numbers.tolist()) - set(numbers[: len(parts[0])].tolist()):
        tell(f"{path} has the class {names[min(unseen)]!r} only among its validation labels")
    return names, np.split(numbers, [len(parts[0])])[: len(parts)]


def _flat(labels: NDArray[Any], path: Path) -> NDArray[Any]:
    if labels.dtype.kind in "fiubUS" and labels.size == len(labels):
        return labels.reshape(-1)
    if (
        labels.dtype.kind in "fiub"
        and labels.ndim == 2
        and np.isin(labels, (0, 1)).all()
        and (labels.sum(1) == 1).all()
    ):
        return np.asarray(labels.argmax(1))
    raise FormatError(
        f"{path} needs one label or one one-hot row for each sample, got {labels.dtype} {labels.shape}"
    )


def _scale_of(parts: list[NDArray[Any]], path: Path) -> int:
    """One for all splits. Resizing leaves values a little beyond their range."""
    if any(x.dtype.kind not in "fiub" for x in parts):
        raise FormatError(f"{path} has {parts[-1].dtype} inputs: expected numbers")
    low, high = np.min([x.min() for x in parts]), np.max([x.max() for x in parts])
    white = 1 if high < 2 else 255
    if not -0.1 * white <= low <= high <= 1.1 * white or (2 <= high < 8 and parts[0].dtype.kind == "f"):
        raise FormatError(f"the images in {path} range from {low} to {high}: expected 0 to 255, or 0 to 1")
    if 0 < (levels := (float(high) - float(low)) * 255 / white) < FEW_LEVELS and parts[0].dtype.kind == "f":
        tell(
            f"the images in {path} range only from {low} to {high}, and rounding to 8 bits leaves about "
            f"{round(levels) + 1} levels: scale them from 0 to 1"
        )
    return 255 // white


def _as_images(x: NDArray[Any], scale: int, path: Path) -> NDArray[np.uint8]:
    x = x[:, np.newaxis] if x.ndim == 3 else x
    if x.ndim == 4 and x.shape[1] not in (1, 3) and x.shape[3] in (1, 3):
        x = x.transpose(0, 3, 1, 2)
    if x.ndim != 4 or x.shape[1] not in (1, 3):
        raise FormatError(
            f"{path} has {x.dtype} inputs of shape {x.shape}: expected rows, or grey or RGB images"
        )
    if x.dtype == np.uint8 and scale == 1:
        return x
    return np.asarray(np.rint(x * np.float32(scale)).clip(0, 255), np.uint8)


def _as_table(path: Path, parts: list[Labelled], class_names: list[str], options: Options) -> Splits:
    width = parts[0][0].shape[1]
    if any(x.dtype.kind not in "fiub" or x.shape[1:] != (width,) or np.isinf(x).any() for x, _ in parts):
        raise FormatError(f"all rows in {path} must have {width} numbers, none of them infinite")
    columns = Columns(tuple(Column(f"x{index}") for index in range(width)))
    return table_splits(path, columns, parts[0], parts[1] if parts[1:] else None, class_names, options)
