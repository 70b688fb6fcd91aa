"""Channels-last inside a plan: which images get it, and that the results are those of the plain layout."""

import copy
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

import puzzlelib as pz
from benchmarks.gpu_workloads import classifier, noise
from benchmarks.launches import LARGE_GPU, posing_as
from puzzlelib import costs, models, optim
from puzzlelib import modules as nn
from puzzlelib.checks.tables import Overrides, overriding
from puzzlelib.checks.verify import verify
from puzzlelib.compiler import layout, lazily, lowering
from puzzlelib.compiler.layout import layers
from puzzlelib.compiler.layout.layers import convolution_of
from puzzlelib.kernels.conv import problem
from puzzlelib.opencl.dry_run import DryRun
from puzzlelib.tuner.calls import observe
from tests.autograd.oracle import normal
from tests.compiler.twins import Net, assert_same_results, scrambled

BOTH, X_LAST, Y_LAST, NEITHER = (True, True), (True, False), (False, True), (False, False)
MATRIX_GPU = LARGE_GPU._replace(matrix="nvidia")

relu = nn.ReLU()
on_gpu = pytest.mark.parametrize("driver", ["gpu"], indirect=True)


@pytest.fixture
def plans(monkeypatch):
    """For each plan that is made, the layouts of its convolutions' (x, y) by pass."""
    found = []

    def watched(graph, target):
        nodes = layout.lay_out(graph, target)
        convolutions = list(filter(None, map(convolution_of, nodes)))
        passes = {which: [] for _, which in convolutions}
        for p, which in convolutions:
            passes[which].append(p.channels_last)
        found.extend([passes] if passes else [])
        return nodes

    monkeypatch.setattr(lowering, "lay_out", watched)
    return found


@pytest.fixture
def in_float32(monkeypatch, driver):
    """The rule takes any type, so that results can be held to float32's rounding."""
    for module in layers, problem:
        monkeypatch.setattr(module, "matrix_for", lambda target, dtype: True)
    monkeypatch.setattr(driver.runtime, "memo", {})


