"""torch.optim and GradScaler, against the CPU."""

import copy
import math

import pytest
import torch
from torch import optim
from torch.testing import assert_close

import puzzlelib as pz
from puzzlelib.compiler import lazily
from puzzlelib.opencl import recording
from puzzlelib.opencl.intercept import Interceptor

SHAPES = (7, 33), (5,), (4, 3, 2, 2), ()
SETTINGS = {
    "SGD": {"lr": 0.1, "momentum": 0.9, "dampening": 0.25, "weight_decay": 0.1},
    "AdamW": {"lr": 0.1},
    "Adam": {"lr": 0.1, "betas": (0.8, 0.9), "weight_decay": 0.1, "amsgrad": True, "maximize": True},
    "Adagrad": {"lr": 0.1, "lr_decay": 0.3, "weight_decay": 0.1},
    "Adadelta": {"weight_decay": 0.1},
    "Adamax": {"lr": 0.1},
    "ASGD": {"lr": 0.1, "t0": 1},
    "NAdam": {"lr": 0.1},
    "RAdam": {"lr": 0.1, "betas": (0.9, 0.8)},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Rprop": {},
    "Adafactor": {"lr": 0.1},
}
FUSED = "SGD", "AdamW", "Adam", "Adagrad"
LOOPS_ITSELF = "ASGD", "Rprop", "Adafactor"  # over the parameters, in PyTorch's own Python
sweep = pytest.mark.sweep


def parameters_on(device, shapes=SHAPES, dtype=torch.float32):
    random = torch.Generator().manual_seed(1)
    values = [torch.randn(shape, generator=random).to(dtype) for shape in shapes]
    values = [x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in values]
    return [each.to(device).requires_grad_() for each in values]


def give_gradients(parameters, seed, scale=1):
    random = torch.Generator().manual_seed(seed + 10)
    for each in parameters:
        values = scale * torch.randn(each.shape, generator=random) * 0.5**seed  # so that amsgrad differs
        each.grad = torch.empty_like(each).copy_(values.to(each.dtype))


def everything(optimizer):
    parameters = optimizer.param_groups[0]["params"]
    return (
        [each.detach() for each in parameters],
        [each.grad for each in parameters],
        optimizer.state_dict()["state"],
    )


def trained(device, name, steps=3, shapes=SHAPES, dtype=torch.float32, **settings):
    parameters = parameters_on(device, shapes, dtype)
    settings = {key: value(device) if callable(value) else value for key, value in settings.items()}
    optimizer = getattr(optim, name)(parameters, **SETTINGS.get(name, {}) | settings)
    for step in range(steps):
        give_gradients(parameters, step)
        optimizer.step()
    return optimizer


def assert_alike(ours, theirs, **tolerances):
    assert_close(everything(ours), everything(theirs), check_device=False, **tolerances)


def assert_trains_as_the_cpu(name, **settings):
    assert_alike(trained("opencl", name, **settings), trained("cpu", name, **settings))


def launches_of_a_step(name, count, **settings):
    optimizer = trained("opencl", name, 1, [(3,)] * count, **settings)
    with pz.profile() as profile:
        optimizer.step()
    return len(profile.launches)


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        pytest.param(schedule, name, marks=[sweep] * (name not in usual))
        for schedule, usual in (("cpu", set(SETTINGS) - set(LOOPS_ITSELF)), ("gpu", ("SGD", "AdamW")))
        for name in SETTINGS
    ],
    indirect=["driver"],
)
def test_foreach(driver, name):
    assert_trains_as_the_cpu(name, steps=8 if name == "RAdam" else 3, foreach=True)
    if name not in LOOPS_ITSELF:  # and foreach is the default
        assert launches_of_a_step(name, 2) == launches_of_a_step(name, 29)


@sweep
@pytest.mark.parametrize("name", SETTINGS)
def test_one_parameter_at_a_time(driver, name):
    assert_trains_as_the_cpu(name, foreach=False)


@sweep
@pytest.mark.parametrize("name", ["AdamW", "Adamax", "ASGD"])
def test_capturable(any_driver, name):
    """Its bias corrections are in float32, where 1 − 0.999 has an error of 1e-5 of itself."""
    assert_alike(trained("opencl", name, capturable=True), trained("cpu", name), rtol=1e-4, atol=1e-5)
    assert launches_of_a_step(name, 2, capturable=True) == launches_of_a_step(name, 29, capturable=True)


@sweep
def test_lbfgs(any_driver):
    def minimum(device):
        (x,) = parameters_on(device, [(5,)])
        optimizer, weights = optim.LBFGS([x], max_iter=4), torch.arange(1.0, 6).to(device)

        def closure():
            optimizer.zero_grad()
            (loss := (weights * (x - 1) ** 2).sum()).backward()
            return loss

        optimizer.step(closure)
        return x.detach().cpu()

    assert_close(minimum("opencl"), minimum("cpu"))


@sweep
def test_muon(any_driver):
    """It orthogonalises in bfloat16, so a step of 0.001 agrees to a few percent of itself."""
    ours, theirs = (trained(device, "Muon", shapes=[(7, 33), (9, 4)]) for device in ("opencl", "cpu"))
    assert_alike(ours, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", FUSED)
def test_fused(driver, name):
    assert_trains_as_the_cpu(name, fused=True)
    assert launches_of_a_step(name, 19, fused=True) == (1 if name == "SGD" else 2)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"dampening": 0, "nesterov": True, "maximize": True}),
        ("AdamW", {"betas": (0.0, 0.0)}),
        ("AdamW", {"shapes": [(1 + index % 5,) for index in range(50)] + [(0, 2), (9000,)]}),
        ("AdamW", {"lr": torch.tensor(0.2), "weight_decay": 0.3}),
        *[(name, {"lr": lambda device: torch.tensor(0.2).to(device)}) for name in FUSED],
        pytest.param("SGD", {"momentum": 0}, marks=sweep),
        pytest.param("AdamW", {"dtype": torch.bfloat16}),
        pytest.param(
            "AdamW", {"dtype": torch.float64, "lr": lambda device: torch.tensor(0.25).to(device)}, marks=sweep
        ),
        pytest.param("Adam", {"dtype": torch.float16}, marks=sweep),
    ],
)
def test_fused_settings(any_driver, name, settings):
    assert_trains_as_the_cpu(name, fused=True, **settings)


