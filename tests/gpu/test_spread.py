"""At a realistic size, the GPU schedule gives a 60-unit GPU enough to do. Nothing is launched."""

import pytest

from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import LARGE, Case, normal
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.opencl.dtypes import FLOAT32
from puzzlelib.opencl.families import BY_NAME, family_of

UNITS = 60
CHECKS = {name: check for name, check in all_checks().items() if check.scaled}

each_family = pytest.mark.parametrize("family", BY_NAME)


def enough(launch, family):
    """A product hides latency with its own arithmetic, and needs only a full group for each unit."""
    return UNITS * (256 if launch.kernel.function == "gemm" else BY_NAME[family].resident_items) * 0.9


def starved(check, case, family):
    """The launches that leave units idle. One on little data needs a work-item for each 64 elements."""
    launches = dry_run(check, case, FLOAT32, gpu_target(family, UNITS))
    assert max(launch.groups for launch in launches) >= UNITS
    return {
        launch.kernel.label
        for launch in launches
        if launch.groups * launch.kernel.group_size < min(enough(launch, family), launch.largest // 64)
    }


@each_family
@pytest.mark.parametrize("name", CHECKS)
def test_the_large_case_fills_the_gpu_or_the_record_says_why_not(name, family):
    check = CHECKS[name]
    assert starved(check, check.scaled(LARGE), family) == set(check.narrow)


@each_family
@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("sum", Case(normal(3, 1_000_000), 1)),
        ("sum", Case(normal(1_000_000, 3), 0)),
        ("softmax", Case(normal(1, 4_000_000))),
        ("adaptive_avg_pool", Case(normal(2, 3, 1024, 1024), (1, 1))),
        ("matmul", Case(normal(64, 100_000), normal(100_000, 64))),
        ("conv_backward_weights", Layer((128, 1, 28, 28), (32, 1, 3, 3), padding=1).backward_weights()),
        ("conv", Layer((1, 512, 7, 7), (512, 512, 3, 3), padding=1).forward()),
    ],
    ids=str,
)
def test_so_do_problems_with_few_results(name, case, family):
    assert starved(CHECKS[name], case, family) == set()


@pytest.mark.parametrize(
    ("description", "family"),
    [
        ("Advanced Micro Devices, Inc. gfx803", "gcn"),
        ("Advanced Micro Devices, Inc. Ellesmere", "gcn"),
        ("Advanced Micro Devices, Inc. gfx906:sramecc+:xnack-", "gcn"),
        ("AMD AMD Radeon RX 580 Series (radeonsi, polaris10, LLVM 15.0.6)", "gcn"),
        ("Advanced Micro Devices, Inc. gfx90c", "gcn"),
        ("Advanced Micro Devices, Inc. gfx90a:sramecc+:xnack-", "cdna"),
        ("Advanced Micro Devices, Inc. gfx942", "cdna"),
        ("Advanced Micro Devices, Inc. gfx1030", "rdna"),
        ("AMD AMD Radeon RX 6600 XT (radeonsi, navi23, LLVM 15.0.6)", "rdna"),
        ("NVIDIA Corporation NVIDIA GeForce RTX 3060", "nvidia"),
        ("Intel(R) Corporation Intel(R) Arc(TM) A770 Graphics", "intel"),
        ("Apple Apple M2", "apple"),
        ("ARM Mali-G610", "other"),
    ],
)
def test_devices_find_their_family(description, family):
    assert family_of(description).name == family
