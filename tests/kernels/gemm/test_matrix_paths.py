"""Products in half and bfloat16 on each family's matrix instruction, which a stand-in imitates here."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.checks import all_checks, selftest
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import LARGE, Case, normal
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.checks.tables import Overrides, overriding
from puzzlelib.checks.tiles import OneTile, tiles_for
from puzzlelib.checks.verify import verify
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32

CHECKS = all_checks()
USERS = [
    *("matmul", "mul_tensor_batch", "conv", "conv_backward_data", "conv_backward_weights"),
    *("sparse_conv", "sparse_conv_backward_data", "sparse_conv_backward_weights"),
    *("modulated_deform_conv2d", "modulated_deform_conv2d_backward"),
]


def families(*names):
    return pytest.mark.parametrize("matrix_driver", names, indirect=True)


def test_a_product_is_right_and_named_for_its_instruction(matrix_driver):
    family = matrix_driver.runtime.target.matrix
    dtype = BFLOAT16 if family in ("rdna3", "cdna") else FLOAT16
    with pz.profile() as profile:
        for aligned in False, True:
            case = Case(normal(37, 72), normal(72, 40), bias=normal(40))
            verify(CHECKS["matmul"], case, dtype, matrix_driver, aligned=aligned)
    assert ("matmul_dot2" if family == "dot2" else "matmul_mma") in str(profile)


@families("nvidia")
def test_sums_are_float32_and_the_edges_spread_no_nan(matrix_driver):
    a, b = np.ones((37, 72), np.float16), np.ones((72, 40), np.float16)
    a[:, 0], a[:, -1], a[-1, 0], b[0, -1] = 60_000, -60_000, np.inf, np.nan
    b[0, :-1] = b[-1] = 2
    with np.errstate(invalid="ignore"):
        expected = a.astype(np.float64) @ b
    result = kernels.matmul(pz.to_device(a), pz.to_device(b), bias=pz.zeros(40, np.float16)).get()
    np.testing.assert_array_equal(result, expected)
    assert (result[:-1, :-1] == 70).all()


@pytest.mark.parametrize("name", USERS)
@pytest.mark.parametrize(
    ("matrix", "dtype", "ending"),
    [("rdna3", FLOAT16, "_mma"), ("cdna", BFLOAT16, "_mma"), ("dot2", FLOAT16, "_dot2")],
)
def test_every_user_of_the_core_gets_the_instruction(name, matrix, dtype, ending):
    def labels(dtype):
        target = gpu_target("rdna")._replace(matrix=matrix)
        launches = dry_run(CHECKS[name], CHECKS[name].scaled(LARGE), dtype, target, OneTile(None))
        return {each.kernel.label for each in launches if each.work}

    assert labels(dtype) and all(ending in label for label in labels(dtype))
    assert not any(
        ending in label for label in labels(FLOAT32) | labels(BFLOAT16 if matrix == "dot2" else FLOAT32)
    )


@pytest.mark.filterwarnings("error")
def test_a_table_tuned_without_matrix_cores_does_not_turn_them_off():
    def launch(matrix, table):
        case, target = Case(normal(512, 512), normal(512, 512)), gpu_target("rdna")._replace(matrix=matrix)
        return dry_run(CHECKS["matmul"], case, FLOAT16, target, table)[0].kernel

    launch("none", seen := Overrides())
    table = Overrides(dict.fromkeys(seen.asked, (*TILES[6], 512)))
    assert launch("rdna3", table).label == "matmul_mma"
    assert "#define TILE_M 16\n" in launch("none", table).source


@pytest.mark.parametrize("name", USERS)
def test_a_matrix_path_shares_no_entry_with_the_plain_one(name):
    """Else Winograd, which had won there, would keep a convolution off the instruction."""
    layer = Layer((32, 128, 28, 28), (128, 128, 3, 3), padding=1)
    case = layer.forward() if name == "conv" else CHECKS[name].scaled(LARGE)

    def keys(matrix, dtype):
        target = gpu_target("rdna")._replace(matrix=matrix)
        dry_run(CHECKS[name], case, dtype, target, seen := Overrides())
        return set(seen.asked)

    assert keys("rdna3", FLOAT32) == keys("none", FLOAT32)
    assert not keys("rdna3", FLOAT16) & keys("none", FLOAT16)


@pytest.mark.full
@families("nvidia", "dot2")
def test_the_tile_does_not_change_the_bits(matrix_driver):
    a, b = (
        pz.to_device(np.random.default_rng(seed).normal(size=(75, 75)).astype(FLOAT16)) for seed in (1, 2)
    )
    results = set()
    for tile in tiles_for(matrix_driver.runtime.target, FLOAT16)[2::3]:
        with overriding(matrix_driver, OneTile(tile, 48)):
            results.add(kernels.matmul(a, b).get().tobytes())
    assert len(results) == 1


def assert_right(outcome):
    assert outcome.cases and not outcome.failures


@pytest.mark.full
@pytest.mark.parametrize(
    ("matrix_driver", "index", "dtype"),
    [
        ("rdna3", 1, BFLOAT16),
        ("dot2", 0, FLOAT16),
        *(pytest.param(*each, FLOAT16, marks=pytest.mark.sweep) for each in [("nvidia", 0), ("cdna", 4)]),
    ],
    indirect=["matrix_driver"],
    ids=str,
)
def test_a_large_tile_across_its_edges(matrix_driver, index, dtype):
    assert_right(
        selftest.run_tile(matrix_driver, tiles_for(matrix_driver.runtime.target, dtype)[index], dtype)
    )


@pytest.mark.full
@families("rdna4")
@pytest.mark.parametrize("name", USERS[5:])
def test_sparse_and_deformable_convolution(matrix_driver, name):
    assert_right(selftest.run_check(matrix_driver, CHECKS[name], FLOAT16))


@pytest.mark.sweep
def test_every_tile(matrix_driver):
    for index, tile in enumerate(tiles_for(target := matrix_driver.runtime.target, FLOAT16)):
        dtype = BFLOAT16 if index % 2 and target.matrix != "dot2" else FLOAT16
        assert_right(selftest.run_tile(matrix_driver, tile, dtype))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name", [name for name, each in CHECKS.items() if each.flops and FLOAT16 in each.dtypes]
)
def test_every_record_that_multiplies(matrix_driver, name):
    dtype = BFLOAT16 if matrix_driver.runtime.target.matrix == "rdna4" else FLOAT16
    assert_right(selftest.run_check(matrix_driver, CHECKS[name], dtype))
