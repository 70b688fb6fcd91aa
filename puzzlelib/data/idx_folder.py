"""A folder of IDX files as a data set: finding the files, pairing them and splitting."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import FormatError, MissingFileError
from .idx import read_idx
from .notices import tell
from .splits import Splits
from .splitting import Labelled, Options, image_splits

_FILE_NAME = re.compile(
    r"(?P<set>[^.].*[-_.])?(?P<split>train|t10k|test)[-_.](?P<kind>images|labels)"
    r"([-_.]idx\d?)?([-_.]ubyte)?(?P<gz>\.gz)?"
)


def has_idx_files(folder: Path) -> bool:
    return bool(_matches(folder))


def read_idx_folder(
    folder: Path, name: str, options: Options, class_names: Sequence[str] | None = None
) -> Splits:
    """Without `class_names`, classes are named by their numbers."""
    files = _find_files(folder)
    train = _read_split(folder, files, "train")
    val = _read_split(folder, files, "test") if any(split == "test" for split, _ in files) else None
    largest = int(max(train[1].max(), (val or train)[1].max()))
    return image_splits(folder, name, train, val, class_names or [*map(str, range(largest + 1))], options)


def _matches(folder: Path) -> list[tuple[Path, re.Match[str]]]:
    named = [(path, _FILE_NAME.fullmatch(path.name.lower())) for path in sorted(folder.iterdir())]
    return [(path, match) for path, match in named if match and not path.is_dir()]


def _find_files(folder: Path) -> dict[tuple[str, str], Path]:
    """The file for each ("train" | "test", "images" | "labels") that the folder has."""
    found = _matches(folder)
    sets = sorted({match["set"] or "" for _, match in found})
    if len(sets) > 1:
        patterns = ", ".join(f"{prefix}train-*" for prefix in sets)
        raise FormatError(f"{folder} holds several data sets ({patterns}): give each its own folder")
    files: dict[tuple[str, str], Path] = {}
    # An unpacked file often lies beside its archive. It comes last here, so it wins.
    for path, match in sorted(found, key=lambda pair: not pair[1]["gz"]):
        files["train" if match["split"] == "train" else "test", match["kind"]] = path
    used = {path.name.lower().removesuffix(".gz") for path in files.values()}
    for path in sorted(folder.iterdir()):
        name = path.name.lower().removesuffix(".gz")
        if name.endswith("ubyte") and name[0] != "." and name not in used and not path.is_dir():
            tell(f"left out {path}: one train-* pair is read for training, and one t10k-* or test-* pair")
    return files


def _read_split(folder: Path, files: dict[tuple[str, str], Path], split: str) -> Labelled:
    for kind, rank in (("images", 3), ("labels", 1)):
        if (split, kind) not in files:
            raise MissingFileError(
                f"{folder} has no {split} {kind}: expected {split}-{kind}-idx{rank}-ubyte, "
                "with or without .gz"
            )
    images, labels = read_idx(files[split, "images"], 3), read_idx(files[split, "labels"], 1)
    if len(images) != len(labels):
        raise FormatError(
            f"{files[split, 'images']} has {len(images)} images, "
            f"but {files[split, 'labels']} has {len(labels)} labels"
        )
    return images[:, np.newaxis], labels