def test_each_parameter_has_its_own_count_of_steps(any_driver):
    def run(device, **options):
        optimizer = trained(device, "AdamW", 0, **options)
        for step in range(3):
            give_gradients(optimizer.param_groups[0]["params"][: 2 + step], step)
            optimizer.step()
        return optimizer

    assert_alike(run("opencl", fused=True), run("cpu"))
    assert_alike(run("opencl"), run("cpu"))


def test_a_fused_step_takes_parameters_that_are_laid_out_unlike_their_gradients(any_driver):
    def run(device, **options):
        whole, *others = (each.detach() for each in parameters_on(device, [(4, 6), (3, 5), (2,), (3,), (4,)]))
        parameters = [others[1], whole[:, :3], others[0].T, *others[2:]]
        optimizer = optim.AdamW(parameters, 0.1, **options)
        for step in range(2):
            give_gradients(parameters, step)
            parameters[2].grad = parameters[2].grad.contiguous()
            parameters[3].grad = parameters[4].grad[1:]
            optimizer.step()
        return whole, everything(optimizer)

    assert_close(run("opencl", fused=True), run("cpu"), check_device=False)


def test_a_fused_step_goes_on_from_a_saved_state(any_driver):
    theirs, ours = trained("cpu", "AdamW", fused=True), trained("opencl", "AdamW", fused=True)
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
    for optimizer in ours, theirs:
        optimizer.step()
    assert_alike(ours, theirs)


def test_a_wrong_member_leaves_the_others_as_they_were(any_driver):
    weights, gradients = ([torch.ones(3, device="opencl") for _ in range(2)] for _ in range(2))
    settings = dict.fromkeys(("weight_decay", "momentum", "dampening"), 0.0)
    settings |= dict.fromkeys(("nesterov", "maximize", "is_first_step"), False)
    with pytest.raises(RuntimeError, match="same device"):
        torch._fused_sgd_(weights, [gradients[0], gradients[1].cpu()], [], lr=0.5, **settings)
    assert weights[0].tolist() == [1, 1, 1]


def scaled_steps(device, name, overflowing, unscales=False, **settings):
    """With the scale after each step."""
    optimizer = trained(device, name, 0, **settings)
    parameters, scales = optimizer.param_groups[0]["params"], []
    scaler = torch.amp.GradScaler(device, 2.0**10, growth_interval=2)
    for step in range(5):
        give_gradients(parameters, step, scaler.scale(torch.ones((), device=device)).item())
        if step in overflowing:
            parameters[1].grad[3] = math.inf if step % 2 else math.nan
        if unscales:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    return optimizer, scales


@pytest.mark.parametrize("options", [{}, {"fused": True}, {"fused": True, "unscales": True}], ids=str)
@pytest.mark.parametrize("name", ["AdamW", "SGD"])
def test_grad_scaler_skips_the_steps_that_overflow(driver, name, options):
    """Also the first, before which a fused SGD has no velocity."""
    settings = {"dampening": 0} if name == "SGD" else {}
    ours, scales = scaled_steps("opencl", name, (0, 3), **settings, **options)
    theirs, their_scales = scaled_steps("cpu", name, (0, 3), **settings)
    assert scales == their_scales == [512, 512, 1024, 512, 512]
    assert_alike(ours, theirs)


def test_unscaling_takes_gradients_with_gaps(any_driver):
    whole, found = torch.arange(12.0).reshape(3, 4).to("opencl"), torch.zeros(1, device="opencl")
    factor = torch.full((), 0.5, device="opencl")
    torch._amp_foreach_non_finite_check_and_unscale_([whole[:, :2]], found, factor)
    assert (whole[2].tolist(), found.item()) == ([4, 4.5, 10, 11], 0)
    with pytest.raises(RuntimeError, match="found_inf must be a 1-element float32"):
        torch._amp_foreach_non_finite_check_and_unscale_([whole], found.int(), factor)


class Reads(Interceptor):
    def __init__(self):
        self.tensors = []

    def read(self, tensor):
        self.tensors.append(tensor)


def test_a_scaled_clipped_and_fused_step_never_waits(any_driver):
    optimizer = trained(
        "opencl", "AdamW", 1, [(3,)] * 9, fused=True, lr=lambda device: torch.tensor(0.1).to(device)
    )
    scaler, reads = torch.amp.GradScaler("opencl"), Reads()
    loss = scaler.scale(torch.ones((), device="opencl"))
    with recording.intercepting(reads):
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1)
        scaler.step(optimizer)
        scaler.update()
        assert not reads.tensors
        loss.item()
    assert reads.tensors


@pytest.mark.parametrize("options", [{}, {"fused": True}], ids=str)
def test_steps_keep_their_order_within_a_trace(any_driver, options):
    def run(device):
        (x,) = (each.detach() for each in parameters_on(device, [(5,)]))
        optimizer = optim.SGD([x], 0.1, 0.9, **options)
        for _ in range(2):
            x.grad = x * 2
            optimizer.step()
        return x * 2

    with lazily(any_driver):
        result = run("opencl")
    assert_close(result.cpu(), run("cpu"))
