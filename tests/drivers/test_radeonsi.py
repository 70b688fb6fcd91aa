"""Mesa's compiler for Radeons builds every kernel, and keeps its values in registers."""

import pytest

from puzzlelib.checks import all_checks
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl.programs import Kernel
from tests.drivers.installs import CHIPS
from tests.drivers.radeonsi import HOT, kernels_of, kernels_of_tiles, scratch_of


def assert_no_scratch(kernels, mesa, chip):
    scratch = scratch_of(kernels, mesa, chip)
    assert scratch
    assert [(kernel.label, size) for kernel, size in scratch.items() if size] == []


@pytest.mark.full
@pytest.mark.parametrize("chip", ["polaris10", "navi21", "navi31"])
def test_the_hot_kernels(chip):
    """With samples on the chip that has the fewest registers to spare."""
    kernels = [kernel for name in HOT for kernel in kernels_of(name, chip, samples=chip == "polaris10")]
    assert_no_scratch(kernels + kernels_of_tiles(chip, TILES[:1]), "mesa-25.0", chip)


@pytest.mark.matrix
@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("mesa", ["mesa-25.0", "mesa-backports"])
def test_every_kernel(mesa, chip):
    kernels = [kernel for name in all_checks() for kernel in kernels_of(name, chip)]
    assert_no_scratch(kernels + kernels_of_tiles(chip), mesa, chip)


@pytest.mark.full
def test_scratch_memory_and_errors_would_be_seen():
    source = """__kernel void spill(__global int *p) {
        int kept[300];
        for (int i = 0; i < 300; i++) kept[p[i]] = i;
        p[0] = kept[p[300]];
    }"""
    spill = Kernel(source, "spill", 64, "spill")
    assert scratch_of([spill], "mesa-25.0", "navi21")[spill] >= 1200
    with pytest.raises(RuntimeError, match="spill did not build"):
        scratch_of([spill._replace(source=source + "}")], "mesa-25.0", "navi21")
