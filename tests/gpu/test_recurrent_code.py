"""A recurrent step in machine code, and its matrix paths in Oclgrind."""

import re

import pytest

from benchmarks import amd, nvidia
from benchmarks.simulation import simulate
from puzzlelib.kernels.recurrent import steps
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from puzzlelib.opencl.target import MATRICES

pytestmark = pytest.mark.full

ONE_STEP, PERSISTENT = ("step_forward", "step_backward"), ("steps_forward", "steps_backward")


def source_of(maker, chip, dtype):
    return steps._kernel(maker.target_for(chip), dtype, "steps_forward").source


@pytest.mark.parametrize(
    ("chip", "dtype"),
    [
        *(("sm_86", FLOAT16), ("sm_90", BFLOAT16), ("gfx90a", BFLOAT16), ("gfx1100", FLOAT16)),
        *(("gfx1201", BFLOAT16), ("gfx906", FLOAT16), ("gfx1030", FLOAT16), ("sm_90", FLOAT32)),
    ],
    ids=str,
)
def test_each_chip_multiplies_its_own_way_without_spills(chip, dtype):
    maker = nvidia if chip in nvidia.CHIPS else amd
    found = maker.resources(source_of(maker, chip, dtype), chip)
    for name in (*ONE_STEP, *PERSISTENT):
        needs = found[name]
        assert needs.scratch == 0 and needs.groups >= 1, (name, needs)
        if dtype == FLOAT32:  # its tiles are small, so a launch for each step has many groups
            assert name in PERSISTENT or (set(needs.loads) == {16} and needs.groups >= 2), (name, needs)
        elif chip in ("gfx906", "gfx1030"):
            assert any("v_dot2" in line for line in needs.loop), name
        else:
            assert needs.mmas >= 4 and needs.loads.count(16) >= 8, (name, needs)


def test_nothing_is_loaded_after_the_product():
    """Each load behind the barrier would be one more wait for memory in every step."""
    listing = amd.assembly(source_of(amd, "gfx803", FLOAT32), "gfx803")
    for name in ONE_STEP:
        before, after = listing.split(f"\n{name}:")[1].split(".amdhsa_kernel")[0].split("s_barrier")
        assert re.search("flat_load", before) and not re.search("flat_load", after), name


@pytest.mark.parametrize("matrix", MATRICES)
def test_no_report_from_any_family(matrix):
    code = f"""
from tests.kernels.recurrent.test_matrix_steps import CHECKS, FLOAT16, layer_case, run_steps_this_way
driver = exact_driver("gpu")
driver.runtime.target = driver.runtime.target._replace(matrix={matrix!r}, matrix_stand_in=True)
for backward, persistent, hidden in (False, True, 8), (True, False, 5):
    run_steps_this_way(setattr, persistent)
    case = layer_case(backward, "gru", 1, 2, 2, hidden)
    verify.verify(CHECKS[backward], case, FLOAT16, driver, aligned=True)
print("passed")"""
    assert "passed" in simulate(code, "--data-races")
