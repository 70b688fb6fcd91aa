"""A product with a few rows reads its weights once, in pieces of 16 bytes."""

import pytest

from benchmarks import amd, nvidia
from benchmarks.simulation import global_bytes, simulate
from puzzlelib.checks.dry_run import dry_run
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from tests.kernels.gemm.test_few_rows import CHECK, product

pytestmark = pytest.mark.full


def source_of(target, dtype, few, transposed):
    (launch,) = dry_run(CHECK, product(few, 8192, 8192, transposed), dtype, target)
    return launch.kernel.source


def needs_of(chip, *product):
    maker = nvidia if chip in nvidia.CHIPS else amd
    return maker.resources(source_of(maker.target_for(chip), *product), chip)["few_rows"]


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16, BFLOAT16], ids=str)
@pytest.mark.parametrize("chip", ["sm_86", "sm_90", "gfx803", "gfx1030", "gfx1100"])
def test_one_row_has_4_or_8_pieces_of_weights_on_their_way(chip, dtype):
    """The loop for a row that is not aligned has as much arithmetic, so it may be the one that is found."""
    for transposed, pieces in ("b", 4), ("", 8):
        needs = needs_of(chip, dtype, 1, transposed)
        assert (needs.scratch, needs.calls) == (0, 0) and needs.groups >= 2, needs
        assert needs.loads.count(16) >= pieces and sum(needs.loads) <= 16 * pieces * 1.25, needs


@pytest.mark.parametrize("chip", ["sm_90", "gfx803", "gfx1100"])
def test_eight_rows_fit_in_registers(chip):
    for transposed in "b", "":
        needs = needs_of(chip, FLOAT16, 8, transposed)
        assert (needs.scratch, needs.calls) == (0, 0) and needs.groups >= 1 + bool(transposed), needs


def test_the_pieces_for_eight_rows_stay_whole():
    """Both loops have four. LLVM cuts a load up if its words go separate ways."""
    ptx = nvidia.ptx(source_of(nvidia.target_for("sm_90"), FLOAT16, 8, "b"), "sm_90")
    assert ptx.split(".entry reduce_split_k")[0].count("ld.global.v4") == 8


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("transposed", [True, False])
def test_traffic(transposed, dtype):
    """The row is read again, from the cache, for each few lines of weights that a work-item has."""
    code = f"""
x, weights = (pz.to_device(np.ones(shape, '{dtype}')) for shape in [(1, 256), (256, 256)])
pz.kernels.matmul(x, weights, transpose_b={transposed}).get()"""
    size = {"float32": 4, "float16": 2}[dtype]
    lines = 4 if transposed else 16 // size
    assert global_bytes(code) == (256 * 256 * size * (1 + 1 / lines), 256 * size)


def test_no_report_with_split_k_or_shuffles():
    code = """
from tests.kernels.gemm.test_few_rows import CHECK, verify_choices
for lanes in 0, 32:
    if lanes: use_stand_in_shuffles(lanes)
    for case in CHECK.samples:
        verify_choices(exact_driver("gpu"), case, np.dtype("float16"), [(64, 48)])
print("passed")"""
    assert "passed" in simulate(code, "--data-races")
