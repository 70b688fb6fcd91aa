"""A backward pass's column sums share launches on a GPU, and still come before whatever needs them."""

import numpy as np
import pytest

import puzzlelib as pz
from benchmarks.launches import LARGE_GPU, planned_launches
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.kernels.cores.column_sums import JOBS, MOST_ROWS
from tests.autograd.oracle import normal
from tests.compiler.twins import Net, compiled_launches, results

on_gpu = pytest.mark.parametrize("driver", ["gpu"], indirect=True)


def layers(count):
    return nn.Sequential(*(nn.Linear(4, 4) for _ in range(count)))


def sums_in(launches):
    return [each for each in launches if "sum" in each or "split-K" in each]


@on_gpu
@pytest.mark.parametrize(("rows", "launches"), [(7, 1), (MOST_ROWS + 5, 2)])
def test_biases_norms_and_splits_share_their_launches(driver, rows, launches):
    net = nn.Sequential(layers(2), nn.LayerNorm(4))
    assert sums_in(compiled_launches(net, normal(rows, 4))[1]) == ["column_sums"] * launches


@on_gpu
def test_more_sums_than_a_launch_has_slots(driver):
    assert sums_in(compiled_launches(layers(JOBS + 1), normal(7, 4))[1]) == ["column_sums"] * 2


@on_gpu
def test_split_k_has_the_same_bits_either_way(driver):
    net, x = nn.Linear(12, 12, bias=False), normal(MOST_ROWS + 5, 12)
    with pz.profile() as profile:
        actual, expected = results(pz.compile(net), x), results(net, x)
    assert sums_in(each.kernel for each in profile.launches) == ["column_sums", "matmul (split-K)"]
    assert np.array_equal(actual["d weight"], expected["d weight"])


@on_gpu
@pytest.mark.parametrize("dtype", [np.float16, pytest.param(pz.bfloat16, marks=pytest.mark.sweep)], ids=str)
@pytest.mark.full
def test_sums_of_16_and_of_32_bits_share_a_launch(driver, dtype):
    net = nn.Sequential(layers(1), nn.LayerNorm(4))
    for name in "weight", "bias":
        setattr(net[0][0], name, nn.Parameter(getattr(net[0][0], name).detach().astype(dtype)))
    backward = compiled_launches(net, normal(MOST_ROWS + 5, 4).astype(dtype), tolerance=1e-2)[1]
    assert sums_in(backward) == ["column_sums"] * 2


@on_gpu
@pytest.mark.parametrize("rows", [7, MOST_ROWS + 5])
def test_a_shared_layer_adds_finished_gradients(driver, rows):
    net = Net(lambda net, x: net.layer(net.layer(x)), layer=layers(1))
    assert "column_sums" in compiled_launches(net, normal(rows, 4))[1]


class Overwrites(pz.Function):
    """Its backward pass writes into a matrix whose sum it has asked for."""

    @staticmethod
    def forward(ctx, x, shift):
        return x + shift

    @staticmethod
    def backward(ctx, dy):
        square = pz.ones((4, 4))
        dx = kernels.matmul(dy, square)
        dshift = dx.sum(0)
        return kernels.matmul(dy, square, alpha=3, out=dx), dshift


@on_gpu
def test_a_sum_comes_before_a_write_to_its_operand(driver):
    net = Net(lambda net, x: Overwrites.apply(x, net.shift), shift=nn.Parameter(pz.ones(4)))
    assert "column_sums" in compiled_launches(net, normal(7, 4))[1]


def test_the_cpu_schedule_sums_at_once(any_driver):
    assert sums_in(compiled_launches(layers(2), normal(7, 4))[1]) == ["sum"] * 2


def test_fewer_sums_wait_where_memory_is_short():
    def batches(gibibytes, limit=0):
        target = LARGE_GPU._replace(memory_bytes=gibibytes << 30, memory_limit=limit << 30)
        launches = planned_launches("transformer", target)
        return sum(each.kernel.label == "column_sums" for each in launches)

    assert batches(64) == 48 // JOBS
    assert batches(64, limit=1) == batches(1) > 4 * 48 // JOBS
