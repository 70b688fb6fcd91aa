"""Resize. The usual forms run on our resampling kernel. In the others, each axis is a weighted look-up."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import ArgumentError
from ...opencl import Tensor, to_device
from ...opencl.shapes import resolve_axis
from ...ops.public import where
from ...ops.spatial import upsample
from .node import Node, Run, along, ints, operator, widened

_MAPPINGS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
_ROUNDINGS: dict[str, Run] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_POLICIES: dict[str, Any] = {"stretch": None, "not_larger": min, "not_smaller": max}


class _Axis(NamedTuple):
    size: int
    outputs: int
    scale: float
    region: tuple[float, float] = (0, 1)


class _Resize:
    def __init__(self, node: Node, is_old: bool) -> None:
        node.expect_floats()
        self._mode = node.get("mode", "nearest", among=("nearest", "linear", "cubic"))
        self._mapping = node.get(
            "coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel", _MAPPINGS
        )
        self._rounding = node.get(
            "nearest_mode", None if is_old else "round_prefer_floor", [None, *_ROUNDINGS]
        )
        self._cubic, self._excludes_outside = node.get("cubic_coeff_a", -0.75), node.get("exclude_outside", 0)
        self._antialiases, self._outside = node.get("antialias", 0), node.get("extrapolation_value", 0.0)
        self._axes = node.get("axes")
        self._policy = _POLICIES[node.get("keep_aspect_ratio_policy", "stretch", _POLICIES)]

    def __call__(self, x: Tensor, roi: Any = None, scales: Any = None, sizes: Any = None) -> Any:
        axes = self._axes_of(x, roi, scales, sizes)
        if (y := self._at_once(x, axes)) is not None:
            return y
        x = x if self._mode == "nearest" else widened(x)
        outside: Any = np.False_
        for index, axis in enumerate(axes):
            if axis != _Axis(axis.size, axis.size, 1):
                at, ending = self._positions(axis), (1,) * (x.ndim - 1 - index)
                taps, weights = self._taps(axis, at)
                x = along(x, index, taps.clip(0, axis.size - 1))
                if weights is not None:
                    factors = to_device(weights.reshape(weights.shape + ending), x.dtype, driver=x.driver)
                    x = (x * factors).sum(index + 1)
                outside = outside | ((at < 0) | (at > axis.size - 1)).reshape(-1, *ending)
        if self._mapping == "tf_crop_and_resize" and outside.any():
            return where(to_device(outside, driver=x.driver), self._outside, x)
        return x

    def _axes_of(self, x: Tensor, roi: Any, scales: Any, sizes: Any) -> list[_Axis]:
        chosen = [resolve_axis(axis, x.shape) for axis in self._axes or range(x.ndim)]
        own, outputs = [x.shape[axis] for axis in chosen], ints(sizes)
        factors = [] if scales is None else [float(each) for each in scales]
        if len(factors or outputs) != len(own) or (factors and outputs):
            raise ArgumentError(
                f"expected either scales or sizes for {len(own)} axes, got {factors} and {outputs}"
            )
        if factors:  # in float32, as the scales are: 0.7 is a little less, and ten times it is still 7
            outputs = [
                math.floor(np.float32(size) * np.float32(each))
                for size, each in zip(own, factors, strict=True)
            ]
        else:
            factors = [output / size for output, size in zip(outputs, own, strict=True)]
            if self._policy:
                factors = [self._policy(factors)] * len(own)
                outputs = [int(size * factors[0] + 0.5) for size in own]
        crops = self._mapping == "tf_crop_and_resize"
        regions = np.reshape(roi, (2, -1)).T.tolist() if crops else [(0, 1)] * len(own)
        axes = [_Axis(size, size, 1) for size in x.shape]
        for axis, size, output, factor, region in zip(chosen, own, outputs, factors, regions, strict=True):
            axes[axis] = _Axis(size, output, factor, (region[0], region[1]))
        return axes

    def _at_once(self, x: Tensor, axes: list[_Axis]) -> Any:
        """Enlarging the spatial axes by integer factors, in one of PyTorch's ways."""
        is_integer = all(axis.scale >= 1 and axis.scale % 1 == 0 for axis in axes)
        if not (is_integer and 3 <= x.ndim <= 5 and axes[0].scale == axes[1].scale == 1):
            return None
        sizes = [axis.outputs for axis in axes[2:]]
        if (self._mode, self._mapping) == ("nearest", "asymmetric") and self._rounding in ("floor", None):
            return upsample(x, sizes, None, "nearest-exact", False)
        if self._mode == "linear" and self._mapping in ("half_pixel", "pytorch_half_pixel", "align_corners"):
            return upsample(x, sizes, None, "linear", self._mapping == "align_corners")
        return None

    def _positions(self, axis: _Axis) -> Any:
        """Of the outputs, among the inputs."""
        size, outputs, scale, (start, end) = axis
        places = np.arange(outputs, dtype=np.float64)
        if self._mapping == "asymmetric":
            return places / scale
        if self._mapping == "align_corners":
            return places * (size - 1) / max(outputs - 1, 1)
        if self._mapping == "tf_crop_and_resize":
            shares = (
                start + places * (end - start) / (outputs - 1) if outputs > 1 else places + (start + end) / 2
            )
            return shares * (size - 1)
        if self._mapping == "pytorch_half_pixel" and outputs == 1:
            return places
        shift = size / 2 * (1 - outputs / (size * scale)) if self._mapping == "half_pixel_symmetric" else 0
        return shift + (places + 0.5) / scale - 0.5

    def _taps(self, axis: _Axis, at: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """For each output, the inputs that it reads and their weights."""
        if self._mode == "nearest":
            rounding = _ROUNDINGS[self._rounding or ("ceil" if axis.scale < 1 else "floor")]
            return rounding(at.round(5)).astype(np.int64), None  # a float32 scale puts a tie a little off
        squeeze = min(axis.scale, 1) if self._antialiases else 1
        reach = math.ceil((1 if self._mode == "linear" else 2) / squeeze)
        taps = np.floor(at).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
        d, a = np.abs(taps - at[:, None]) * squeeze, self._cubic
        weights = np.maximum(1 - d, 0)
        if self._mode == "cubic":
            weights = np.where(
                d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2 * (d < 2)
            )
        if self._excludes_outside:
            weights = weights * ((taps >= 0) & (taps < axis.size))
        return taps, weights / weights.sum(1, keepdims=True).clip(1e-30)


@operator("Resize", settings=(1, 2, 3))
def resize(node: Node) -> Run:
    return read_upsample(node) if node.opset < 11 else _Resize(node, is_old=False)


@operator("Upsample", settings=(1,))
def read_upsample(node: Node) -> Run:
    fixed, run = node.get("scales"), _Resize(node, is_old=True)
    return lambda x, scales=fixed: run(x, None, scales)
