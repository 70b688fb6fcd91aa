"""A folder with a subfolder of pictures for each class, alone or inside train/ and val/."""

import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import FormatError
from .image_datasets import PictureFiles
from .notices import tell
from .splits import Splits
from .splitting import Options, doubt_spelling, held_out
from .survey import Survey, and_more

_ENDINGS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".avif", ".jp2"),
}
_TRAINING, _VALIDATION = ("train", "training"), ("val", "valid", "validation", "test", "testing")
_CLUTTER = "__macosx", "thumbs.db", "desktop.ini", "@eadir"
_MOST_PLOTS = 3  # in the folder of a run


class _File(NamedTuple):
    path: str
    label: str


def _entries(folder: Path) -> list[Path]:
    visible = (each for each in folder.iterdir() if each.name[0] != "." and each.name.lower() not in _CLUTTER)
    return sorted(each for each in visible if not (each.is_dir() and _is_run(each)))


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in _ENDINGS


def _is_run(folder: Path) -> bool:
    """Other programs, too, leave a run.json beside their pictures."""
    return (folder / "run.json").exists() and sum(map(_is_picture, folder.rglob("*"))) <= _MOST_PLOTS


def subfolders(folder: Path) -> list[Path]:
    return [each for each in _entries(folder) if each.is_dir()]


def _files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) not in above:  # a link may lead back up
        for entry in _entries(folder):
            yield from _files_below(entry, (*above, real)) if entry.is_dir() else [entry]


def _listed(folder: Path, strays: Counter[str]) -> list[_File]:
    files: list[_File] = []
    loose = [each for each in _entries(folder) if not each.is_dir()]
    strays.update(each.suffix.lower() for each in loose if not _is_picture(each))
    _tell_of_loose_pictures(folder)
    for subfolder in subfolders(folder):
        # macOS spells accents apart, and a name from another system may be no UTF-8 at all.
        label = unicodedata.normalize("NFC", os.fsencode(subfolder.name).decode(errors="backslashreplace"))
        before = len(files)
        for path in _files_below(subfolder):
            if _is_picture(path):
                files.append(_File(str(path), label))
            else:
                strays[path.suffix.lower()] += 1
        if len(files) == before:
            tell(f"left out {subfolder}, which has no pictures")
    _doubt_nesting(folder)
    return files


def _tell_of_loose_pictures(folder: Path) -> None:
    if loose := [each for each in _entries(folder) if _is_picture(each) and not each.is_dir()]:
        tell(f"left out the pictures that are in no class's folder: {loose[0]}{and_more(loose)}")


def _doubt_nesting(folder: Path) -> None:
    classes = subfolders(folder)
    counts = Counter(each.name for each in [*classes, *itertools.chain(*map(subfolders, classes))])
    if repeated := [name for name, count in counts.items() if count > 1][:3]:
        tell(
            f"each subfolder of {folder} is one class, though folders named {', '.join(repeated)} recur "
            "in them. If those are the classes, put them inside train/ and val/"
        )


def _split_folders(folder: Path) -> tuple[Path, Path | None]:
    """train/ counts as a split only if it has subfolders: it could be a class."""
    named = {re.sub(r"[-_ ]?(set|data|images)$", "", each.name.lower()): each for each in subfolders(folder)}
    train, val = (
        next((named[name] for name in names if name in named), None) for names in (_TRAINING, _VALIDATION)
    )
    if train is None or not subfolders(train):
        if train and val:
            raise FormatError(f"{train} has no subfolders: it needs one for each class")
        return folder, None
    others = [each for each in subfolders(folder) if each not in (train, val)]
    if left := [f"{each.name}/" for each in others if any(map(_is_picture, _files_below(each)))]:
        tell(
            f"left out the pictures in {', '.join(left[:10])}{', ...' * (len(left) > 10)} of {folder}: "
            f"the classes are the subfolders of {train.name}/, and only {val.name if val else 'val'}/ "
            f"validates. Name a folder val/ to validate on it, or rename {train.name}/ if it is a class"
        )
    _tell_of_loose_pictures(folder)
    if val and not subfolders(val):
        tell(f"{val} has no subfolders for classes, so validation takes a part of {train}")
        val = None
    return train, val


def read_image_folder(folder: Path, options: Options) -> Splits:
    strays, survey = Counter[str](), Survey()

    def readable(split: Path, measures: bool) -> list[_File]:
        files = _listed(split, strays)
        return [*itertools.compress(files, survey.readable([file.path for file in files], measures))]

    train_folder, val_folder = _split_folders(folder)
    train, val = readable(train_folder, True), readable(val_folder, False) if val_folder else []
    survey.report()
    if strays:
        kinds = ", ".join(
            f"{count:,} {ending or 'without an ending'}" for ending, count in strays.most_common(5)
        )
        tell(f"ignored files without the ending of a picture that can be read: {kinds}")

    names = sorted({file.label for file in train})
    if len(names) < 2:
        found = f"only {names[0]!r} has any" if names else "none has any"
        raise FormatError(f"{train_folder} needs subfolders of pictures for two classes or more, and {found}")
    doubt_spelling(train_folder, names)
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := sorted({file.label for file in val} - numbers.keys()):
        raise FormatError(
            f"{val_folder} has the class {unknown[0]!r}, which {train_folder} lacks: "
            "a class's folders need the same name, in case too"
        )
    if not val:
        held = held_out(folder, np.array([numbers[file.label] for file in train]), options.split_seed)
        train, val = [*itertools.compress(train, ~held)], [*itertools.compress(train, held)]

    preprocessing = survey.preprocessing(options.preprocessing, options.image_size)

    def dataset(files: list[_File], augments: bool) -> PictureFiles:
        labels = np.array([numbers[file.label] for file in files])
        return PictureFiles([file.path for file in files], labels, preprocessing, augments)

    training = dataset(train, options.augment is not False)
    return Splits(folder.resolve().name, training, dataset(val, False), tuple(names), preprocessing)
