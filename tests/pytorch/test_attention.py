import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.testing import assert_close

import puzzlelib as pz
from puzzlelib.errors import GradientError


def heads(count=4, rows=9):
    """As a projection leaves them."""
    return torch.randn(2, rows, count, 16).transpose(1, 2)


def some_hidden():
    return (torch.rand(2, 1, 9, 9) < 0.7).index_fill(2, torch.tensor([3]), False)


CASES = {
    "plain": lambda: ([heads(), heads(rows=5), heads(rows=5)], {"scale": 0.3}),
    "contiguous and causal": lambda: ([heads().contiguous() for _ in "qkv"], {"is_causal": True}),
    "grouped": lambda: ([heads(), heads(2), heads(2)], {"enable_gqa": True}),
    "a bool mask with an empty row": lambda: ([heads(), heads(), heads(), some_hidden()], {}),
    "a learned mask": lambda: ([heads(), heads(), heads(), torch.randn(4, 9, 9)], {}),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_flash_attention_with_the_results_and_layout_of_the_cpu(driver, name):
    operands, settings = CASES[name]()
    dy, results = torch.randn(2, 4, 9, 16), []
    for device in "cpu", "opencl":
        given = [x.detach().to(device).requires_grad_(x.is_floating_point()) for x in operands]
        with pz.profile() as profile:
            y = attend(*given, **settings)
        results.append([y, *torch.autograd.grad(y, [x for x in given if x.requires_grad], dy.to(device))])
    assert_close(*results, check_device=False)
    assert y.stride() == operands[0].stride()
    assert "attention_forward" in [each.kernel for each in profile.launches]


def penalized(device):
    """Its first gradient starts from a constant."""
    x = torch.linspace(-1, 1, 96).reshape(1, 2, 3, 16).to(device).requires_grad_()
    (slope,) = torch.autograd.grad(attend(x, x, x).sum() + x.square().sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), x)


def test_a_second_derivative_is_refused_or_asked_of_the_formula(any_driver):
    with pytest.raises(GradientError, match="sdpa_kernel"):
        penalized("opencl")
    with sdpa_kernel(SDPBackend.MATH):
        assert_close(penalized("opencl"), penalized("cpu"), check_device=False)


def with_a_tangent(x):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x[0], x[1])
        return forward_ad.unpack_dual(attend(dual, dual, dual) + dual).tangent


def of_each_sample(x):
    return torch.func.vmap(torch.func.grad(lambda x: attend(x, x, x).square().sum()))(x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # of TorchScript
@pytest.mark.parametrize("function", [with_a_tangent, of_each_sample])
def test_transforms_get_the_formula(any_driver, function):
    x = torch.randn(2, 1, 2, 3, 16)
    with sdpa_kernel(SDPBackend.MATH):
        expected = function(x)
    assert_close(function(x.to("opencl")).cpu(), expected)
