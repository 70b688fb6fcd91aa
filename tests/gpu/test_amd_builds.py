"""Every program of the GPU schedule, compiled to AMD machine code."""

import functools
import itertools
import subprocess

import pytest

from benchmarks import amd
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import LARGE
from puzzlelib.checks.tiles import OneTile, edge_cases
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl.dtypes import FLOAT16, FLOAT32

pytestmark = pytest.mark.full

CHECKS = all_checks()
PRODUCTS = "matmul", "conv", "conv_backward_data", "conv_backward_weights"
EVERYTHING_ON, EVERY_DTYPE_ON = ("gfx803", "gfx1030"), "gfx803"

resources = functools.cache(amd.resources)


def assert_lean(launches, chip, dtype, is_default=True):
    assert launches
    for kernel in {launch.kernel for launch in launches}:
        needs = resources(kernel.source, chip)[kernel.function]
        assert (needs.scratch, needs.calls) == (0, 0), (kernel.label, dtype, needs)
        assert needs.local <= (32 if is_default else 64) << 10, (kernel.label, dtype, needs)
        if kernel.function == "gemm" and dtype == FLOAT32 and is_default:
            assert needs.groups >= 2, (kernel.label, needs)


def builds():
    for chip, (name, check) in itertools.product(amd.FAMILIES, CHECKS.items()):
        if chip in EVERYTHING_ON or name in PRODUCTS:
            for dtype in check.dtypes[: None if chip == EVERY_DTYPE_ON else 1]:
                is_usual = dtype == check.dtypes[0] or (dtype == FLOAT16 and bool(check.flops))
                yield pytest.param(chip, name, dtype, marks=() if is_usual else pytest.mark.sweep)


@pytest.mark.parametrize(("chip", "name", "dtype"), list(builds()), ids=str)
def test_every_program(chip, name, dtype):
    check, target = CHECKS[name], amd.target_for(chip)
    cases = [*check.samples, *([check.scaled(LARGE)] if check.scaled else [])]
    assert_lean([launch for case in cases for launch in dry_run(check, case, dtype, target)], chip, dtype)


@pytest.mark.parametrize("tile", TILES, ids=str)
@pytest.mark.parametrize(
    "chip", ["gfx803", *(pytest.param(each, marks=pytest.mark.sweep) for each in ("gfx1030", "gfx1201"))]
)
def test_every_tile(chip, tile):
    target = amd.target_for(chip)
    for check, case in edge_cases(tile):
        assert_lean(dry_run(check, case, FLOAT32, target, OneTile(tile)), chip, FLOAT32, tile in TILES[:9])


@pytest.mark.parametrize("dtype", CHECKS["collectives"].dtypes, ids=str)
def test_shuffles_become_the_instructions_of_each_maker(dtype):
    def source(target):
        return dry_run(CHECKS["collectives"], CHECKS["collectives"].samples[0], dtype, target)[
            0
        ].kernel.source

    assert "ds_bpermute_b32" in amd.assembly(source(amd.target_for("gfx1030")), "gfx1030")
    assert "ds_bpermute_b32" not in amd.assembly(source(amd.target_for("gfx803")), "gfx803")
    command = [
        amd.CLANG,
        *[
            "-x",
            "cl",
            "-cl-std=CL1.2",
            "-target",
            "nvptx64-nvidia-nvcl",
            "-march=sm_80",
            "-O3",
            "-S",
            "-o",
            "-",
            "-",
        ],
    ]
    text = source(gpu_target("nvidia")._replace(shuffles="nvidia"))
    assert "shfl.sync.bfly.b32" in subprocess.check_output(command, input=text, text=True)


def test_a_stall_would_be_seen():
    source = """__kernel void stall(__global float *p, int n) {
        float sum = 0;
        _Pragma("unroll 1") for (int i = 0; i < n; i++) sum = sum * sum + p[get_global_id(0) + 64 * i];
        p[0] = sum;
    }"""
    assert amd.resources(source, "gfx1030")["stall"].stalls == 1


def test_scratch_memory_would_be_seen():
    source = """__kernel void spill(__global int *p) {
        int kept[300];
        for (int i = 0; i < 300; i++) kept[p[i]] = i;
        p[0] = kept[p[300]];
    }"""
    assert amd.resources(source, "gfx1030")["spill"].scratch >= 1200
