"""The machine code of the GEMM core, for NVIDIA's and AMD's chips."""

import functools

import pytest

from benchmarks import amd, nvidia
from benchmarks.gpu_report import CHIPS, PRODUCTS, maker_of, product_kernel, product_resources
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run
from puzzlelib.checks.record import LARGE
from puzzlelib.kernels.gemm.gpu_schedule import fits, suits
from puzzlelib.kernels.gemm.tiles import Operands, tiles_of
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32

pytestmark = pytest.mark.full

FLOAT32_CHIPS = "sm_86", "sm_90", "gfx803", "gfx1030", "gfx1100"
# The instruction for half and for bfloat16.
INSTRUCTIONS = {
    "sm_86": ("HMMA.16816.F32 ", "HMMA.16816.F32.BF16 "),
    "sm_90": ("HMMA.16816.F32 ", "HMMA.16816.F32.BF16 "),
    "gfx90a": ("v_mfma_f32_16x16x16f16", "v_mfma_f32_16x16x16bf16_1k"),
    "gfx1100": ("v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"),
    "gfx1201": ("v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"),
    "gfx906": ("v_dot2_f32_f16", "v_fma"),
    "gfx1030": ("v_dot2c_f32_f16", "v_fma"),
}
NARROW = "odd sizes", "3×3", "3×3 data", "3×3 weights", "3×3 with statistics"  # an operand's fetches

needs_of = functools.cache(product_resources)


def assert_lean(needs):
    assert (needs.scratch, needs.calls, needs.stalls) == (0, 0, 0) and needs.groups >= 2, needs


def defaults(chip, name, dtype):
    """The tiles that some size of that product gets without tuning."""
    target = maker_of(chip).target_for(chip)
    widths = 1 if name == "odd sizes" else 8, 1 if name in NARROW else 8
    operands = Operands.of(target, dtype, widths, (False, False))
    return [
        tile
        for tile in tiles_of(operands.matrix)
        if fits(target, operands, tile) and suits(target, operands, tile)
    ]


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("chip", FLOAT32_CHIPS)
def test_float32_spends_its_steps_on_arithmetic(chip, name):
    assert_lean(needs := needs_of(name, chip))
    assert needs.fma_share >= 0.8, needs
    assert needs.overall_share >= (0.73 if name in NARROW and chip in amd.FAMILIES else 0.8), needs


@pytest.mark.parametrize("name", [name for name in PRODUCTS if name != "odd sizes"])
@pytest.mark.parametrize("chip", FLOAT32_CHIPS)
def test_float32_is_loaded_in_16_bytes(chip, name):
    source = product_kernel(name, maker_of(chip).target_for(chip)).source
    m, n, k, group = (
        int(source.split(f"#define {each} ")[1].split()[0])
        for each in ("TILE_M", "TILE_N", "TILE_K", "GROUP")
    )
    assert needs_of(name, chip).loads.count(16) == (m if name in NARROW else m + n) * k // (4 * group)


@pytest.mark.parametrize("name", ["3×3 with statistics", "longest epilogue"])
@pytest.mark.parametrize("chip", FLOAT32_CHIPS)
def test_every_default_tile_leaves_room_for_a_second_group(chip, name):
    for tile in (tile for tile in defaults(chip, name, FLOAT32) if tile.sums >= 32):
        needs = needs_of(name, chip, tile)
        assert (needs.scratch, needs.calls) == (0, 0) and needs.groups >= 2, (tile, needs)


@pytest.mark.parametrize("name", ["NT", "TN", "3×3 weights", "3×3 with statistics", "longest epilogue"])
@pytest.mark.parametrize("chip", INSTRUCTIONS)
def test_half_runs_on_the_chips_instruction(chip, name):
    assert_lean(needs := needs_of(name, chip, None, FLOAT16))
    assert sum(INSTRUCTIONS[chip][0] in line for line in needs.loop) >= 16, needs
    assert not any("cvt" in line or "HADD2" in line for line in needs.loop)  # operands stay 16 bits wide
    assert name != "NT" or needs.loads.count(16) >= 2, needs


@pytest.mark.parametrize("chip", INSTRUCTIONS)
def test_bfloat16_runs_on_the_chips_instruction(chip):
    assert_lean(needs := needs_of("NN", chip, None, BFLOAT16))
    assert sum(INSTRUCTIONS[chip][1] in line for line in needs.loop) >= 16, needs


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
@pytest.mark.parametrize("chip", ["gfx908", "gfx942"])
def test_the_other_chips_of_cdna(chip, dtype, monkeypatch):
    monkeypatch.setitem(amd.FAMILIES, chip, "cdna")
    needs = product_resources("NT", chip, None, dtype)
    assert needs.mmas >= 32 and needs.scratch == 0, needs


def test_an_instruction_is_refused_on_another_chip():
    source = product_kernel("NT", amd.target_for("gfx1100"), dtype=FLOAT16).source
    with pytest.raises(RuntimeError, match="this chip does not have that matrix instruction"):
        amd.assembly(source, "gfx1201")


@pytest.mark.parametrize("family", ["sparse_conv", "modulated_deform_conv2d"])
@pytest.mark.parametrize("chip", ["sm_90", "gfx90a", "gfx1030", "gfx1100", "gfx1201"])
def test_sparse_and_deformable_convolution_use_the_instruction(chip, family):
    maker = maker_of(chip)
    for name, check in all_checks().items():
        if name.startswith(family) and check.flops and FLOAT16 in check.dtypes:
            launches = dry_run(check, check.scaled(LARGE), FLOAT16, maker.target_for(chip))
            products = {each.kernel for each in launches if each.work}
            assert products, name
            for kernel in products:
                needs = maker.resources(kernel.source, chip)[kernel.function]
                assert any(INSTRUCTIONS[chip][0] in line for line in needs.loop), (name, kernel.label)
                assert (needs.scratch, needs.calls) == (0, 0) and needs.groups >= 2, (name, needs)
                assert ("dot2" if chip == "gfx1030" else "mma") in kernel.label


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16], ids=str)
@pytest.mark.parametrize("name", ["odd sizes", "3×3 weights", "3×3 with statistics", "longest epilogue"])
@pytest.mark.parametrize("chip", CHIPS)
def test_every_default_tile_with_the_most_registers(chip, name, dtype):
    for tile in defaults(chip, name, dtype):
        needs = product_resources(name, chip, tile, dtype)
        assert (needs.scratch, needs.calls) == (0, 0) and needs.groups >= 2, (tile, needs)


def test_a_spill_would_be_seen_on_nvidia():
    source = """__kernel void spill(__global int *p) {
        int kept[300];
        for (int i = 0; i < 300; i++) kept[p[i]] = i;
        p[0] = kept[p[300]];
    }"""
    assert nvidia.resources(source, "sm_90")["spill"].scratch >= 1200


def test_the_second_pass_of_many_splits_keeps_its_jobs_in_registers():
    check = all_checks()["column_sums"]
    kernel = dry_run(check, check.samples[0], FLOAT32, nvidia.target_for("sm_90"))[0].kernel
    assert nvidia.resources(kernel.source, "sm_90")["column_sums"].scratch == 0
