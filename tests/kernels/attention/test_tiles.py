"""What attention's check records do not reach: aligned operands, other families, and matrix instructions."""

import dataclasses
import itertools

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.checks import all_checks, verify
from puzzlelib.checks.record import normal
from puzzlelib.checks.records.attention.passes import (
    _case,
    _forward,
    _hiding,
    _weights,
    _with_dy,
    dropout_factors,
)
from puzzlelib.kernels.attention.passes import attend_backward
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from puzzlelib.opencl.families import BY_NAME
from puzzlelib.opencl.lazy_copies import view_of

FORWARD, BACKWARD = all_checks()["attention"], all_checks()["attention_backward"]
on_the_gpu = pytest.mark.parametrize("driver", ["gpu"], indirect=True)


def cases(head_dim, value_dim):
    """Whole tiles and ragged ones, with every option. The last is split along the keys."""
    dims, masks = (
        (head_dim, value_dim),
        {"attn_mask": normal(4, 70, 130), "key_padding_mask": _hiding(2, 130)},
    )
    yield _case((1, 1), 130, 129, *dims)
    yield _case((2, 4, 2), 70, 130, *dims, is_causal=True, causal_offset=60, dropout_p=0.25, **masks)
    yield _case((1, 1), 9, 520, *dims, scale=-0.3)


def labels_of(driver, check, cases, dtype):
    with pz.profile() as profile:
        for case, aligned in itertools.product(cases, (False, True)):
            case = _with_dy(case) if "backward" in check.name else case
            verify.verify(check, case, dtype, driver, aligned=aligned)
    return {launch.kernel for launch in profile.launches if "attention" in launch.kernel} - {
        "attention_merge"
    }


@on_the_gpu
def test_pieces_at_any_alignment(driver):
    labels_of(driver, BACKWARD, cases(36, 40), FLOAT32)
    labels_of(driver, FORWARD, [_case((1, 1), 1, 70, 40, 24)], FLOAT32)


@pytest.mark.full
@pytest.mark.parametrize("dtype", [FLOAT16, pytest.param(BFLOAT16, marks=pytest.mark.sweep)], ids=str)
def test_decoding_in_pieces_of_eight(driver, dtype):
    cases = [_case((2, 8, 2), 1, 500, 128, 72)]
    assert labels_of(driver, FORWARD, cases, dtype) == {"attention_decode"}


@pytest.mark.full
@on_the_gpu
@pytest.mark.parametrize("dims", [(64, 48), pytest.param((128, 100), marks=pytest.mark.sweep)], ids=str)
def test_the_tiles_of_a_family_with_many_registers(driver, monkeypatch, dims):
    monkeypatch.setattr(driver.runtime, "target", driver.runtime.target._replace(family=BY_NAME["rdna"]))
    labels_of(driver, BACKWARD, cases(*dims), FLOAT32)


@pytest.mark.sweep
@on_the_gpu
def test_the_tiles_of_a_device_with_small_groups(driver, monkeypatch):
    monkeypatch.setattr(driver.runtime, "target", driver.runtime.target._replace(max_group=64))
    labels_of(driver, BACKWARD, [*cases(72, 40), _case((1, 8, 1), 1, 70, 72, 40)], FLOAT32)


def rounding_its_factors(dtype):
    """Both passes. The reference rounds weights and gradients of scores before it multiplies by them."""
    ys = []

    def rounded(x):
        return x.astype(dtype).astype(np.float64)

    def run(dy, *operands, **settings):
        y, saved = _forward(*operands, **settings)
        ys.append(y.get().astype(np.float64))
        return y, *kernels.attention_backward(dy, *operands, y, saved)

    def reference(dy, query, key, value, dropout_p=0, scale=None, enable_gqa=False, **masks):
        group, scale = query.shape[1] // key.shape[1], scale or query.shape[3] ** -0.5
        key, value = np.repeat(key, group, 1), np.repeat(value, group, 1)
        weights = _weights(query, key, scale, **masks)
        factors = dropout_factors(weights.shape, dropout_p)
        delta = (dy * ys.pop()).sum(3, keepdims=True)
        dscores = scale * rounded(weights * (dy @ value.swapaxes(2, 3) * factors - delta))
        shared = dscores.swapaxes(2, 3) @ query, (rounded(weights) * factors).swapaxes(2, 3) @ dy
        shared = (x.reshape(len(x), -1, group, *x.shape[2:]).sum(2) for x in shared)
        return (weights * factors) @ value, dscores @ key, *shared

    return dataclasses.replace(BACKWARD, run=run, reference=reference)


WIDE = [((19, 6), BFLOAT16), ((72, 96), FLOAT16), ((128, 104), BFLOAT16), ((132, 7), FLOAT16)]


@pytest.mark.parametrize(
    ("dims", "dtype"),
    [
        pytest.param((40, 24), FLOAT16, marks=pytest.mark.full),
        *(pytest.param(*each, marks=pytest.mark.sweep) for each in WIDE),
    ],
    ids=str,
)
def test_both_passes_in_16_bits(matrix_driver, monkeypatch, dims, dtype):
    is_dot2 = matrix_driver.runtime.target.matrix == "dot2"
    dtype = FLOAT16 if is_dot2 else dtype
    passes, suffix = ["forward", "backward"], "_dot2" if is_dot2 else ""
    if not is_dot2 and max(dims) <= 128:
        passes, suffix = [*passes, "backward_queries"], "_mma"
    check = rounding_its_factors(dtype) if suffix else BACKWARD
    labels = labels_of(matrix_driver, check, cases(*dims), dtype)
    assert labels == {f"attention_{name}{suffix}" for name in passes}


@pytest.mark.full
@pytest.mark.parametrize("matrix_driver", ["rdna3"], indirect=True)
def test_masks_get_their_gradients_beside_a_matrix_instruction(matrix_driver):
    case = _with_dy(_case((2, 2, 1), 70, 67, 40, 24))
    arrays = verify.host_arguments(case, FLOAT16).args
    dy, *operands = map(pz.to_device, arrays)
    y, saved = kernels.attention(*operands, is_causal=True, enable_gqa=True)
    gradients = [view_of(x._new()) for x in operands]
    found = attend_backward(
        view_of(dy), tuple(map(view_of, operands)), view_of(y), saved, gradients, (True, True)
    )
    dy, query, key, value, y = (x.astype(np.float64) for x in (*arrays, y.get()))
    weights = _weights(query, key, 40**-0.5, is_causal=True)
    dscores = weights * (dy @ value.swapaxes(2, 3) - (dy * y).sum(3, keepdims=True))
    verify.compare(found, [dscores, dscores.sum((1, 2))])
