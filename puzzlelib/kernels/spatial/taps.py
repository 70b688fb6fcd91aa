"""Between our max pooling and one that counts its choices within each window, as MIOpen's does."""

from ...opencl import INT32, Tensor
from ..cores.map import Map
from ..pointwise.ranges import arange
from .windows import Axis

_FILE = "spatial/taps.cl"


def comparable(x: Tensor) -> Tensor:
    """Float32 values whose maximum a search with `>` from −FLT_MAX finds where we find that of `x`."""
    y = x._new()
    Map(_FILE, "comparable")((x,), y)
    return y


def places_of_taps(taps: Tensor, rows: Axis, columns: Axis) -> Tensor:
    return _convert("place_of_tap", taps, rows, columns)


def taps_of_places(places: Tensor, rows: Axis, columns: Axis) -> Tensor:
    return _convert("tap_of_place", places, rows, columns)


def _convert(function: str, choices: Tensor, rows: Axis, columns: Axis) -> Tensor:
    top, left = (
        arange(-a.before, a.outputs * a.stride - a.before, a.stride, dtype=INT32, driver=choices.driver)
        for a in (rows, columns)
    )
    result = choices._new()
    Map(_FILE, function)((choices, top._view((len(top), 1)), left, columns.taps, columns.size), result)
    return result
