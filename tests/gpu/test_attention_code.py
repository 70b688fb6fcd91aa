"""Attention's machine code for NVIDIA's and AMD's chips, and its matrix paths in Oclgrind."""

import functools

import pytest

from benchmarks.gpu_report import maker_of
from benchmarks.simulation import simulate
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run
from puzzlelib.checks.records.attention.passes import _case, _with_dy
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from puzzlelib.opencl.target import MATRICES

pytestmark = pytest.mark.full

CHECKS = all_checks()
MMA_CHIPS, DOT2_CHIPS = ("sm_86", "sm_90", "gfx90a", "gfx1100", "gfx1201"), ("gfx906", "gfx1030")
KNOWN_SPILLS = {("sm_86", "attention_backward"): 8}  # bytes: see the limits in docs/performance.md


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


@functools.cache
def resources(source, chip):
    return maker_of(chip).resources(source, chip)


def lean_kernels(name, case, dtype, chip):
    launches = dry_run(CHECKS[name], case, dtype, maker_of(chip).target_for(chip))
    kernels = [each.kernel for each in launches if each.work]
    found = {kernel.label: resources(kernel.source, chip)[kernel.function] for kernel in kernels}
    for label, needs in found.items():
        assert needs.scratch <= KNOWN_SPILLS.get((chip, label), 0), found
        assert needs.calls == 0 and needs.local <= 32 << 10, found
        assert not [line for line in needs.loop if "LDL" in line or "STL" in line], found
    return found


def both_passes(chip, dtype, width):
    case = _with_dy(_case((8, 12), 1024, 1024, width, width, is_causal=True))
    return lean_kernels("attention_backward", case, dtype, chip)


@pytest.mark.parametrize(
    ("dtype", "width"),
    [
        (FLOAT16, 64),
        sweep(BFLOAT16, 64),
        sweep(FLOAT16, 36),
        sweep(FLOAT16, 80),
        sweep(FLOAT16, 128),
        sweep(BFLOAT16, 128),
    ],
    ids=str,
)
@pytest.mark.parametrize("chip", MMA_CHIPS)
def test_every_pass_is_on_matrix_instructions(chip, dtype, width):
    found = both_passes(chip, dtype, width)
    fewest = 16 if chip == "gfx1100" and width % 8 else 24  # its steps are half as long there
    assert list(found) == [f"attention_{name}_mma" for name in ("forward", "backward", "backward_queries")]
    for needs in found.values():
        assert needs.groups >= 2 and needs.mmas >= fewest and (16 in needs.loads or width % 8), found


@pytest.mark.parametrize("chip", DOT2_CHIPS)
def test_both_passes_are_on_packed_dot_products(chip):
    found = both_passes(chip, FLOAT16, 64)
    assert list(found) == ["attention_forward_dot2", "attention_backward_dot2"]
    for needs in found.values():
        assert needs.groups >= 2 and sum("v_dot2" in line for line in needs.loop) >= 256, found


@pytest.mark.parametrize(
    "chip", ["sm_90", "gfx803", "gfx1030", sweep("sm_86"), sweep("gfx90a"), sweep("gfx1100")]
)
def test_float32_spends_its_steps_on_arithmetic(chip):
    for needs in both_passes(chip, FLOAT32, 64).values():
        assert needs.groups >= 2 and needs.stalls == 0 and 16 in needs.loads, needs
        assert needs.fma_share >= 0.7, needs


@pytest.mark.parametrize("heads", [32, sweep(8), sweep(64)])
@pytest.mark.parametrize("chip", ["sm_90", "gfx1030", sweep("gfx803"), sweep("gfx90a"), sweep("gfx1201")])
def test_decoding_loads_16_bytes(chip, heads):
    (needs,) = lean_kernels("attention", _case((1, heads, 8), 1, 8192, 128, 128), FLOAT16, chip).values()
    assert needs.groups >= 2 and needs.loads.count(16) >= 8, needs


@pytest.mark.parametrize("dims", [(8, 16), sweep((104, 3))], ids=str)
@pytest.mark.parametrize("family", MATRICES)
def test_no_report_from_a_matrix_path(family, dims):
    """A task of each pass takes two tiles or more."""
    code = f"""
from puzzlelib.checks.records.attention.passes import _case, _with_dy
use_stand_in_matrix({family!r})
case = _with_dy(_case((1, 1), 33, 65, *{dims}, dropout_p=0.25))
check = all_checks()["attention_backward"]
print(verify.verify(check, case, np.dtype("float16"), exact_driver("gpu"), aligned=True))
"""
    assert float(simulate(code, "--data-races")) <= 1
