"""Decoding a picture file of any mode into pixels from 0 to 255, of a given shape."""

import functools
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from ..errors import ArgumentError, FormatError
from ..files import reading
from .deep_pictures import FEW_LEVELS, Findings, as_floats, is_narrowed

INTERPOLATIONS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
MOST_PIXELS = 120_000_000  # those of the largest phone cameras
_FEW_VALUES = 160_000_000  # pixels × channels, which any file may claim: a blank A4 page at 600 dpi has fewer
_MOST_VALUES_PER_BYTE = 6000  # beyond that. A plain PNG of one colour has about 1,000
_ONE_PICTURE = "MPO", "PSD"  # whose further frames are previews or layers


def decode(
    path: Path,
    *,
    contrast_ground: bool = False,
    enough: int | None = None,
    white: float | None = None,
    findings: Findings | None = None,
) -> Image.Image:
    """The picture at `path`, upright and opaque. A JPEG may come smaller, with sides of `enough` or more.

    Its mode is L, RGB, or F for deep grey. Transparent parts become white, or with `contrast_ground` black
    where the visible part is light.
    """
    findings = findings or Findings()
    with reading(path) as file:
        try:
            with Image.open(file, formats=_formats()) as picture:
                _expect_plausible(picture, path.stat().st_size)
                if picture.format not in _ONE_PICTURE and getattr(picture, "is_animated", False):
                    findings.losses.append(
                        "has several pages or frames, of which only the first is read: save each as a file"
                    )
                if enough:
                    picture.draft(None, (enough, enough))
                loses_bits = is_narrowed(picture)
                picture.load()
                ImageOps.exif_transpose(picture, in_place=True)
                if picture.mode.startswith(("I", "F")):
                    return as_floats(picture, white, findings)
                if loses_bits and np.asarray(picture.convert("RGB")).max() < FEW_LEVELS:
                    findings.losses.append(
                        f"has 16-bit channels, whose upper 8 bits hold under {FEW_LEVELS} levels, and only "
                        "those are read: scale it to the full range, or save it as plain grey"
                    )
                if picture.has_transparency_data:
                    return _flatten(picture.convert("RGBA"), contrast_ground).convert("RGB")
                return picture.convert("L" if picture.mode in ("1", "L") else "RGB")
        except UnidentifiedImageError:
            raise FormatError(f"{path} is not a picture in a format that Pillow reads") from None
        except Exception as error:  # Pillow's decoders report damage with many unrelated types.
            raise FormatError(f"cannot decode the picture {path}: {error or type(error).__name__}") from error


def _expect_plausible(picture: Image.Image, file_bytes: int) -> None:
    pixels, size = picture.width * picture.height, f"{picture.width:,}×{picture.height:,} pixels"
    if pixels > MOST_PIXELS:
        raise ValueError(f"its {size} are more than {MOST_PIXELS:,}: save it smaller")
    if pixels * len(picture.getbands()) > max(_FEW_VALUES, _MOST_VALUES_PER_BYTE * file_bytes):
        raise ValueError(
            f"{size} in {file_bytes:,} bytes may be a decompression bomb: save it smaller, or as PNG"
        )


@functools.cache
def _formats() -> list[str]:
    """All but PostScript, which Pillow would have Ghostscript run."""
    Image.init()
    return [name for name in Image.ID if name != "EPS"]


def as_picture(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def fit(
    picture: Image.Image, shape: tuple[int, int, int], crop: float | None, interpolation: str
) -> NDArray[Any]:
    """(C, H, W) pixels: the whole picture stretched, or the centre that has `crop` of its shorter side.

    They are uint8, or float32 for a deep picture.
    """
    channels, height, width = shape
    if channels not in (1, 3):
        raise ArgumentError(f"a picture can be read into 1 or 3 channels, not {channels}")
    if picture.mode == "RGB" and channels == 1:
        picture = picture.convert("L")
    how = INTERPOLATIONS[interpolation]
    if crop is None:
        picture = picture.resize((width, height), how)
    else:  # in whole pixels, as torchvision rounds them, which published weights were tested with
        scale = max(Fraction(int(width / crop), picture.width), Fraction(int(height / crop), picture.height))
        scaled = int(picture.width * scale), int(picture.height * scale)
        left, top = round((scaled[0] - width) / 2), round((scaled[1] - height) / 2)
        across, down = picture.width / scaled[0], picture.height / scaled[1]
        right, bottom = (
            min((left + width) * across, picture.width),
            min((top + height) * down, picture.height),
        )
        picture = picture.resize((width, height), how, (left * across, top * down, right, bottom))
    return np.broadcast_to(np.asarray(picture).reshape(height, width, -1).transpose(2, 0, 1), shape)


def _flatten(picture: Image.Image, contrast_ground: bool) -> Image.Image:
    alpha = picture.getchannel("A")
    darkest, lightest = alpha.getextrema()
    if darkest == 255:
        return picture
    ground = "white"
    if contrast_ground and lightest != 0 and ImageStat.Stat(picture.convert("L"), alpha).mean[0] >= 128:
        ground = "black"
    return Image.alpha_composite(Image.new("RGBA", picture.size, ground), picture)
