"""Attention reads transposed and sliced operands where they are."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.checks import all_checks
from puzzlelib.checks.verify import compare
from puzzlelib.kernels.pointwise.elementwise import assign
from puzzlelib.opencl.lazy_copies import lazy_copy
from puzzlelib.opencl.views import View
from tests.autograd.oracle import normal

SHAPE = B, H, T, D = 2, 3, 67, 5
ONLY_ATTENTION = {"attention_forward", "products", "attention_backward", "attention_merge"}


def repeated(x, strides):
    if isinstance(x, np.ndarray):
        return np.lib.stride_tricks.as_strided(x, SHAPE, [x.itemsize * each for each in strides])
    return View(x, SHAPE, strides)


# The shape of the source, and the heads that come from it.
LAYOUTS = {
    "packed": ((B, T, 3 * H * D), lambda x, i: x.reshape(B, T, 3, H, D).transpose(2, 0, 3, 1, 4)[i % 3]),
    "projected": ((B, T, H * D), lambda x, i: x.reshape(B, T, H, D).transpose(0, 2, 1, 3)),
    "cache": ((B, H, T + 9, D + 4), lambda x, i: x[:, :, :T, i : i + D]),
    "reversed": ((B, H, 2 * T, D), lambda x, i: x[::-1, ::-1, ::-2]),
    "repeated": ((T * D,), lambda x, i: repeated(x, (D, 2 * D, 0, 1) if i < 2 else (0, 0, D, 1))),
}


def launches_of(heads, hosts):
    """Of both passes, whose results must be right."""
    with pz.profile() as profile:
        y, saved = kernels.attention(*heads[1:], is_causal=True)
        gradients = kernels.attention_backward(*heads, y, saved)
    checks, exact = all_checks(), [each.astype(np.float64) for each in hosts]
    compare(y, [checks["attention"].reference(*exact[1:], is_causal=True)])
    compare(gradients, list(checks["attention_backward"].reference(*exact, is_causal=True)))
    return [launch.kernel for launch in profile.launches]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_heads_are_read_in_place(driver, layout):
    shape, heads_of = LAYOUTS[layout]
    sources = [normal(*shape, seed=seed) for seed in range(4)]
    heads = [heads_of(pz.to_device(x), i) for i, x in enumerate(sources)]
    heads[2] = lazy_copy(heads[2], assign) if isinstance(heads[2], View) else heads[2]
    assert set(launches_of(heads, [heads_of(x, i) for i, x in enumerate(sources)])) <= ONLY_ATTENTION


def test_a_strided_head_dimension_is_copied_once(driver):
    sources = [normal(B, H, T, 2 * D, seed=seed) for seed in range(4)]
    launches = launches_of([pz.to_device(x)[..., ::2] for x in sources], [x[..., ::2] for x in sources])
    assert sum(name not in ONLY_ATTENTION for name in launches) == 4
