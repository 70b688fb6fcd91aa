"""What softmax and cross-entropy along the innermost axis load, and what they need of a GPU."""

import pytest

from benchmarks import amd, nvidia
from benchmarks.simulation import global_bytes, simulate
from puzzlelib.checks.dry_run import dry_run
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from tests.kernels.reducing.test_rows import CHECKS, cases

pytestmark = pytest.mark.full


@pytest.mark.parametrize(
    ("chip", "dtype"), [("sm_90", FLOAT32), ("sm_86", BFLOAT16), ("gfx1030", FLOAT16)], ids=str
)
def test_a_chunk_is_loaded_in_whole_vectors_and_two_groups_are_resident(chip, dtype):
    maker = nvidia if chip in nvidia.CHIPS else amd
    wide = {"sm_90": "LDG.E.128", "sm_86": "LDG.E.64", "gfx1030": "global_load_dwordx2"}[chip]
    target = maker.target_for(chip)
    for source in {
        dry_run(CHECKS[name], case, dtype, target)[0].kernel.source for name, case, _ in cases(999, 64)
    }:
        for needs in maker.resources(source, chip).values():
            assert needs.scratch == 0 and needs.groups >= 2, needs
        assert str(maker.assembly(source, chip)).count(wide) >= 2 * 4


@pytest.mark.parametrize(
    ("call", "loaded", "stored"),
    [
        ("softmax(x)", 5 / 3, 1),  # the last of three chunks stays in registers
        ("log_softmax_backward(x, x)", 8 / 3, 1),
        ("cross_entropy(x, labels)", 1, 0),
        (
            "cross_entropy_backward(one, x, labels, pz.kernels.cross_entropy(x, labels)[1])",
            2,
            1,
        ),
    ],
)
def test_traffic_of_long_rows(call, loaded, stored):
    code = f"""
x, one, labels = map(pz.to_device, (np.ones((3, 12288), "f"), np.ones((), "f"), np.arange(3)))
pz.kernels.{call}
pz.synchronize()"""
    passes = [count / (3 * 12288 * 4) for count in global_bytes(code)]
    assert 0 <= passes[0] - loaded + 1e-9 < 0.2 and 0 <= passes[1] - stored < 0.01


def test_no_report_from_several_chunks_and_iterations():
    code = """
from tests.kernels.reducing.test_rows import CHECKS, cases
for shape in (2, 4100), (37, 60):
    for name, case, _ in cases(*shape):
        verify.verify(CHECKS[name], case, np.dtype("bfloat16"), exact_driver("gpu"), aligned=True)
print("passed")"""
    assert "passed" in simulate(code, "--data-races")
