"""Random crops and flips."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_LEAST_AREA = 0.35  # of a crop. ImageNet's 0.08 is for hundreds of epochs, and too hard for a few
_MOST_STRETCH = 4 / 3


def random_crop(picture: Image.Image, random: np.random.Generator, is_square: bool) -> Image.Image:
    """A part of about a square's or the picture's own form, mirrored half of the time."""
    across, down = [min(picture.size)] * 2 if is_square else picture.size
    share = math.sqrt(random.uniform(_LEAST_AREA, 1))
    stretch = math.sqrt(_MOST_STRETCH ** random.uniform(-1, 1))
    width, height = (
        min(max(round(n), 1), most)
        for n, most in zip((across * share * stretch, down * share / stretch), picture.size, strict=True)
    )
    left, top = random.integers([picture.width - width + 1, picture.height - height + 1]).tolist()
    part = picture.crop((left, top, left + width, top + height))
    return part.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else part


def random_shift(image: NDArray[np.uint8], random: Any) -> NDArray[np.uint8]:
    """A small (C, H, W) image, moved by up to an eighth of its size and mirrored half of the time."""
    for axis in 1, 2:
        size = image.shape[axis]
        image = image.take(np.arange(size) + random.integers(-(size // 8), size // 8 + 1), axis, mode="clip")
    return image[:, :, ::-1] if random.random() < 0.5 else image
