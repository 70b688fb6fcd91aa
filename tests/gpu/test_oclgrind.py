"""Races, stray accesses, divergent barriers and memory traffic, in the Oclgrind simulator."""

import numpy as np
import pytest

from benchmarks import traffic
from benchmarks.simulation import Reported, global_bytes, largest_tile_intensity, simulate
from puzzlelib.checks import all_checks
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl.target import MATRICES

pytestmark = pytest.mark.full

CHECKS = all_checks()
SLOW = [name for name, check in CHECKS.items() if check.flops and name != "matmul"]

# Edits the text of every program, then runs a check.
PLANTED = """
from puzzlelib.kernels.launch import programs
intact = programs._interned
programs._interned = lambda source: intact(source.replace({old!r}, {new!r}))
{call}
"""


def in_batches(names):
    """Neighbours share a process and its programs, which takes half the time."""
    batches = [names[first : first + 12] for first in range(0, len(names), 12)]
    return pytest.mark.parametrize("names", batches, ids=" ".join)


@pytest.mark.sweep
@pytest.mark.parametrize("name", SLOW)
def test_no_report_from_any_sample_of_a_slow_kernel(name):
    assert "cases passed" in simulate(f"run_check({name!r}, '{CHECKS[name].dtypes[0]}')", "--data-races")


@in_batches(list(CHECKS))
def test_no_report_from_any_kernel(names):
    calls = [
        f"{'run_first_sample' if name in SLOW else 'run_check'}({name!r}, '{dtype}')"
        for name in names
        for dtype in CHECKS[name].dtypes[: 1 if CHECKS[name].flops or CHECKS[name].gpu_only else 2]
    ]
    assert simulate("\n".join(calls), "--data-races").count("cases passed") == len(calls)


@pytest.mark.parametrize(
    ("lanes", "names"), [(8, ["collectives"]), (32, ["collectives", "exclusive_scan", "max"])]
)
def test_no_report_with_shuffles(lanes, names):
    calls = [f"use_stand_in_shuffles({lanes})", *(f"run_check({name!r}, 'float32')" for name in names)]
    assert simulate("\n".join(calls), "--data-races").count("cases passed") == len(names)


def test_no_report_from_a_wavefront_of_recurrent_layers():
    """The simulator has too few compute units to choose one for a net this small."""
    code = """
from puzzlelib.kernels.recurrent import stack
stack.layers_at_once = lambda *args: 3
from puzzlelib.modules import GRU
net, x = GRU(3, 19, 3, dropout=0.5), pz.ones((3, 5, 3))
y, _ = net(x, pz.ones((3, 5, 19)), lengths=[3, 1, 0, 2, 3])
print(np.isfinite(net.backward((y.detach(), None))[1].get()).all())
"""
    assert "True" in simulate(code, "--data-races")


def test_no_report_from_any_product_in_half():
    """A tile's cases include the convolutions. Other kernels get one sample, which takes a second here."""
    others = [name for name, check in CHECKS.items() if check.flops and np.float16 in check.dtypes]
    calls = ["run_check('matmul', 'float16')", "run_tile(6, 'float16')"]
    calls += [
        f"run_first_sample({name!r}, 'float16')" for name in others if not name.startswith(("matmul", "conv"))
    ]
    assert simulate("\n".join(calls), "--data-races").count("cases passed") == len(calls)


@pytest.mark.parametrize(
    "index",
    [
        pytest.param(i, marks=[pytest.mark.sweep] * (i in (1, 2, 4, 9, 11, 12)), id=str(tile))
        for i, tile in enumerate(TILES)
    ],
)
def test_no_report_from_any_tile(index):
    assert "cases passed" in simulate(f"run_tile({index})", "--data-races", "--local-mem-size", "65536")


@pytest.mark.parametrize("family", MATRICES)
def test_no_report_from_a_matrix_instruction(family):
    calls = "run_tile(-1, 'float16')", "run_first_sample('sparse_conv', 'float16')"
    assert (
        simulate("\n".join([f"use_stand_in_matrix({family!r})", *calls]), "--data-races").count("passed") == 2
    )


@pytest.mark.parametrize("family", ["nvidia", "dot2"])
def test_no_report_from_channels_last_products_on_a_matrix_path(family):
    code = f"use_stand_in_matrix({family!r})\nrun_first_sample('nhwc_conv', 'float16')"
    assert "cases passed" in simulate(code, "--data-races")


@pytest.mark.parametrize(
    "name", ["conv", "conv_backward_data", "conv_backward_weights", "max_pool_backward", "add"]
)
def test_the_cpu_schedule_stays_in_bounds_without_masked_instructions(name):
    assert "cases passed" in simulate(f"run_check({name!r}, 'float32', 'cpu')", "--data-races")


@pytest.mark.parametrize(
    ("old", "new", "call", "report"),
    [
        ("buffer ^= BUFFER_VECTORS", "buffer ^= 0", "run_edge_case(6, 1)", "data race"),
        ("buffer ^= BUFFER_VECTORS", "buffer = BUFFER_VECTORS", "run_edge_case(7, 1)", "data race"),
        (
            "buffer ^= BUFFER_VECTORS",
            "buffer ^= BUFFER_VECTORS * !T_IS_NARROW",
            "run_edge_case(6, 1, 'float16')",
            "data race",
        ),
        ("% (width * sizeof(stored)) == 0", "!= 1", "run_edge_case(5, 0)", "pointer is not aligned"),
        ("barrier(CLK_LOCAL_MEM_FENCE);", ";", "run_check('sum', 'float32')", "data race"),
        ("mask = prefix_mask(left);", "mask = FULL_MASK;", "run_check('relu', 'float32')", "Invalid write"),
    ],
    ids=["one buffer", "buffer used again", "one buffer in half", "misaligned", "no barrier", "overrun"],
)
def test_a_planted_fault_fails_the_run(old, new, call, report):
    with pytest.raises(Reported, match=report):
        simulate(PLANTED.format(old=old, new=new, call=call), "--data-races")


def test_the_byte_count_is_exact():
    code = "pz.to_device(np.ones(1001, np.float32)).astype(np.float16).get()"
    assert global_bytes(code) == (4004, 2002)


def test_the_largest_tile_reuses_what_it_loads():
    assert largest_tile_intensity() >= 24


@in_batches(traffic.MEMORY_BOUND)
def test_a_memory_bound_kernel_moves_what_its_algorithm_needs(names):
    counts = traffic.measure(names)
    assert {name: each for name, each in counts.items() if not traffic.is_within_bounds(name, each)} == {}


def test_planted_traffic_is_found_even_if_it_is_declared(monkeypatch):
    names = ["relu", "softmax", "outer_batch", "max_unpool"]
    for name, twice in traffic.measure(names, runs=2).items():
        assert not traffic.is_within_bounds(name, twice)
        _, cause = traffic.EXCESS.get(name, (1, traffic.Cause.PASSES))
        monkeypatch.setitem(traffic.EXCESS, name, (twice.ratio, cause))
        assert not traffic.is_within_bounds(name, twice)