def conv(channels, filters, size=3, stride=1, **options):
    return nn.Conv2d(channels, filters, size, stride, size // 2, **options)


def residual_net():
    def forward(net, x):
        x = net.pool(relu(net.stem_norm(net.stem(x))))
        y = net.norm(net.second(relu(net.first(x)))) + net.shortcut(x)
        return net.linear(net.mean(relu(y)).reshape(x.shape[0], -1))

    layers = {"stem": conv(3, 8, bias=False), "stem_norm": nn.BatchNorm2d(8), "pool": nn.MaxPool2d(3, 2, 1)}
    layers |= {"first": conv(8, 16, stride=2), "second": conv(16, 16, bias=False), "norm": nn.BatchNorm2d(16)}
    layers |= {"shortcut": conv(8, 16, 1, 2), "mean": nn.AdaptiveAvgPool2d(1), "linear": nn.Linear(16, 5)}
    return scrambled(Net(forward, **layers))


def between(function, channels=8, **layers):
    """`function(net, image)` between two pairs of convolutions."""

    def forward(net, x):
        return net.d(net.c(function(net, net.b(net.a(x)))))

    outer = {"a": conv(8, 8, 1), "b": conv(8, 8, 1), "c": conv(channels, 8, 1), "d": conv(8, 8, 1)}
    return scrambled(Net(forward, **outer, **layers))


def both_passes(net, x, planned):
    """In one plan, as in a Trainer's step. Without gradients for a net in eval mode."""
    net, x = copy.deepcopy(net), pz.to_device(x)
    x.requires_grad = net.training

    def run():
        y = net(x)
        if net.training:
            y.backward(upstream)
        return y.detach()

    pz.manual_seed(1)
    with pz.no_grad():
        upstream = pz.to_device(normal(*copy.deepcopy(net)(x).shape, seed=3), x.dtype)
    with nullcontext() if net.training else pz.no_grad(), lazily(x.driver) if planned else nullcontext():
        y = run()
    gradients = {f"d {name}": p.grad.get() for name, p in net.named_parameters() if p.grad is not None}
    return {"y": y.get(), **({"dx": x.grad.get()} if net.training else {}), **gradients, **net.state_dict()}


def assert_right(net, x, tolerance=5e-5):
    expected = both_passes(net, x, planned=False)
    # A bias before a batch norm has a gradient of nothing but rounding.
    floor = {name: tolerance * 10 for name in expected if name.startswith("d ")}
    assert_same_results(both_passes(net, x, planned=True), expected, tolerance, floor)


@on_gpu
@pytest.mark.parametrize("shape", [(5001, 21), pytest.param((2999, 36), marks=pytest.mark.full)])
def test_work_items_of_a_batch_norm_go_down_long_columns(driver, shape):
    x, weight, bias = normal(*shape), normal(shape[1], seed=1), normal(shape[1], seed=2)
    y = pz.kernels.batch_norm(pz.to_device(x), None, None, *map(pz.to_device, (weight, bias)), True, eps=0)[0]
    assert_same_results({"y": y.get()}, {"y": (x - x.mean(0)) / x.std(0) * weight + bias})


def kept(net, x):
    net.seen = x
    return relu(x)


def written_in_place(net, x):
    y = x.detach() * 2
    y[:, 2:5, 1:] = 0.5
    return x * y


# What stands between two convolutions, and whether the images there may be channels-last.
MIDDLES = {
    "norm behind a map": (lambda: between(lambda net, x: net.norm(relu(x)), norm=nn.BatchNorm2d(8)), True),
    "concatenation": (lambda: between(lambda net, x: pz.cat([x, x.tanh(), -x], 1), 24), True),
    "channel slice": (lambda: between(lambda net, x: pz.cat([x, x * x], 1)[:, 4:12] + 1), True),
    "gate": (lambda: between(lambda net, x: x * x.mean((2, 3), keepdims=True).sigmoid()), True),
    "norm over channels": (lambda: between(lambda net, x: x - (x * x).mean(1, keepdims=True)), True),
    "write into a slice": (lambda: between(written_in_place), True),
    "average": (lambda: between(lambda net, x: net.pool(x), pool=nn.AvgPool2d(2, 1)), True),
    "depthwise": (lambda: between(lambda net, x: relu(net.own(x)), own=conv(8, 8, 3, 2, groups=8)), True),
    "transposed": (lambda: between(lambda net, x: net.up(x), up=nn.ConvTranspose2d(8, 8, 3, 2)), True),
    "one layer twice": (lambda: between(lambda net, x: net.own(net.own(x) + x), own=conv(8, 8)), True),
    "mean over the batch": (lambda: between(lambda net, x: x - x.mean(0)), False),
    "a parameter of each pixel": (
        lambda: between(lambda net, x: x + net.own, own=nn.Parameter(pz.ones((8, 5, 6)))),
        False,
    ),
    "other channels": (lambda: between(lambda net, x: x.reshape(3, 16, 5, 3) * 2, 16), False),
    "upsampling": (lambda: between(lambda net, x: net.up(x), up=nn.Upsample(scale_factor=2)), False),
    "kept by the user": (lambda: between(kept), False),
    "few channels in a group": (lambda: between(lambda net, x: net.own(x), own=conv(8, 8, groups=2)), False),
    "mirrored": (lambda: between(lambda net, x: x + x[:, :, ::-1]), False),
}


def planned_layouts(net, x, plans, target=MATRIX_GPU):
    with posing_as(target) as driver, driver.runtime.intercepting(DryRun()):
        net, x = net(), noise(*x)
        trainer = pz.Trainer(net, lambda y, _: y.sum(), optim.SGD(net.parameters(), 0.1), precision="fp16")
        trainer.step(x, x)
    return plans[-1]["conv"]


@pytest.mark.parametrize("name", MIDDLES)
def test_the_rule(plans, name):
    make, is_last = MIDDLES[name]
    a, b, *_, c, d = planned_layouts(make, (3, 8, 5, 6), plans)
    assert a == Y_LAST and d[0]  # the input is the user's
    assert (b, c) == ((BOTH, BOTH) if is_last else (X_LAST, Y_LAST))


@on_gpu
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.full if "slice" in name else pytest.mark.sweep)
        for name in MIDDLES
    ],
)
def test_results_are_those_of_the_plain_layout(driver, in_float32, plans, name):
    assert_right(MIDDLES[name][0](), normal(3, 8, 5, 6))
    assert plans[-1]["conv"][1][0]


