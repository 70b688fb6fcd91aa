import struct
from types import SimpleNamespace

import pytest

from puzzlelib.kernels.launch import pack
from puzzlelib.opencl.programs import Kernel

SOURCE = """
#define real double
#define RANK 2
typedef struct {
    int value;
    uint magic;
    int shift;
} Divisor;
typedef struct {
    int size, stride;  // in elements; of one axis
} Axis;
typedef struct {
    int count;
    real scale;
    Axis axis[RANK + 1];
    Divisor extent[RANK];
} Problem;
"""
KERNEL = Kernel(SOURCE, "", 1, "")
FIELDS = {"count": -1, "scale": 0.5, "axis": [{"stride": 2, "size": 3}], "extent": [4]}


def test_fields_land_where_c_has_them_in_any_order():
    expected = struct.pack("=i4xd6i6I", -1, 0.5, 3, 2, 0, 0, 0, 0, 4, 1, 2, 1, 1, 0)
    assert pack(KERNEL, "Problem", **FIELDS) == expected
    assert pack(KERNEL, "Problem", SimpleNamespace(**FIELDS | {"count": 7}), count=-1) == expected


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        (FIELDS | {"cuont": 1}, "Problem has no field cuont"),
        (FIELDS | {"axis": [{"size": 3}]}, "stride"),
        (FIELDS | {"extent": [1, 2, 3]}, "index"),
    ],
)
def test_what_does_not_match_the_c_is_refused(fields, error):
    with pytest.raises((TypeError, AttributeError, IndexError), match=error):
        pack(KERNEL, "Problem", **fields)
