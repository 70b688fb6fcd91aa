"""Exports at every pair of small sizes. One file holds many layers, each with an input of its own."""

import itertools

import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import puzzlelib as pz
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, normal
from tests.peers.test_onnxruntime import run_theirs

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]


class SideBySide(nn.Module):
    def __init__(self, layers):
        self.layers = layers

    def forward(self, *inputs):
        return tuple(layer(x) for layer, x in zip(self.layers, inputs, strict=True))


def check(cases, path, by_reference=False):
    """A case is a layer and its input's spatial sizes."""
    net, inputs = SideBySide([layer for layer, _ in cases]), tuple(normal(1, 2, *sizes) for _, sizes in cases)
    pz.to_onnx(net, path, inputs, batch_axis=None)
    onnx.checker.check_model(path, full_check=True)
    again = pz.from_onnx(path)
    with pz.no_grad():
        expected = [each.get() for each in net(*map(pz.to_device, inputs))]
        results = {"onnxruntime": run_theirs(path, *inputs), "import": again(*inputs)}
    if by_reference:
        named = dict(zip(again.input_names, inputs, strict=True))
        results["reference"] = ReferenceEvaluator(str(path)).run(None, named)
    for runtime, outputs in results.items():
        for (layer, sizes), got, wanted in zip(cases, outputs, expected, strict=True):
            assert_close(got, wanted, 1e-4, name=f"{layer} of {sizes} in {runtime}")


PAIRS = [*itertools.product(range(1, 13), repeat=2), (26, 88), (30, 58), (14, 46), (2, 82), (94, 2)]
FACTORS = 0.3, 0.5, 0.7, 1.1, 1.125, 4 / 3, 1.5, 1.7, 2, 2.3, 41
MODES = {"nearest": None, "nearest-exact": None, "area": None, "linear": False, "aligned": True}


@pytest.mark.parametrize("name", MODES)
def test_resizing(name, tmp_path):
    how = {"mode": "linear" if name == "aligned" else name, "align_corners": MODES[name]}
    cases = [(nn.Upsample(after, **how), (before,)) for before, after in PAIRS]
    cases += [
        (nn.Upsample(scale_factor=factor, **how), (size,))
        for size, factor in itertools.product((4, 5, 7, 10, 30, 90), FACTORS)
    ]
    check(cases, tmp_path / "net.onnx", by_reference=True)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear"])
def test_each_axis_is_resized_by_its_own_rule(mode, tmp_path):
    cases = [(nn.Upsample((88, 8), mode=mode), (26, 4)), (nn.Upsample((5, 46), mode=mode), (5, 14))]
    cases += [(nn.Upsample(None, factors, mode), (5, 90)) for factors in ((1.1, 2), (2, 0.7), (1.1, 1.01))]
    check(cases, tmp_path / "net.onnx")


def test_doubling_stays_one_resize_of_any_length(tmp_path):
    net, path, x = nn.Upsample(scale_factor=2), tmp_path / "net.onnx", normal(1, 2, 11)
    pz.to_onnx(net, path, x[..., :2], batch_axis=2)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["Resize", "Identity"]
    assert_close(run_theirs(path, x)[0], x.repeat(2, 2), 0)


@pytest.mark.parametrize("kind", ["Avg", "Max"])
def test_adaptive_pooling(kind, tmp_path):
    lines, images = (getattr(nn, f"Adaptive{kind}Pool{rank}d") for rank in (1, 2))
    cases = [(lines(after), (before,)) for before, after in PAIRS]
    check([*cases, (images((3, 4)), (7, 8)), (images((None, 3)), (2, 5))], tmp_path / "net.onnx")


@pytest.mark.parametrize(
    "layer",
    [
        nn.MaxPool2d(3, 3, 1, ceil_mode=True),
        nn.AvgPool2d(3, 3, 1, ceil_mode=True),
        nn.AvgPool2d(3, 3, 1, ceil_mode=True, count_include_pad=False),
    ],
    ids=["max", "mean", "mean without padding"],
)
def test_ceil_mode_may_add_a_window_on_one_axis_and_none_on_another(layer, tmp_path):
    check([(layer, sizes) for sizes in itertools.product(range(1, 8), repeat=2)], tmp_path / "net.onnx")


@pytest.mark.parametrize("kind", [nn.ReflectionPad1d, nn.ReplicationPad1d, nn.ZeroPad1d])
def test_padding_that_crops_the_other_end(kind, tmp_path):
    widths = [pair for pair in itertools.product(range(-3, 4), repeat=2) if sum(pair) > -4]
    check([(kind(pair), (4,)) for pair in widths], tmp_path / "net.onnx")
