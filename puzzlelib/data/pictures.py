"""Decoding a picture file of any mode into 8-bit pixels of a given shape."""

import functools
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from ..errors import ArgumentError, FormatError
from ..files import reading

_MODES = {1: "L", 3: "RGB"}
INTERPOLATIONS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
MOST_PIXELS = 120_000_000  # those of the largest phone cameras
_MOST_PIXELS_PER_BYTE = 2000  # beyond _FEW_PIXELS. A plain PNG of one colour has about 340
_FEW_PIXELS = 16_000_000


def decode(path: Path, *, contrast_ground: bool = False, enough: int | None = None) -> Image.Image:
    """The picture at `path`, upright and opaque. A JPEG may come smaller, with sides of `enough` or more.

    Transparent parts become white, or with `contrast_ground` black where the visible part is light.
    """
    with reading(path) as file:
        try:
            with Image.open(file, formats=_formats()) as picture:
                pixels = picture.width * picture.height
                if pixels > min(MOST_PIXELS, max(_FEW_PIXELS, _MOST_PIXELS_PER_BYTE * path.stat().st_size)):
                    raise ValueError(
                        f"{picture.width:,}×{picture.height:,} pixels are too many, or for its size"
                    )
                if enough:
                    picture.draft(None, (enough, enough))
                picture.load()
                ImageOps.exif_transpose(picture, in_place=True)
                plain = _to_8_bits(picture)
                return (
                    _flatten(plain.convert("RGBA"), contrast_ground)
                    if plain.has_transparency_data
                    else plain.convert("RGB")
                )
        except UnidentifiedImageError:
            raise FormatError(f"{path} is not a picture in a format that Pillow reads") from None
        except Exception as error:  # Pillow's decoders report damage with many unrelated types.
            raise FormatError(f"cannot decode the picture {path}: {error or type(error).__name__}") from error


@functools.cache
def _formats() -> list[str]:
    """All but PostScript, which Pillow would have Ghostscript run."""
    Image.init()
    return [name for name in Image.ID if name != "EPS"]


def as_picture(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def fit(
    picture: Image.Image, shape: tuple[int, int, int], crop: float | None, interpolation: str
) -> NDArray[np.uint8]:
    """(C, H, W) pixels: the whole picture stretched, or the centre that has `crop` of its shorter side."""
    channels, height, width = shape
    if channels not in _MODES:
        raise ArgumentError(f"a picture can be read into 1 or 3 channels, not {channels}")
    picture, how = picture.convert(_MODES[channels]), INTERPOLATIONS[interpolation]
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
    return np.asarray(picture).reshape(height, width, channels).transpose(2, 0, 1)


def _to_8_bits(picture: Image.Image) -> Image.Image:
    """Scale deep grey pictures down. Pillow's own conversion clips them at 255."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.nan_to_num(np.asarray(picture, dtype=np.float32))
    # 32-bit modes do not state their white, so take the smallest usual one that fits.
    usual = {"F": (1, 255, 65535), "I": (255, 65535)}.get(picture.mode, (65535,))
    peak = float(values.max())
    white = next((level for level in usual if peak < 2 * level), peak)
    return Image.fromarray(np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8))


def _flatten(picture: Image.Image, contrast_ground: bool) -> Image.Image:
    alpha = picture.getchannel("A")
    darkest, lightest = alpha.getextrema()
    if darkest == 255:
        return picture
    ground = "white"
    if contrast_ground and lightest != 0 and ImageStat.Stat(picture.convert("L"), alpha).mean[0] >= 128:
        ground = "black"
    return Image.alpha_composite(Image.new("RGBA", picture.size, ground), picture)
