"""The matrix instructions by themselves. h100-mma.npz has the registers of each lane of an NVIDIA H100."""

from pathlib import Path

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.kernels.launch import Generated, make_kernel, matrix_for
from puzzlelib.opencl.target import target_of

RECORDED = np.load(Path(__file__).with_name("h100-mma.npz"))
DTYPES = pytest.mark.parametrize("dtype", [np.dtype(np.float16), np.dtype(pz.bfloat16)], ids=str)
only_nvidia = pytest.mark.parametrize("matrix_driver", ["nvidia"], indirect=True)

PROBES = """
#define OPERANDS TENSOR(uint, a), TENSOR(uint, b), TENSOR(float, c)
#define OWN(p) ((__global Fragment *)p)[LANE]

KERNEL from_registers(OPERANDS) {
    DECLARE_EXCHANGE(exchange);
    __global Sums *sums = (__global Sums *)c + LANE;
    *sums = multiply_fragments(OWN(a), OWN(b), *sums, exchange);
}

#ifdef NVIDIA_MATRIX
KERNEL deal_out(OPERANDS) {
    DECLARE_EXCHANGE(exchange);
    __local uint4 rows[32];
    rows[LANE] = OWN(a);
    barrier(CLK_LOCAL_MEM_FENCE);
    OWN(b) = load_matrices(rows + LANE, exchange);
    OWN(c) = load_transposed_matrices(rows + LANE, exchange);
}
#endif

// Each sub-group has its own matrices, whose lines lie as in memory.
KERNEL from_lines(OPERANDS) {
    DECLARE_EXCHANGE(exchange);
    __local uint4 lines[2][GROUP / MATRIX_LANES * 32];
    if (LANE < 32) lines[0][WAVE * 32 + LANE] = vload4(WAVE * 32 + LANE, a);
    if (LANE < 32) lines[1][WAVE * 32 + LANE] = vload4(WAVE * 32 + LANE, b);
    barrier(CLK_LOCAL_MEM_FENCE);
#define A_CHUNK(line, chunk) (lines[0] + WAVE * 32 + 2 * (line) + (chunk))
#define B_CHUNK(line, chunk) (lines[1] + WAVE * 32 + 2 * (line) + (chunk))
    const Fragment left = LOAD_FRAGMENT(false, A_CHUNK, exchange);
    const Fragment right = LOAD_FRAGMENT(true, B_CHUNK, exchange);
    float sums[MATRIX_SUMS];
    CAT(vstore, MATRIX_SUMS)(multiply_fragments(left, right, (Sums)(1), exchange), 0, sums);
    EACH(i, MATRIX_SUMS) c[WAVE * 256 + SUM_ROW(i) * 16 + SUM_COLUMN(i)] = sums[i];
}
"""


def run(function, dtype, group, *arrays):
    runtime, tensors = pz.default_driver().runtime, [pz.to_device(each) for each in arrays]
    files = "include/matrix_chain.cl", Generated(PROBES)
    kernel = make_kernel(runtime.target, files, function, dtype, vec_size=4, group=group)
    runtime.launch(kernel, 1, tensors, tensors)
    return [tensor.get() for tensor in tensors]


@only_nvidia
@DTYPES
def test_the_stand_in_gives_the_registers_of_an_h100(matrix_driver, dtype):
    a, b, c, d = (RECORDED[f"{'f16' if dtype == np.float16 else 'bf16'}_{name}"] for name in "abcd")
    # Ours is two instructions side by side. The second gets its operands negated.
    b, c, d = np.hstack([b.view(dtype), -b.view(dtype)]), np.hstack([c, -c]), np.hstack([d, -d])
    np.testing.assert_allclose(run("from_registers", dtype, 32, a.view(dtype), b, c)[2], d, rtol=0, atol=2e-6)


@only_nvidia
def test_the_stand_in_deals_out_matrices_as_an_h100_does(matrix_driver):
    numbers = np.arange(256, dtype=np.int16).reshape(32, 8)
    dealt = run("deal_out", np.dtype(np.float16), 32, numbers, 0 * numbers, 0 * numbers)
    assert (dealt[1] == RECORDED["ldmatrix"]).all()
    assert (dealt[2] == RECORDED["ldmatrix_trans"]).all()


@DTYPES
@pytest.mark.parametrize("matrix_driver", ["nvidia", "rdna3", "rdna4", "cdna"], indirect=True)
def test_fragments_and_sums_have_matching_places(matrix_driver, dtype):
    waves = 128 // matrix_for(matrix_driver.runtime.target, dtype).lanes
    a, b = np.random.default_rng(0).integers(-9, 10, (2, waves, 16, 16))
    c = run("from_lines", dtype, 128, a.astype(dtype), b.astype(dtype), np.zeros(a.shape, np.float32))[2]
    assert (c == a @ b.swapaxes(1, 2) + 1).all()


@pytest.mark.parametrize("matrix_driver", ["rdna3"], indirect=True)
def test_the_halves_of_an_rdna3_wave_must_agree(matrix_driver):
    ones, sums = np.ones((32, 16), np.float16), np.zeros((32, 8), np.float32)
    assert (run("from_registers", ones.dtype, 32, ones, ones, sums)[2] == 16).all()
    differing = np.where(np.arange(32)[:, None] == 20, 2 * ones, ones)
    assert np.isnan(run("from_registers", ones.dtype, 32, ones, differing, sums)[2]).any()


@pytest.mark.parametrize(
    ("value", "schedule", "expected"),
    [("", "gpu", "none"), ("off", "gpu", "none"), (" RDNA3", "gpu", "rdna3"), ("cdna", "cpu", "none")],
)
def test_the_variable_asks_for_a_stand_in(any_driver, monkeypatch, value, schedule, expected):
    monkeypatch.setenv("PUZZLELIB_MATRIX", value)
    target = target_of(any_driver.device, schedule)
    assert (target.matrix, target.matrix_stand_in) == (expected, expected != "none")


def test_an_unknown_family_is_refused(monkeypatch):
    monkeypatch.setenv("PUZZLELIB_MATRIX", "volta")
    with pytest.raises(
        pz.errors.ArgumentError, match=r"PUZZLELIB_MATRIX is one of auto, off, nvidia.*'volta'"
    ):
        pz.Driver()
