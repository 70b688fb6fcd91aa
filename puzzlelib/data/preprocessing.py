"""How pixels become a net's input. It is saved with the weights, so prediction matches training."""

import json
import math
import os
import warnings
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError, DTypeError, FormatError
from .deep_pictures import Findings
from .pictures import INTERPOLATIONS, MOST_PIXELS, decode, fit
from .polarity import is_dark_on_light


@dataclass(frozen=True)
class Preprocessing:
    """input = (pixel / 255 − mean) / std, for images of `shape` (C, H, W).

    `mean` and `std` have one value per channel. `light_on_dark` says that the training images show a
    light object on a dark ground, which makes `read_image` invert pictures that clearly show the reverse.
    A picture is stretched to `shape`, or with `crop`, its centre is taken: that share of its shorter side.
    `interpolation` is "bilinear" or "bicubic". `white` is the value of white in pictures that do not state
    it, such as TIFFs of floats. Without it, each such picture gets the first of 1, 255 and 65535 that fits.
    """

    shape: tuple[int, int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    light_on_dark: bool = False
    crop: float | None = None
    interpolation: str = "bilinear"
    white: float | None = None

    def __post_init__(self) -> None:
        if not _are_numbers(self.shape, 3, Integral) or min(self.shape) < 1:
            raise ArgumentError(f"shape must be three positive integers (C, H, W), got {self.shape!r}")
        if self.shape[1] * self.shape[2] > MOST_PIXELS:
            raise ArgumentError(f"an image has at most {MOST_PIXELS:,} pixels, got the shape {self.shape!r}")
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        for field in ("mean", "std"):
            values = getattr(self, field)
            if not _are_numbers(values, self.shape[0], Real):
                raise ArgumentError(
                    f"{field} must hold one finite number per channel ({self.shape[0]}), got {values!r}"
                )
            object.__setattr__(self, field, tuple(map(float, values)))
        if min(self.std) <= 0:
            raise ArgumentError(f"std must be positive, got {self.std}")
        if not isinstance(self.light_on_dark, bool):
            raise ArgumentError(f"light_on_dark must be true or false, got {self.light_on_dark!r}")
        if self.crop is not None and not (_are_numbers([self.crop], 1, Real) and 0.01 <= self.crop <= 1):
            raise ArgumentError(f"crop must be None or from 0.01 to 1, got {self.crop!r}")
        if self.interpolation not in INTERPOLATIONS:
            raise ArgumentError(f"interpolation is 'bilinear' or 'bicubic', got {self.interpolation!r}")
        if self.white is not None:
            if not (_are_numbers([self.white], 1, Real) and self.white > 0):
                raise ArgumentError(f"white must be None or a positive number, got {self.white!r}")
            object.__setattr__(self, "white", float(self.white))

    def to_json(self) -> str:
        """The text that `from_json` reads back exactly."""
        fields = asdict(self)
        if self.white is None:  # a resumed run compares this text with the one that it stored
            del fields["white"]
        return json.dumps(fields)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read the text of `to_json`. An unknown key is refused: ignoring it would change the input."""
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise FormatError(f"invalid preprocessing {text!r:.200}: {error}") from error

    def normalize(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Turn uint8 pixels, (N, C, H, W) or (C, H, W), into a new float32 array of the same shape."""
        images = np.asarray(images)
        if images.dtype != np.uint8:
            raise DTypeError(f"normalize expects uint8 pixels, got {images.dtype}")
        if images.shape[-3:] != self.shape:
            raise ArgumentError(f"normalize expects images of shape {self.shape}, got {images.shape}")
        return self._standardize(images)

    def _standardize(self, images: NDArray[Any]) -> NDArray[np.float32]:
        mean, std = np.array([self.mean, self.std]).reshape(2, -1, 1, 1)
        result = images.astype(np.float32, order="C")
        result *= (1 / (255 * std)).astype(np.float32)
        result -= (mean / std).astype(np.float32)
        return result

    def read_image(self, path: str | os.PathLike[str]) -> NDArray[np.float32]:
        """Read any picture that Pillow can, as one normalised (C, H, W) input."""
        findings = Findings()
        picture = decode(Path(path), contrast_ground=self.light_on_dark, white=self.white, findings=findings)
        if findings.is_clipped:
            findings.losses.append(
                f"has the values {findings.span}, and those beyond black or the white that fits them are cut "
                "off: scale it from 0 to 1, or give the Preprocessing its `white`"
            )
        for loss in findings.losses:
            warnings.warn(f"{path} {loss}", stacklevel=2)
        pixels = fit(picture, self.shape, self.crop, self.interpolation)
        if self.light_on_dark and is_dark_on_light(pixels[np.newaxis])[0]:
            pixels = 255 - pixels
        return self._standardize(pixels)


def _are_numbers(values: Any, count: int, kind: Any) -> bool:
    return (
        isinstance(values, tuple | list)
        and len(values) == count
        and all(isinstance(v, kind) and not isinstance(v, bool) and math.isfinite(v) for v in values)
    )


def channel_statistics(images: NDArray[Any]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and deviation of pixel / 255 in each channel. A constant channel gets the deviation 1."""
    means, deviations = [], []
    for channel in images.swapaxes(0, 1):
        if channel.dtype.kind == "f":
            means.append(float(channel.mean(dtype=np.float64)) / 255)
            deviations.append(float(channel.std(dtype=np.float64)) / 255 or 1.0)
            continue
        # Integer sums are exact, so every machine gets the same bits and with them the same weights.
        count = channel.size
        total = int(channel.sum(dtype=np.uint64))
        squares = int(np.einsum("nhw,nhw->", channel, channel, dtype=np.uint64))
        means.append(total / (255 * count))
        deviations.append(math.sqrt(count * squares - total**2) / (255 * count) or 1.0)
    return tuple(means), tuple(deviations)