@pytest.mark.sweep
@on_gpu
@pytest.mark.parametrize("training", [True, False])
def test_a_residual_net(driver, in_float32, plans, training):
    assert_right(residual_net().train(training), normal(3, 3, 13, 10))
    assert plans[-1]["conv"] == [Y_LAST, BOTH, BOTH, BOTH]


def trained(net, batches, **options):
    """The losses, and all that the steps have changed."""
    net = copy.deepcopy(net)
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optim.SGD(net.parameters(), 0.1), **options)
    losses = [trainer.step(x, np.arange(len(x)) % 5).get() for x in batches]
    return {"losses": np.array(losses)} | net.state_dict()


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("matrix_driver", "precision"), [("nvidia", "bf16"), ("dot2", "fp16")], indirect=["matrix_driver"]
)
def test_a_step_on_a_matrix_path_changes_the_net_as_one_in_float32_does(matrix_driver, plans, precision):
    net, batches = residual_net(), [normal(4, 3, 13, 10)]
    actual = trained(net, batches, precision=precision, replay=False)
    assert plans[-1]["conv"] == [Y_LAST, BOTH, BOTH, BOTH]
    expected = trained(net, batches, compile=False)
    for name, before in net.state_dict().items():
        change = (expected[name] - before).astype(float)
        error = np.linalg.norm(actual[name] - expected[name])
        assert error <= (0.15 if precision == "bf16" else 0.03) * np.linalg.norm(change) + 1e-3, name


@pytest.mark.full
@pytest.mark.parametrize("driver", ["plain gpu"], indirect=True)
def test_steps_replay_while_the_sizes_change(driver, in_float32, plans, replays):
    sizes = [(9, 13), (10, 13), (11, 13), (12, 13), (13, 13), (14, 13), (9, 13), (9, 14), (9, 15), (9, 16)]
    net, batches = residual_net(), [normal(count, 3, height, 10, seed=count) for count, height in sizes]
    actual = trained(net, batches, replay=True)
    assert len(replays) >= 3
    assert all(each["conv"] == [Y_LAST, BOTH, BOTH, BOTH] for each in plans)
    assert_same_results(actual, trained(net, batches, compile=False), 1e-3)


@pytest.mark.full
@on_gpu
def test_inference_keeps_its_weights_in_order_until_they_change(driver, in_float32):
    net, x = between(lambda net, x: net.own(x), own=conv(8, 8)).eval(), pz.to_device(normal(3, 8, 5, 6))
    fast, seen = pz.compile(net), []
    for factor in 1, None, 2:
        with pz.no_grad():
            if factor:
                net.own.weight *= factor
            with pz.profile() as profile:
                y = fast(x)
            assert_same_results({"y": y.get()}, {"y": net(x).get()})
        seen.append(sum(launch.kernel == "transposes" for launch in profile.launches))
    assert seen == [1, 0, 1]


@pytest.mark.full
@on_gpu
def test_weights_that_are_a_gradient_are_put_in_order_after_they_are_written(driver, in_float32, plans):
    def middle(net, x):
        own = x.detach()
        return x + pz.kernels.conv(
            own, pz.kernels.conv_backward_weights(own, own, (8, 8, 3, 3), padding=1), padding=1
        )

    net = between(lambda net, x: middle(net, net.own(x)), own=conv(8, 8))
    assert_right(net, normal(3, 8, 5, 6))
    assert plans[-1]["conv"][3] == BOTH


