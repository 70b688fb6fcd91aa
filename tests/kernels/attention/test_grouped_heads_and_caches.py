"""Heads that share keys and values, and decoding against a cache."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.records.attention.passes import _case, _with_dy
from puzzlelib.checks.verify import compare, verify
from puzzlelib.kernels.attention.programs import Pass
from puzzlelib.kernels.attention.tiling import Sizes, tiling_for
from puzzlelib.opencl.dtypes import FLOAT16, FLOAT32
from tests.autograd.oracle import assert_close, normal

CHECKS = all_checks()


@pytest.mark.parametrize("offset", [0, 1, 64, 67, 10**12])
@pytest.mark.parametrize("units", [1, 2, 40])
def test_a_key_head_gets_its_gradient_from_any_number_of_tasks(driver, monkeypatch, units, offset):
    monkeypatch.setattr(driver.runtime, "target", driver.runtime.target._replace(compute_units=units))
    case = _with_dy(_case((1, 4, 1), 70, 200, 3, 5, is_causal=True, causal_offset=offset))
    verify(CHECKS["attention_backward"], case, FLOAT32, driver)


def test_those_numbers_cover_each_way_to_share_out_the_heads():
    sizes = Sizes(1, 4, 70, 200, 3, 5, key_heads=1)
    tilings = [tiling_for(gpu_target("other", units), FLOAT32, sizes, Pass.BACKWARD) for units in (1, 2, 40)]
    assert {tiling.head_splits for tiling in tilings} == {1, 2, 4}


def test_shared_heads_are_not_copied(driver):
    query, key = pz.ones((8, 4, 9, 3)), pz.ones((8, 2, 64, 3))
    with pz.profile() as profile:
        y, saved = kernels.attention(query, key, key, enable_gqa=True)
        kernels.attention_backward(y, query, key, key, y, saved)
    assert [each.kernel for each in profile.launches] == [
        "attention_forward",
        "products",
        "attention_backward",
    ]


@pytest.mark.parametrize("family", ["gcn", "rdna", "nvidia"])
def test_decoding_fills_the_gpu_in_two_launches_of_one_program(family):
    target = gpu_target(family)
    plans = [
        dry_run(CHECKS["attention"], _case((1, 32, 8), 1, keys, 128, 128), FLOAT16, target)
        for keys in (1, 300, 4096, 100_001)
    ]
    assert list(map(len, plans)) == [1, 1, 2, 2]
    assert len({launch.kernel.source for plan in plans for launch in plan}) == 1
    assert plans[2][0].groups >= 2 * target.compute_units


class Cached(nn.Module):
    """Two queries at a time, against a cache whose unused part is NaN."""

    def __init__(self, sliced):
        self.cache, self.length, self.sliced = pz.full((1, 2, 600, 3), np.nan), 0, sliced

    def forward(self, query, key):
        start, self.length = self.length, self.length + key.shape[2]
        self.cache[:, :, start : self.length] = key
        cache = self.cache[:, :, : self.length] if self.sliced else self.cache
        return kernels.attention(query, cache, cache, is_causal=True, causal_offset=start, enable_gqa=True)[0]


@pytest.mark.parametrize("sliced", [False, True])
def test_decoding_equals_one_causal_pass_and_is_replayed(driver, monkeypatch, sliced):
    query, key, prompt = normal(1, 4, 500, 3), normal(1, 2, 500, 3, seed=1), 400
    net, traced, forward = pz.compile(Cached(sliced), replay=True), [], Cached.forward
    monkeypatch.setattr(Cached, "forward", lambda *args: traced.append(1) or forward(*args))
    with pz.no_grad():
        stretches = [slice(0, prompt), *(slice(start, start + 2) for start in range(prompt, 500, 2))]
        outputs = [net(*(pz.to_device(x[:, :, own].copy()) for x in (query, key))).get() for own in stretches]
    query, key = query.astype(np.float64), key.astype(np.float64)
    expected = CHECKS["attention"].reference(query, key, key, is_causal=True, enable_gqa=True)
    assert_close(np.concatenate(outputs, 2), expected)
    assert len(traced) <= 10


@pytest.mark.parametrize("queries", [8, 9])
@pytest.mark.parametrize("size", [100, 30_000])
def test_large_scores_keep_their_weights_in_the_backward_pass(driver, queries, size):
    """Each query sees one key only. A score that differs from the saved maximum by a bit would spoil that."""
    query, key = size * normal(2, 2, queries, 19), size * normal(2, 2, 20, 19, seed=1)
    arrays = normal(2, 2, queries, 6, seed=2), query, key, normal(2, 2, 20, 6, seed=3)
    dy, *operands = map(pz.to_device, arrays)
    dvalue = kernels.attention_backward(dy, *operands, *kernels.attention(*operands))[2]
    expected = CHECKS["attention_backward"].reference(*(x.astype(np.float64) for x in arrays))[2]
    assert_close(dvalue.get(), expected)


def assert_an_infinite_key_has_no_weight(queries, dtype):
    query, key, value = (
        np.abs(normal(1, 2, queries, 19)),
        normal(1, 2, 20, 19, seed=1),
        normal(1, 2, 20, 6, seed=2),
    )
    key[:, :, 3, -1] = -np.inf  # in the column that a ragged piece repeats
    arrays = [x.astype(dtype) for x in (query + 1, key, value)]
    rest = [x.astype(np.float64) for x in (arrays[0], *(np.delete(x, 3, 2) for x in arrays[1:]))]
    compare(kernels.attention(*map(pz.to_device, arrays))[0], [CHECKS["attention"].reference(*rest)])


@pytest.mark.parametrize("queries", [8, 9])
def test_an_infinite_key_has_no_weight(driver, queries):
    assert_an_infinite_key_has_no_weight(queries, np.float32)


@pytest.mark.full
@pytest.mark.parametrize("matrix_driver", ["rdna4"], indirect=True)
def test_an_infinite_key_has_no_weight_on_matrix_cores(matrix_driver):
    assert_an_infinite_key_has_no_weight(9, np.float16)
