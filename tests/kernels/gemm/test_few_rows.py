"""Products with a few rows or columns, on the GPU schedule."""

import itertools

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import Case, normal
from puzzlelib.checks.strided import Strided, strided_case
from puzzlelib.checks.tables import Overrides, overriding
from puzzlelib.checks.verify import compare, verify
from puzzlelib.opencl import View
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32

CHECK = all_checks()["few_rows"]
LARGE_GPU = gpu_target("nvidia", 132)

on_the_gpu_schedule = pytest.mark.parametrize("driver", ["gpu"], indirect=True)


def product(m, n, k, transposed="", *args, **options):
    a, b = (k, m) if "a" in transposed else (m, k), (n, k) if "b" in transposed else (k, n)
    flags = {"transpose_a": "a" in transposed, "transpose_b": "b" in transposed}
    return Case(normal(*a), normal(*b), *args, **flags, **options)


def problem_of(case, dtype=FLOAT32, target=LARGE_GPU):
    dry_run(CHECK, case, dtype, target, table := Overrides())
    (problem,) = table.asked.values()
    return problem


def functions(case, table=None):
    return [each.kernel.function for each in dry_run(CHECK, case, FLOAT16, LARGE_GPU, table)]


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize(("lines", "k"), [(16384, 8192), (4096, 4096), (4096, 11008), (50257, 768)])
def test_the_layers_of_a_language_model_take_one_launch_that_fills_the_gpu(lines, k, transposed):
    for few in 1, 3, 8:
        for case in product(few, lines, k, transposed), product(lines, few, k, transposed):
            (launch,) = dry_run(CHECK, case, FLOAT16, LARGE_GPU)
            assert launch.kernel.function == "few_rows"
            assert launch.groups >= 0.95 * LARGE_GPU.compute_units


def test_k_is_split_only_where_the_results_are_too_few_for_the_gpu():
    assert functions(product(1, 10, 1_000_000, "b")) == ["few_rows", "reduce_split_k"]
    assert functions(product(1, 10, 4096, "b")) == functions(product(1, 768, 3072)) == ["few_rows"]


def test_more_rows_and_tiny_products_keep_their_tiles():
    assert functions(product(9, 4096, 512, "b"))[0] == functions(product(1, 10, 16, "b"))[0] == "gemm"


def test_the_tuner_has_tiles_too_and_a_table_may_hold_either():
    case = product(1, 4096, 4096, "b")
    problem = problem_of(case, FLOAT16)
    assert len(problem.candidates[0]) == 2 < len(problem.candidates[-1])
    assert all(map(problem.is_valid, problem.candidates))
    assert functions(case, Overrides({problem.key: (4, 64, 1, 4, 16, 4096)})) == ["gemm"]
    assert not any(map(problem.is_valid, [(8, 64), (512, 64), (48, 64), (64, 0), (64, 8), (64, 2**31)]))
    assert not problem_of(product(9, 64, 64)).is_valid((64, 64))


@pytest.mark.filterwarnings("error")
def test_its_entry_outlives_a_product_of_the_same_sizes_that_needs_a_tile():
    case = product(1, 4096, 512, "b")
    every_other = strided_case(Strided((1, 512), (512, 1)), Strided((512, 4096), (2, 1024)))
    table = Overrides({problem_of(case, FLOAT16).key: (64, 64)})
    launches = dry_run(all_checks()["strided_matmul"], every_other, FLOAT16, LARGE_GPU, table)
    assert launches[0].kernel.function == "gemm"
    assert functions(case, table) == ["few_rows", "reduce_split_k"]


def verify_choices(driver, case, dtype, choices):
    key = problem_of(case, dtype, driver.runtime.target).key
    for choice in choices:
        with overriding(driver, Overrides({key: choice})):
            verify(CHECK, case, dtype, driver)


@on_the_gpu_schedule
@pytest.mark.parametrize("index", range(len(CHECK.samples)))
def test_any_members_and_splits(driver, index):
    verify_choices(driver, CHECK.samples[index], FLOAT32, [(16, 32), (64, 48), (256, 1024)])


@pytest.mark.full
@on_the_gpu_schedule
@pytest.mark.parametrize(
    "dtype",
    [FLOAT16, *(pytest.param(each, marks=pytest.mark.sweep) for each in (FLOAT32, BFLOAT16))],
    ids=str,
)
@pytest.mark.parametrize("few", [1, *(pytest.param(few, marks=pytest.mark.sweep) for few in (2, 3, 8))])
def test_every_orientation_with_whole_and_ragged_pieces(driver, few, dtype):
    for transposed, (lines, k) in itertools.product(["", "a", "b", "ab"], [(72, 264), (37, 264), (72, 131)]):
        for m, n in (few, lines), (lines, few):
            case = product(m, n, k, transposed, True, bias=normal(n))
            verify_choices(driver, case, dtype, [(16, 272), (32, 80)])


@on_the_gpu_schedule
@pytest.mark.parametrize("k_major", [True, False])
def test_the_bits_do_not_depend_on_where_the_operands_start(driver, k_major):
    """The rows have gaps, so those that are aligned end in a part of a piece."""
    random, (lines, k), pitch = np.random.default_rng(0), (70, 141), 144
    x, weights = (
        random.standard_normal((3, pitch), np.float32),
        random.standard_normal((pitch,) * 2, np.float32),
    )

    def view(array, offset, shape, strides):
        memory = pz.to_device(np.r_[np.full(offset, np.nan, np.float32), array.ravel()])
        return View(memory[offset:], shape, strides)

    results = [
        kernels.matmul(
            view(x, first, (3, k), (pitch, 1)),
            view(weights, second, (k, lines), (1, pitch) if k_major else (pitch, 1)),
        )
        for first, second in [(0, 0), (1, 0), (0, 2), (4, 4)]
    ]
    compare(results[0], [x[:, :k].astype(np.float64) @ (weights.T if k_major else weights)[:k, :lines]])
    assert len({each.get().tobytes() for each in results}) == 1


@on_the_gpu_schedule
def test_strides_below_zero_and_of_zero(driver):
    for a, b in [((-300, -2), (-72, 1)), ((0, 1), (0, 1))]:
        case = strided_case(Strided((2, 1, 100), (7, *a)), Strided((2, 100, 70), (-4, *b)))
        check = all_checks()["strided_matmul"]
        assert dry_run(check, case, FLOAT32, driver.runtime.target)[0].kernel.function == "few_rows"
        verify(check, case, FLOAT32, driver)


@pytest.mark.parametrize("driver", ["plain gpu"], indirect=True)
def test_decoding_replays_while_the_cache_grows(driver):
    class Decoder(nn.Module):
        def forward(self, token, keys):
            traced.append(1)
            keys = pz.cat([keys, token], 0)
            return (token @ keys.T) @ keys * 1e-4, keys

    traced, net = [], Decoder()
    decode, keys = pz.compile(net, replay=True), pz.to_device(np.random.default_rng(0).random((70, 64), "f"))
    token = keys[:1].copy()
    with pz.no_grad():
        for _ in range(20):
            expected = net(token, keys)[0].get()
            traced.pop()
            token, keys = decode(token, keys)
            assert token.get().tobytes() == expected.tobytes()
    assert len(traced) <= 5
