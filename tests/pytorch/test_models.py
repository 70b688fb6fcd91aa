"""Whole models train as they do on the CPU, with no fallback."""

import copy

import pytest
import torch

from tests.pytorch.architectures import USUAL, WITH_MANY_KINKS, built, each_architecture

# Other libraries' business
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def trained(net, inputs, device, dtype=torch.float32, wrap=lambda net: net):
    """The losses of three steps, the gradients of the first, and the buffers after it."""

    def moved(x):
        return x.to(device, dtype if x.is_floating_point() else None) if torch.is_tensor(x) else x

    net, inputs = copy.deepcopy(net).to(device, dtype), {name: moved(x) for name, x in inputs.items()}
    if dtype == torch.float64 and hasattr(getattr(net, "config", None), "num_local_experts"):
        net.set_experts_implementation("eager")  # PyTorch's grouped product takes no float64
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
    exact = trained(net, inputs, "cpu", torch.float64)

    def errors(device, dtype, **how):
        found = trained(net, inputs, device, dtype, **how)
        return torch.stack(
            [(each - right).norm() / right.norm() for each, right in zip(found, exact, strict=True)]
        )

    assert exact[0][2] < exact[0][0]
    bounds = (5 * errors("cpu", torch.float32)).clamp_min(1e-5)
    if architecture in WITH_MANY_KINKS:
        # In float32 a few ReLUs fall on the other side, on the CPU too. Its gradients then err by up to 2%.
        assert (errors("opencl", torch.float64, **how) < 1e-9).all()
        bounds[:2] = torch.tensor([1e-3, 0.05])
    found = errors("opencl", torch.float32, **how)
    assert (found < bounds).all(), f"of losses, gradients and buffers: {found}"


@each_architecture(in_ci=USUAL)
def test_it_trains(any_driver, architecture):
    expect_as_on_the_cpu(architecture)
