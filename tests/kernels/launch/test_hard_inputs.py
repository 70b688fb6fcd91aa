"""Inputs that toolkits get wrong and that a check record cannot express."""

import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.kernels.launch.structs import _divisor


def test_multipliers_divide_exactly_up_to_the_largest_index():
    for value in [1, 2, 3, 7, 49, 641, 65_537, 2**30, 2**30 + 1, 2**31 - 1]:
        magic, shift = _divisor(value)["magic"], _divisor(value)["shift"]
        last = (2**31 - 1) // value * value
        for n in {0, value - 1, value, last - 1, last, 2**31 - 1}:
            assert (((n * magic >> 32) + n) & 0xFFFFFFFF) >> shift == n // value


@pytest.mark.full
@pytest.mark.parametrize("driver", ["cpu"], indirect=True)
def test_offsets_beyond_four_gigabytes(driver):
    rows = 7_135_456
    if rows * 192 * 4 > driver.device.max_mem_alloc_size:
        with pytest.raises(MemoryError, match="in one buffer"):
            pz.empty((rows, 192))
        return
    x = pz.ones((rows, 192))
    x[-1] = 3
    y = kernels.matmul(x, pz.ones((192, 1)))
    assert y[-2:].get().ravel().tolist() == [192, 576]
    assert int(x.argmax()) == (rows - 1) * 192
    del x, y
    driver.pool.release()
