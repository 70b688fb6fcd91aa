"""Pictures of more than 8 bits. Grey ones become floats on the scale of 0 to 255, and keep every level."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile

_USUAL_WHITES = 255, 65535
_OVERSHOOT = 0.1  # of white: resizing leaves values a little beyond their range
FEW_LEVELS = 64


@dataclass
class Findings:
    """What decoding a picture came across."""

    losses: list[str] = field(default_factory=list)  # each goes on from the file's name
    span: tuple[float, float] | None = None  # of the values, if the file does not state its white
    is_clipped: bool = False


def usual_white(peak: float, is_float: bool = True) -> float:
    """The smallest that fits."""
    return next((level for level in (1,) * is_float + _USUAL_WHITES if peak < 2 * level), peak)


def is_beyond(span: tuple[float, float], white: float) -> bool:
    return span[0] < -_OVERSHOOT * white or span[1] > (1 + _OVERSHOOT) * white


def as_floats(picture: Image.Image, white: float | None, findings: Findings) -> Image.Image:
    """Of a picture in one of the modes I and F. `white` counts only if the file states none."""
    values = np.array(picture, dtype=np.float32)
    if not (is_finite := np.isfinite(values)).all():
        findings.losses.append("has NaN or infinite pixels, which count as 0: fill them in")
        values[~is_finite] = 0
    tags = getattr(picture, "tag_v2", {})
    if picture.mode.startswith("I;16") or (picture.mode == "I" and picture.format in ("PNG", "PPM")):
        white = 2 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    else:
        findings.span = float(values.min()), float(values.max())
        if white is None:
            white = usual_white(findings.span[1], picture.mode == "F")
            findings.is_clipped = is_beyond(findings.span, white)
            values = values.clip(0, white)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # Pillow turns round only up to 8 bits
        values = white - values
    return Image.fromarray((values * (255 / np.float64(white))).astype(np.float32))


def is_narrowed(picture: ImageFile.ImageFile) -> bool:
    """Whether loading is going to drop the low byte of each value, as Pillow does for all but plain grey."""
    tiles: list[Any] = picture.tile
    is_deep = picture.format in ("PNG", "TIFF") and any(";16" in str(tile[3]) for tile in tiles)
    is_deep |= picture.format == "PPM" and any(tile[0] == "ppm" and tile[3][-1] > 255 for tile in tiles)
    return is_deep and not picture.mode.startswith(("I", "F"))
