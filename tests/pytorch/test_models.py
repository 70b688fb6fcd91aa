"""Whole models train as they do on the CPU, with no fallback."""

import copy

import pytest
import torch

from tests.pytorch.architectures import OTHERS, USUAL, built

# Other libraries' business
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def trained(net, inputs, device, dtype=torch.float32, wrap=lambda net: net):
    """The losses of three steps, the gradients of the first, and the buffers after it."""

    def moved(x):
        return x.to(device, dtype if x.is_floating_point() else None) if torch.is_tensor(x) else x

    net, inputs = copy.deepcopy(net).to(device, dtype), {name: moved(x) for name, x in inputs.items()}
    call, losses, optimizer = wrap(net), [], None
    for _ in range(3):
        net.zero_grad()
        losses.append(loss := call(**inputs)["loss"])
        loss.backward()
        if optimizer is None:
            gradients = flat(each.grad for each in net.parameters() if each.grad is not None)
            buffers = flat([loss, *net.buffers()])
            # Each step takes about a five-hundredth off the loss.
            optimizer = torch.optim.SGD(
                net.parameters(), 0.002 * loss.item() / gradients.square().sum().item()
            )
        optimizer.step()
    return flat(losses), gradients, buffers


def flat(tensors):
    return torch.cat([each.detach().cpu().double().flatten() for each in tensors])


def expect_as_on_the_cpu(architecture, **how):
    net, inputs = built(architecture)
    ours = trained(net, inputs, "opencl", **how)
    single, exact = (trained(net, inputs, "cpu", dtype) for dtype in (torch.float32, torch.float64))
    assert ours[0][2] < ours[0][0]
    for name, own, theirs, right in zip(("losses", "gradients", "buffers"), ours, single, exact, strict=True):
        errors = [float((each - right).norm() / right.norm()) for each in (own, theirs)]
        print(architecture.__name__, name, errors)
        assert errors[0] < max(1e-5, 5 * errors[1]), name


@pytest.mark.parametrize(
    "architecture", [*USUAL, *(pytest.param(each, marks=pytest.mark.sweep) for each in OTHERS)]
)
def test_it_trains(any_driver, architecture):
    expect_as_on_the_cpu(architecture)