def test_saved_images_of_a_loop_of_ones_own_stay_as_they_are(plans):
    with posing_as(MATRIX_GPU) as driver, driver.runtime.intercepting(DryRun()), pz.autocast(np.float16):
        y = pz.compile(between(lambda net, x: x))(noise(3, 8, 5, 6))
    assert y.requires_grad and set(plans[-1]["conv"]) == {NEITHER}


@pytest.mark.parametrize("target", [LARGE_GPU, MATRIX_GPU._replace(schedule="cpu")], ids=["plain", "cpu"])
def test_without_a_matrix_path_nothing_changes(plans, target):
    assert set(planned_layouts(residual_net, (3, 3, 13, 10), plans, target)) == {NEITHER}


def test_the_tuner_finds_the_products_of_a_step():
    with posing_as(MATRIX_GPU) as driver, driver.runtime.intercepting(DryRun()):
        net, x = residual_net(), noise(4, 3, 13, 10)
        with pz.autocast(np.float16):
            found = {each.key for call in observe(net, (x,), False)[0] for each in call.problems}
        trainer = pz.Trainer(net, lambda y, _: y.sum(), optim.SGD(net.parameters(), 0.1), precision="fp16")
        with overriding(driver, table := Overrides()):
            trainer.step(x, x)
    assert any("im2row" in key for key in table.asked) and set(table.asked) <= found


@pytest.mark.full
@on_gpu
def test_the_tuner_knows_their_results(driver, in_float32):
    net = nn.Sequential(nn.Conv2d(3, 8, 1), nn.Conv2d(8, 24, (2, 3), padding=1))
    calls = observe(net, (normal(3, 3, 7, 9),), False)[0]
    own = [call for call in calls if any("im2row" in each.key for each in call.problems)]
    assert len({call.check.name for call in own}) == 3
    for call in own:
        verify(call.check, call.case, call.dtype, driver)


def labels_of(make_call, target):
    with posing_as(target) as driver, driver.runtime.intercepting(dry := DryRun()):
        call = make_call()
        for _ in range(2):
            dry.launches.clear()
            call()
    assert all("#define TRANSPOSED 0" in x.kernel.source for x in dry.launches if x.kernel.function == "map")
    return Counter(launch.kernel.label for launch in dry.launches)


def inference_in_half(name):
    fast, x = pz.compile(getattr(models, name)().eval()), noise(64, 3, 224, 224)

    def call():
        with pz.no_grad(), pz.autocast(np.float16):
            fast(x)

    return call


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("resnet18", "bf16"),
        *(pytest.param(name, "fp16", marks=pytest.mark.full) for name in ("resnet50", "mobilenet_v2")),
        *(pytest.param(name, None, marks=pytest.mark.full) for name in ("resnet50", "mobilenet_v2")),
    ],
)
def test_whole_nets_are_channels_last_from_the_stem_on_in_no_more_launches(plans, name, precision):
    def make_call():
        return (
            classifier(name, 64, 3, 224, 224, precision=precision) if precision else inference_in_half(name)
        )

    labels, passes = labels_of(make_call, MATRIX_GPU), plans[-1]
    assert passes["conv"][0] == Y_LAST and set(passes["conv"][1:]) == {BOTH}
    if precision:
        assert set(passes["conv_backward_data"] + passes["conv_backward_weights"][:-1]) == {BOTH}
    assert labels["transposes"] <= (len(passes["conv"]) // 5 if precision else 0)
    assert not {"transpose", "sort_taps"} & set(labels)
    assert all("mma" in label or "split-K" in label for label in labels if label.startswith("conv"))
    assert labels.total() <= labels_of(make_call, LARGE_GPU).total()
