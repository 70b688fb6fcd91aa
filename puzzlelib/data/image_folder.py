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
from numpy.typing import NDArray
from tqdm import tqdm

from ..errors import FormatError, PuzzleError
from .dataset import Splits
from .image_datasets import PictureFiles, decoding_threads
from .pictures import decode, fit
from .preprocessing import Preprocessing, channel_statistics
from .splitting import Options, held_out, tell

_ENDINGS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".avif", ".jp2"),
}
_TRAINING, _VALIDATION = ("train", "training"), ("val", "valid", "validation", "test", "testing")
_CLUTTER = "__macosx", "thumbs.db", "desktop.ini", "@eadir"
_USUAL_SIZE, _PHOTO_CROP = 224, 0.875
_THUMBNAIL, _MOST_THUMBNAILS = 64, 1024  # from which the statistics come
_CHUNK = 64


class _File(NamedTuple):
    path: str
    label: str


def _entries(folder: Path) -> list[Path]:
    visible = (each for each in folder.iterdir() if each.name[0] != "." and each.name.lower() not in _CLUTTER)
    return sorted(each for each in visible if not (each.is_dir() and (each / "run.json").exists()))


def subfolders(folder: Path) -> list[Path]:
    return [each for each in _entries(folder) if each.is_dir()]


def _files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) not in above:  # a link may lead back up
        for entry in _entries(folder):
            yield from _files_below(entry, (*above, real)) if entry.is_dir() else [entry]


def _listed(folder: Path, strays: Counter[str]) -> list[_File]:
    files: list[_File] = []
    strays.update(each.suffix.lower() for each in _entries(folder) if not each.is_dir())
    for subfolder in subfolders(folder):
        # macOS spells accents apart, and a name from another system may be no UTF-8 at all.
        label = unicodedata.normalize("NFC", os.fsencode(subfolder.name).decode(errors="backslashreplace"))
        before = len(files)
        for path in _files_below(subfolder):
            if path.suffix.lower() in _ENDINGS:
                files.append(_File(str(path), label))
            else:
                strays[path.suffix.lower()] += 1
        if len(files) == before:
            tell(f"left out {subfolder}, which has no pictures")
    _doubt_nesting(folder)
    return files


def _doubt_nesting(folder: Path) -> None:
    classes = subfolders(folder)
    counts = Counter(each.name for each in [*classes, *itertools.chain(*map(subfolders, classes))])
    if repeated := [name for name, count in counts.items() if count > 1][:3]:
        tell(
            f"each subfolder of {folder} is one class, though folders named {', '.join(repeated)} recur "
            "in them. If those are the classes, put them inside train/ and val/"
        )


class _Survey:
    """Decodes each file once, so that training meets no bad one and every epoch has the same samples."""

    def __init__(self) -> None:
        self.skipped = 0
        self.thumbnails: list[NDArray[np.uint8]] = []
        self.sizes: set[tuple[int, int]] = set()  # the first two that differ

    def readable(self, files: list[_File], measures: bool) -> list[_File]:
        kept, step = [], -(-len(files) // _MOST_THUMBNAILS)
        with (
            decoding_threads() as threads,
            tqdm(desc="checking pictures", total=len(files), leave=False, disable=None) as bar,
        ):
            chunks = (
                threads.map(_examined, files[start : start + _CHUNK])
                for start in range(0, len(files), _CHUNK)
            )
            for index, (file, found) in enumerate(
                zip(files, itertools.chain.from_iterable(chunks), strict=True)
            ):
                bar.update()
                if isinstance(found, str):
                    self.skipped += 1
                    tell(f"skipped: {found}")
                    continue
                kept.append(file)
                if measures and (index % step == 0 or not self.thumbnails):
                    self.thumbnails.append(found[1])
                if len(self.sizes) < 2:
                    self.sizes.add(found[0])
        return kept

    def preprocessing(self, side: int | None) -> Preprocessing:
        """Small pictures of one size are taken as they are. Others count as photos."""
        statistics, (width, height) = channel_statistics(np.stack(self.thumbnails)), min(self.sizes)
        if len(self.sizes) == 1 and max(width, height) <= _USUAL_SIZE:
            return Preprocessing((3, side or height, side or width), *statistics)
        return Preprocessing((3, side or _USUAL_SIZE, side or _USUAL_SIZE), *statistics, crop=_PHOTO_CROP)


def _examined(file: _File) -> tuple[tuple[int, int], NDArray[np.uint8]] | str:
    try:
        picture = decode(Path(file.path), enough=_USUAL_SIZE + 1)
    except PuzzleError as error:
        return str(error)
    return picture.size, fit(picture, (3, _THUMBNAIL, _THUMBNAIL), None, "bilinear")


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
    if val and not subfolders(val):
        tell(f"{val} has no subfolders for classes, so validation takes a part of {train}")
        val = None
    return train, val


def read_image_folder(folder: Path, options: Options) -> Splits:
    strays, survey = Counter[str](), _Survey()
    train_folder, val_folder = _split_folders(folder)
    train = survey.readable(_listed(train_folder, strays), measures=True)
    val = survey.readable(_listed(val_folder, strays), measures=False) if val_folder else []
    if survey.skipped:
        tell(
            f"skipped {survey.skipped:,} of {survey.skipped + len(train) + len(val):,} pictures as unreadable"
        )
    if strays:
        kinds = ", ".join(
            f"{count:,} {ending or 'without an ending'}" for ending, count in strays.most_common(5)
        )
        tell(f"ignored files that are not pictures in a class's folder: {kinds}")

    names = sorted({file.label for file in train})
    if len(names) < 2:
        found = f"only {names[0]!r} has any" if names else "none has any"
        raise FormatError(f"{train_folder} needs subfolders of pictures for two classes or more, and {found}")
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := sorted({file.label for file in val} - numbers.keys()):
        raise FormatError(f"{val_folder} has the class {unknown[0]!r}, which {train_folder} lacks")
    if not val:
        held = held_out(folder, np.array([numbers[file.label] for file in train]), options.split_seed)
        train, val = [*itertools.compress(train, ~held)], [*itertools.compress(train, held)]

    preprocessing = options.preprocessing or survey.preprocessing(options.image_size)

    def dataset(files: list[_File], augments: bool) -> PictureFiles:
        labels = np.array([numbers[file.label] for file in files])
        return PictureFiles([file.path for file in files], labels, preprocessing, augments)

    training = dataset(train, options.augment is not False)
    return Splits(folder.resolve().name, training, dataset(val, False), tuple(names), preprocessing)
