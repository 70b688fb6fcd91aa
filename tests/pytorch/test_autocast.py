import warnings

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import puzzlelib as pz
from tests.pytorch.processes import allow_fallback, assert_same, own_process


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@own_process
def test_dtypes_and_gradients(dtype):
    net, x, dy = nn.Linear(4, 4).to("opencl"), torch.randn(4, 4).to("opencl"), torch.randn(4, 4).to("opencl")
    with torch.autocast("opencl", dtype):
        y = net(x)
        wide = F.softmax(y, -1)
        assert (y.dtype, wide.dtype, y.sum().dtype) == (dtype, torch.float32, torch.float32)
        assert F.softmax(y, -1, dtype=dtype).dtype == dtype
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
        with torch.autocast("opencl", enabled=False):
            assert net(x).dtype == torch.float32
    by_hand = F.softmax(F.linear(x.to(dtype), net.weight.to(dtype), net.bias.to(dtype)).float(), -1)
    assert_same(wide, by_hand)
    assert_same(*(torch.autograd.grad(each, net.weight, dy)[0] for each in (wide, by_hand)))


@own_process
def test_a_weight_is_cast_once_while_it_stays_the_same():
    weight, x = nn.Parameter(torch.ones(4, 4).to("opencl")), torch.ones(4, 4).half().to("opencl")

    def launches():
        with pz.profile() as profile:
            F.linear(x, weight)
        return len(profile.launches)

    with torch.autocast("opencl"):
        with torch.no_grad():
            first = launches()
            assert launches() == first - 1
        assert F.linear(x, weight).requires_grad
        weight.data.fill_(2)
        assert F.linear(x, weight)[0, 0].item() == 8
    with torch.autocast("opencl"):
        assert launches() == first
    with torch.autocast("opencl", cache_enabled=False):
        assert launches() == launches() == first


@pytest.mark.sweep
@own_process
def test_the_dtypes_of_pytorchs_lists_for_cuda():
    from torch.testing._internal.autocast_test_lists import AutocastTestLists

    allow_fallback()
    warnings.filterwarnings("ignore", "Using torch.cross")
    lists, wrong = AutocastTestLists(torch.device("opencl")), []
    for cases, owner, dtype in (
        (lists.torch_fp16, torch, torch.half),
        (lists.nn_fp16, torch._C._nn, torch.half),
        (lists.linalg_fp16, torch._C._linalg, torch.half),
        (lists.torch_fp32, torch, torch.float),
        (lists.nn_fp32, torch._C._nn, torch.float),
        (lists.torch_need_autocast_promote, torch, torch.float),
    ):
        for name, args, *rest in cases:
            if (
                "cudnn" in name
                or name.endswith(("lstm_cell", "gru_cell"))
                or name in ("chain_matmul", "einsum")
            ):
                continue  # CUDA's own, a deprecated one, and one whose sample does not fit its equation
            with torch.autocast("opencl"):
                result = getattr(owner, name)(
                    *args, **(rest[0] if rest and isinstance(rest[0], dict) else {})
                )
            if (result[0] if isinstance(result, tuple) else result).dtype != dtype:
                wrong.append(name)
    assert not wrong, wrong


def test_a_layer_that_was_made_in_inference_mode(any_driver):
    with torch.inference_mode(), torch.autocast("opencl", torch.bfloat16):
        layer, x = torch.nn.Linear(2, 1, bias=False, device="opencl"), torch.ones(1, 2, device="opencl")
        for value in 1, 2:
            layer.weight.fill_(value)
            assert layer(x).item() == 2 * value
