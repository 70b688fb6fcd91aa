"""Operators that have no kernel of ours."""

from collections import Counter

import pytest
import torch

import puzzlelib as pz
from puzzlelib.pytorch import fallback, fallbacks
from tests.pytorch.conformance.calls import Call
from tests.pytorch.conformance.comparison import compare

pytestmark = pytest.mark.usefixtures("any_driver")


@pytest.fixture
def policy(monkeypatch):
    monkeypatch.setattr(fallback, "_counts", Counter())
    monkeypatch.setenv("PUZZLELIB_TORCH_FALLBACK", "allow")
    return lambda name: monkeypatch.setenv("PUZZLELIB_TORCH_FALLBACK", name)


def ones(*shape):
    return torch.ones(shape, device="opencl")


def test_calls_are_counted_by_operator(policy):
    x = ones(3)
    for _ in range(3):
        y = torch.i0(x + 1)
    torch.igamma(x, x)
    assert fallbacks() == {"aten.i0": 3, "aten.igamma": 1}
    assert y.device == x.device
    assert torch.equal(y.cpu(), torch.full((3,), 2.0).i0())
    fallbacks().clear()
    assert fallbacks()


@pytest.mark.parametrize("name", ["", "warn"])
def test_each_operator_is_warned_of_once(policy, name):
    policy(name)
    with pytest.warns(UserWarning, match="runs on the CPU") as caught:
        for _ in range(2):
            torch.igamma(ones(2).i0(), ones(2))
    assert [str(each.message).split()[0] for each in caught] == ["aten.i0", "aten.igamma"]


def test_a_refusal_names_the_operator_and_changes_nothing(policy):
    policy("error")
    x = ones(3)
    with pytest.raises(pz.PuzzleError, match=r"aten\.i0.* has no opencl kernel.*FALLBACK=error"):
        x.i0_()
    assert x.tolist() == [1, 1, 1]
    assert fallbacks() == {}


def test_a_refusal_says_which_arguments_a_kernel_lacks():
    with pytest.raises(pz.PuzzleError, match=r"aten\.mm .* for these arguments .*int64"):
        ones(2, 2).long() @ ones(2, 2).long()


def test_an_unknown_policy_is_an_error(policy):
    policy("never")
    with pytest.raises(ValueError, match="one of warn, allow, error; got 'never'"):
        ones(1).i0()


def test_bad_arguments_give_pytorchs_own_error_and_no_refusal():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        ones(2, 3) @ ones(2, 3)


WRITES = {
    "in place": lambda x: x.i0_(),
    "to a view with gaps": lambda x: x[1:, ::2].i0_(),
    "to a transposed view": lambda x: x.T[1].igamma_(x.T[0]),
    "to out, beside the input": lambda x: torch.i0(x[:, 0], out=x[:, 3]),
    "to out, in the input's memory": lambda x: torch.i0(x[0], out=x[2]),
    "to out, which is the input": lambda x: torch.i0(x, out=x),
    "to out, which is resized": lambda x: torch.i0(x, out=x.new_empty(0)),
    "to two outs in one memory": lambda x: torch.linalg.slogdet(x.clone()[None], out=(x[0, :1], x[1, 1:2])),
}


@pytest.mark.parametrize("name", WRITES)
def test_writes_arrive_where_the_cpu_puts_them(policy, name):
    compare(Call(WRITES[name], (torch.rand(4, 4),), backward=False))
    assert fallbacks()


def test_autograd_sees_a_write(policy):
    y = ones(3).requires_grad_().exp()
    y.i0_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_random_operators_follow_the_devices_seed_and_leave_the_cpus(policy):
    rates = ones(100) * 20

    def draws(seed, cpu_seed):
        torch.opencl.manual_seed(seed)
        state = torch.default_generator.manual_seed(cpu_seed).get_state()
        found = [torch.poisson(rates).tolist() for _ in range(2)]
        assert torch.equal(torch.get_rng_state(), state)
        return found

    first, second = draws(1, 0)
    assert first != second
    assert draws(1, 5) == [first, second]
    assert draws(2, 0)[0] != first
    assert fallbacks() == {"aten.poisson": 6}


def test_a_generator_decides_alone(policy):
    got = torch.poisson(ones(100) * 20, torch.Generator().manual_seed(3))
    assert torch.equal(got.cpu(), torch.poisson(torch.ones(100) * 20, torch.Generator().manual_seed(3)))
