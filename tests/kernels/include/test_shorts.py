"""Loads and stores of bfloat16 and int16, for every bit pattern and every width of vector."""

import subprocess

import numpy as np
import pytest

import puzzlelib as pz
from benchmarks.amd import CLANG
from puzzlelib.kernels.launch import Generated, Launch, ceil_div, make_kernel
from puzzlelib.opencl.dtypes import BFLOAT16, INT16

# Vectors are full, but for the last. Each result has the elements of x, moved in another way.
MOVES = Generated("""
KERNEL moves(TENSOR(real, x), TENSOR(T, stored), TENSOR(T, spaced), TENSOR(T, put), TENSOR(real, loaded),
             TENSOR(real, got), TENSOR(real, rounded), const int size) {
    const int at = get_global_id(0) * VEC_SIZE;
    const uint mask = prefix_mask(size - at);
    const realv v = LOAD(real, x + at, 1, mask);
    STORE(T, stored + at, 1, mask, v);
    STORE(T, spaced + 2 * at, 2, mask, LOAD(T, stored + at, 1, mask));
    STORE(real, loaded + at, 1, mask, LOAD(T, spaced + 2 * at, 2, mask));
    STORE(real, rounded + at, 1, mask, AS_STORED(v));
    for (int i = at; i < MIN(at + VEC_SIZE, size); i++) PUT(put + i, x[i]), got[i] = GET(stored + i);
}""")
EVERY = np.arange(1 << 16, dtype=np.uint32)
# Each bfloat16, the tie above it, and the floats beside both: so NaN, infinities and subnormals too.
FLOATS = ((EVERY << 16)[:, None] + np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view(np.float32)
VALUES = {
    BFLOAT16: np.append(FLOATS, np.float32(1)),
    INT16: np.arange(-(1 << 15), (1 << 15) + 1, dtype=np.int32),
}


def kernel_for(driver, dtype, vec_size):
    target = driver.runtime.target._replace(schedule="gpu" if vec_size < 8 else "cpu")
    return make_kernel(target, (MOVES,), "moves", dtype, vec_size=vec_size)


@pytest.mark.parametrize("vec_size", [1, 4, 8, 16])
@pytest.mark.parametrize("dtype", [BFLOAT16, pytest.param(INT16, marks=pytest.mark.full)], ids=str)
def test_every_value(any_driver, dtype, vec_size):
    x, kernel = VALUES[dtype], kernel_for(any_driver, dtype, vec_size)
    stored, spaced, put = (pz.zeros(n * x.size, dtype) for n in (1, 2, 1))
    wide = [pz.empty(x.size, x.dtype) for _ in range(3)]
    launch = Launch(kernel, ceil_div(x.size, vec_size * kernel.group_size), np.int32(x.size).tobytes())
    launch(pz.to_device(x), stored, spaced, put, *wide, writes=(stored, spaced, put, *wide))
    with np.errstate(all="ignore"):
        expected = x.astype(dtype).astype(x.dtype)
    for result in (
        stored.get(),
        spaced.get()[::2],
        put.get(),
        *(each.get() for each in wide[: 2 + (dtype == BFLOAT16)]),
    ):
        result, is_nan = result.astype(x.dtype), np.isnan(x)
        assert np.isnan(result[is_nan]).all()
        assert result[~is_nan].tobytes() == expected[~is_nan].tobytes()
    assert not spaced.get()[1::2].view(np.int16).any()


@pytest.mark.full
def test_a_double_is_rounded_once(driver):
    near_ties = 1 + np.array([1, 1, 1, 3, 3]) * 2.0**-8 + np.array([-1, 0, 1, -1, 0]) * 2.0**-40
    x = np.array([*near_ties, 1e300, np.inf, 1e-300, np.nan])
    expected = np.array([*(1 + np.array([0, 0, 1, 1, 2]) * 2.0**-7), np.inf, np.inf, 0, np.nan])
    result = pz.to_device(np.stack([x, -x])).astype(BFLOAT16).get().astype(np.float64)
    np.testing.assert_array_equal(result, [expected, -expected])


@pytest.mark.full
@pytest.mark.parametrize("dtype", VALUES, ids=str)
def test_avx_512_has_masked_moves(any_driver, dtype):
    options = "-x cl -cl-std=CL1.2 -target x86_64-linux-gnu -march=skylake-avx512 -O2 -w -S -o - -"
    source = kernel_for(any_driver, dtype, 16).source
    assert "vmovdqu16" in subprocess.check_output([CLANG, *options.split()], input=source, text=True)
