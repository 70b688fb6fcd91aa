"""Decoding each picture of a folder once, so that training meets no bad one, and measuring them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from ..errors import PuzzleError
from .deep_pictures import FEW_LEVELS, Findings, is_beyond, usual_white
from .image_datasets import decoding_threads
from .notices import tell
from .pictures import as_picture, decode, fit
from .preprocessing import Preprocessing, channel_statistics

_USUAL_SIZE, _PHOTO_CROP = 224, 0.875
_THUMBNAIL, _MOST_THUMBNAILS = 64, 1024  # from which the statistics come
_CHUNK = 64


class _Examined(NamedTuple):
    size: tuple[int, int]
    thumbnail: NDArray[np.uint8]
    is_deep: bool
    findings: Findings


def and_more(paths: Sequence[object]) -> str:
    return f" and {len(paths) - 1:,} more" * (len(paths) > 1)


class Survey:
    def __init__(self) -> None:
        self._count = self._skipped = 0
        self._thumbnails: dict[str, NDArray[np.uint8]] = {}
        self._sizes: set[tuple[int, int]] = set()  # the first two that differ
        self._losses: dict[str, list[str]] = defaultdict(list)  # the paths that have each
        self._has_deep = False
        self._span: tuple[float, ...] = ()  # of all pictures that do not state their white

    def readable(self, paths: Sequence[str], measures: bool) -> list[bool]:
        answers, step = [], -(-len(paths) // _MOST_THUMBNAILS)
        with (
            decoding_threads() as threads,
            tqdm(desc="checking pictures", total=len(paths), leave=False, disable=None) as bar,
        ):
            chunks = (threads.map(_examined, paths[at : at + _CHUNK]) for at in range(0, len(paths), _CHUNK))
            for index, found in enumerate(itertools.chain.from_iterable(chunks)):
                bar.update()
                self._count += 1
                answers.append(not isinstance(found, str))
                if isinstance(found, str):
                    self._skipped += 1
                    tell(f"skipped: {found}")
                    continue
                self._note(paths[index], found)
                if measures and (index % step == 0 or not self._thumbnails):
                    self._thumbnails[paths[index]] = found.thumbnail
        return answers

    def _note(self, path: str, found: _Examined) -> None:
        if len(self._sizes) < 2:
            self._sizes.add(found.size)
        self._has_deep |= found.is_deep
        for loss in found.findings.losses:
            self._losses[loss].append(path)
        if span := found.findings.span:
            self._span = min(*span, *self._span), max(*span, *self._span)

    def report(self) -> None:
        if self._skipped:
            tell(f"skipped {self._skipped:,} of {self._count:,} pictures as unreadable")
        for loss, paths in self._losses.items():
            tell(f"{paths[0]}{and_more(paths)}{': each' * (len(paths) > 1)} {loss}")

    def preprocessing(self, given: Preprocessing | None, side: int | None) -> Preprocessing:
        """Small pictures of one size are taken as they are. Others count as photos."""
        if given and given.white:
            return given
        if given:
            if self._has_deep and max(each.max() for each in self._thumbnails.values()) < FEW_LEVELS:
                tell(
                    "the pictures have more than 8 bits but use under a quarter of their range, so they are "
                    "nearly black to a pretrained net: scale them to the full range"
                )
            return replace(given, white=self._white())
        white, (width, height) = self._white(), min(self._sizes)
        mean, std = channel_statistics(np.stack(list(self._thumbnails.values())))
        # The first thumbnails have 8 bits, and each its own white.
        if white or (self._has_deep and (max(std) < 1 / 255 or min(std) == 1)):
            exact = [_thumbnail(decode(Path(path), white=white)) for path in self._thumbnails]
            mean, std = channel_statistics(np.stack(exact))
        if len(self._sizes) == 1 and max(width, height) <= _USUAL_SIZE:
            return Preprocessing((3, side or height, side or width), mean, std, white=white)
        shape = 3, side or _USUAL_SIZE, side or _USUAL_SIZE
        return Preprocessing(shape, mean, std, crop=_PHOTO_CROP, white=white)

    def _white(self) -> float | None:
        """One for all, or a dark picture would be taken for a light one on another scale."""
        if not self._span:
            return None
        low, high = self._span
        if not is_beyond((low, high), 1):
            return None
        white = usual_white(max(-low, high))
        tell(
            f"pictures of floats or of signed or 32-bit integers do not state their white. These range from "
            f"{low:g} to {high:g}, so {white:g} counts as white in all of them, and nothing is cut off"
        )
        return white


def _thumbnail(picture: Image.Image) -> NDArray[Any]:
    return fit(picture, (3, _THUMBNAIL, _THUMBNAIL), None, "bilinear")


def _examined(path: str) -> _Examined | str:
    findings = Findings()
    try:
        picture = decode(Path(path), enough=_USUAL_SIZE + 1, findings=findings)
    except PuzzleError as error:
        return str(error)
    if is_deep := picture.mode == "F":  # integer sums are exact, and stored runs are known by them
        picture = as_picture(np.rint(np.asarray(picture))[np.newaxis].astype(np.uint8))
    return _Examined(picture.size, _thumbnail(picture), is_deep, findings)
