"""Labels and lengths may have any integer type."""

import pytest

from puzzlelib.checks import all_checks
from puzzlelib.checks.record import Array
from puzzlelib.checks.verify import verify
from puzzlelib.opencl.dtypes import FLOAT32, INT16, INT64


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "sample"),
    [("cross_entropy_backward", 0), ("svm", 0), ("class_mistakes", 0), ("ctc", 0), ("rnn", 1)],
)
def test_int16(driver, name, sample):
    check = all_checks()[name]
    case = check.samples[sample].map(lambda x: Array(x.shape, x.make, INT16) if x.dtype is INT64 else x)
    assert any(array.dtype is INT16 for array in case.values())
    verify(check, case, FLOAT32, driver)
