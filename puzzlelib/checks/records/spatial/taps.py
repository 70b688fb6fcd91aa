"""Max pooling's choices as taps and as places."""

from typing import Any

import numpy as np

from ....kernels.spatial.taps import comparable, places_of_taps, taps_of_places
from ....kernels.spatial.windows import Axis, slide
from ....opencl.dtypes import FLOAT32, INT32
from ...record import Case, Check, Host, given, integers, normal

_LARGEST = np.finfo(np.float32).max


def _corners(rows: Axis, columns: Axis) -> Any:
    return np.ix_(*(np.arange(axis.outputs) * axis.stride - axis.before for axis in (rows, columns)))


def _places(taps: Host, rows: Axis, columns: Axis) -> Any:
    (top, left), (down, right) = _corners(rows, columns), np.divmod(taps, columns.taps)
    return (top + down) * columns.size + left + right


def _taps(places: Host, rows: Axis, columns: Axis) -> Any:
    (top, left), (row, column) = _corners(rows, columns), np.divmod(places, columns.size)
    return (row - top) * columns.taps + column - left


def _case(planes: int, *sizes: int) -> Case:
    axes = slide(sizes, (3, 2), (2, 1), (1, 0), 1)
    return Case(integers(planes, *(axis.outputs for axis in axes), low=0, high=6, dtype=INT32), *axes)


_CASES = [_case(3, 7, 37), _case(0, 7, 37)]

CHECKS = [
    Check.of(
        comparable,
        lambda x: np.where(np.isnan(x), np.inf, np.clip(x, np.nextafter(-_LARGEST, 0), _LARGEST)),
        [Case(normal(7, 151)), Case(given([np.nan, np.inf, -np.inf, 2]))],
        scaled=lambda n: Case(normal(n, n, 56, 56)),
        dtypes=(FLOAT32,),
    ),
    Check.of(places_of_taps, _places, _CASES, scaled=None, dtypes=(INT32,)),
    Check.of(taps_of_places, _taps, _CASES, scaled=None, dtypes=(INT32,)),
]
