import math

import pytest
import torch
from torch.testing import assert_close

import puzzlelib as pz

LAYOUTS = {
    "contiguous": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "permuted, at an offset": lambda x: x[1:].permute(2, 0, 3, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_launch_each_way_keeps_the_layout(driver, layout):
    host, upstream = (LAYOUTS[layout](torch.randn(5, 7, 11, 13)) for _ in range(2))
    x = torch.empty(host.numel() + 3, device="opencl").as_strided(host.shape, host.stride(), 3).copy_(host)
    dy = upstream.to("opencl")
    with pz.profile() as profile:
        y, mask = torch.native_dropout(x.requires_grad_(), 0.25, True)
        (dx,) = torch.autograd.grad(y, x, dy)
    assert len(profile.launches) == 2
    assert y.stride() == mask.stride() == dx.stride() == host.stride()
    kept = mask.cpu()
    assert kept.dtype == torch.bool
    assert abs(kept.float().mean() - 0.75) < 0.03
    assert_close((y.detach().cpu(), dx.cpu()), (host * kept / 0.75, upstream * kept / 0.75))


def test_an_input_with_gaps_or_repeats(any_driver):
    host = torch.randn(9, 20)
    for view in lambda x: x[:, ::2], lambda x: x[:1].expand(9, 20):
        y, mask = (each.cpu() for each in torch.native_dropout(view(host.to("opencl")), 0.5, None))
        assert_close(y, view(host) * mask * 2)
        assert not torch.equal(mask[0], mask[1])


def test_what_is_dropped_is_multiplied_by_zero(driver):
    host = torch.tensor([math.inf, math.nan, 0, -1]).repeat(20)
    y, mask = (each.cpu() for each in torch.native_dropout(host.to("opencl"), 0.5, True))
    assert_close(y, host * mask * 2, equal_nan=True)
    assert 0 < mask.view(20, 4).sum(0).min() <= mask.view(20, 4).sum(0).max() < 20


@pytest.mark.parametrize(("p", "train"), [(0, True), (1, True), (0.5, False)])
def test_where_nothing_is_random(any_driver, p, train):
    host = torch.randn(3, 5).T
    x = host.to("opencl")
    results = torch.native_dropout(x, p, train)
    assert_close(results, torch.native_dropout(host, p, train), check_device=False)
    results[0].zero_()
    assert torch.equal(x.cpu(), host)


def test_a_seed_repeats_the_mask_in_any_dtype(any_driver):
    def dropped(dtype):
        torch.manual_seed(3)
        x = torch.ones(200, dtype=dtype, device="opencl")
        return [torch.nn.functional.dropout(x).cpu().float() for _ in range(2)]

    first, second = dropped(torch.float32)
    assert not torch.equal(first, second)
    assert_close(dropped(torch.float16), [first, second])


def test_mistakes_get_pytorchs_errors(any_driver):
    with pytest.raises(RuntimeError, match=r"\[0, 1\]|between 0 and 1"):
        torch.native_dropout(torch.ones(3, device="opencl"), 1.5, True)
    with pytest.raises(RuntimeError, match="can't be cast"):
        torch.native_dropout(torch.ones(3, dtype=torch.int32, device="opencl"), 0.5, True)
