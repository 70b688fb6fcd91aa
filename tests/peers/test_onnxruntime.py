"""Our exports in onnxruntime, and others' exports here."""

import warnings

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx.reference import ReferenceEvaluator

import puzzlelib as pz
from puzzlelib import models
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, normal

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]


def run_theirs(path, *inputs):
    import onnxruntime

    model = onnx.load(path, load_external_data=False)
    if any(node.op_type == "DeformConv" for node in model.graph.node):
        session = ReferenceEvaluator(str(path))
    else:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, dict(zip((each.name for each in model.graph.input), inputs, strict=True)))


def flat(outputs):
    return [leaf for each in outputs for leaf in flat(each)] if isinstance(outputs, tuple) else [outputs]


def assert_match(ours, theirs):
    for mine, other in zip((each for each in flat(ours) if each is not None), theirs, strict=True):
        assert other.std() > 0
        np.testing.assert_allclose(
            mine.get(), other, rtol=0, atol=1e-4 * np.abs(other).max(), equal_nan=False
        )


def check_export(net, path, *inputs, back=True, **options):
    with pz.no_grad():
        for name, tensor in net._stored_tensors().items():  # so that none hides behind a 0 or a 1
            if tensor.dtype.kind == "f" and tensor.ndim == 1:
                tensor += pz.to_device(np.abs(normal(tensor.size, seed=len(name))) / 10)
        pz.to_onnx(net, path, inputs, **options)
        onnx.checker.check_model(path, full_check=True)
        theirs = run_theirs(path, *inputs)
        assert_match(net.eval()(*map(pz.to_device, inputs)), theirs)
        if back:
            assert_match(pz.from_onnx(path)(*inputs), theirs)


SMALL = {
    "cnn": {"in_channels": 3, "image_size": 32},
    "lenet": {"in_channels": 3, "image_size": 32},
    "mlp": {"in_features": 3 * 32 * 32},
    "mobilenet_v2": {"width_mult": 0.25},
    "unet": {"width": 4, "depth": 2},
    "vit": {"image_size": 32, "patch_size": 8, "width": 32, "depth": 2, "num_heads": 2},
}


@pytest.mark.parametrize("name", models.__all__)
def test_every_model_exports(name, tmp_path):
    x = normal(2, 3, *((30, 35) if name == "unet" else (32, 32)))
    check_export(
        getattr(models, name)(10, **SMALL.get(name, {})), tmp_path / "net.onnx", x, back="vgg" not in name
    )


class Call(nn.Module):
    def __init__(self, layer, function):
        self.layer, self.function = layer, function

    def forward(self, *inputs):
        return self.function(self.layer, *inputs)


IMAGES, STEPS = normal(2, 4, 9, 8), normal(2, 5, 6)
HIDDEN = np.arange(5) >= np.array([[5], [2]])
LAYERS = {
    "lstm": lambda: (nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True), STEPS),
    "gru with lengths": lambda: (
        Call(nn.GRU(6, 4, batch_first=True, bias=False), lambda gru, x, n: gru(x, lengths=n)),
        *(STEPS, np.array([5, 2])),
    ),
    "rnn with a state": lambda: (
        Call(nn.RNN(6, 4, 2, "relu", batch_first=True), lambda rnn, x: rnn(x, pz.ones((2, len(x), 4)))),
        STEPS,
    ),
    "encoder": lambda: (
        Call(
            nn.TransformerEncoderLayer(6, 2, 8, batch_first=True),
            lambda layer, x, hidden: layer(x, src_key_padding_mask=hidden, is_causal=True),
        ),
        *(STEPS, HIDDEN),
    ),
    "attention with its weights": lambda: (
        Call(nn.MultiheadAttention(6, 2, batch_first=True), lambda layer, x: layer(x, x.tanh(), x * x)),
        STEPS,
    ),
    "attention with separate projections": lambda: (
        Call(
            nn.MultiheadAttention(6, 2, bias=False, kdim=4, batch_first=True),
            lambda layer, x: layer(x, x[..., :4], x, need_weights=False)[0],
        ),
        STEPS,
    ),
    "embedding": lambda: (
        nn.Sequential(nn.Embedding(7, 4), nn.RMSNorm(4), nn.LogSoftmax(1)),
        HIDDEN + np.arange(5),
    ),
    "windows": lambda: (
        nn.Sequential(
            *(nn.Conv2d(4, 6, (3, 2), padding="same", groups=2, padding_mode="reflect"), nn.GroupNorm(2, 6)),
            *(nn.ConvTranspose2d(6, 4, 3, 2, 1, 1), nn.PReLU(4), nn.MaxPool2d(3, 2, ceil_mode=True)),
            *(nn.InstanceNorm2d(4, affine=True), nn.AvgPool2d(3, 1, 1, count_include_pad=False)),
            *(nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.LocalResponseNorm(3, alpha=0.5)),
            *(nn.Upsample(size=(20, 7)), nn.AdaptiveAvgPool2d((3, 4)), nn.ConstantPad2d((1, 0, 2, 1), 0.5)),
        ),
        IMAGES,
    ),
    "activations": lambda: (
        nn.Sequential(
            *(nn.GroupLinear(5, 6, 4), nn.LeakyReLU(0.2), nn.GELU("tanh"), nn.ELU(0.7), nn.SiLU()),
            *(nn.Softplus(2, 1), nn.Tanh(), nn.Hardtanh(0.2, 0.7), nn.Softmax(2)),
        ),
        STEPS,
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_export(name, tmp_path):
    net, *inputs = LAYERS[name]()
    check_export(net, tmp_path / "net.onnx", *inputs)


def test_a_half_net_keeps_its_float32_statistics_and_numbers(tmp_path):
    norm, path, x = nn.BatchNorm1d(5), tmp_path / "net.onnx", (1000 * STEPS).astype(np.float16)
    norm.running_var.fill(1e6)
    net = Call(nn.Sequential(nn.PReLU(), norm), lambda layers, x: (layers(x), x / 100_000)).half().eval()
    pz.to_onnx(net, path, x)
    for ours, theirs in zip(net(pz.to_device(x)), run_theirs(path, x), strict=True):
        assert theirs.dtype == np.float16
        assert_close(theirs, ours.get(), 2e-3)


def test_half_attention_has_float32_scores_in_a_runtime_that_computes_in_half(tmp_path):
    net = Call(
        nn.MultiheadAttention(6, 2, batch_first=True), lambda layer, x: layer(x, x, x, need_weights=False)[0]
    )
    path, x = tmp_path / "net.onnx", (1000 * STEPS).astype(np.float16)
    pz.to_onnx(net.half().eval(), path, x)
    assert_close(ReferenceEvaluator(str(path)).run(None, {"input": x})[0], net(pz.to_device(x)).get(), 2e-3)


def test_a_batch_on_the_second_axis(tmp_path):
    check_export(nn.LSTM(6, 4), tmp_path / "net.onnx", STEPS, batch_axis=1)


def test_a_deformable_net_exports(tmp_path):
    layer = nn.ModulatedDeformConv2dPack(4, 2, 3, stride=2, padding=1, deform_groups=2)
    pz.kernels.fill_normal(layer.conv_offset.weight.detach(), std=0.2)
    check_export(nn.Sequential(layer, nn.ReLU()), tmp_path / "net.onnx", IMAGES)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "lstm"])
def test_pytorchs_exports_import(torch, torch_models, name, dynamo, tmp_path):
    class TorchTagger(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = (
                torch.nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True),
                torch.nn.Linear(8, 3),
            )

        def forward(self, x):
            return self.head(self.lstm(x)[0])

    torch.manual_seed(0)
    theirs, x = (
        (TorchTagger(), STEPS) if name == "lstm" else (getattr(torch_models, name)(), normal(2, 3, 32, 32))
    )
    with torch.no_grad():
        for _ in range(30 * (name != "lstm")):  # statistics that keep the signal alive
            theirs(torch.randn(4, 3, 32, 32))
    free = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": [0]}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            theirs.eval(), (torch.tensor(x),), tmp_path / "net.onnx", input_names=["x"], dynamo=dynamo, **free
        )
    net, x = pz.from_onnx(tmp_path / "net.onnx"), np.concatenate([x, -x[:1]])
    y = net(pz.to_device(x))
    assert_match(y, [theirs(torch.tensor(x)).detach().numpy()])
    if name != "mobilenet_v2":
        with pytest.warns(UserWarning, match="folded batch norms"):
            (y * y).sum().backward()
        assert all(np.abs(each.grad.get()).max() > 0 for each in net.parameters())


def test_a_sentence_encoder_imports():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokens = np.array([[101, 7592, 2088, 2003, 2307, 102], [101, 4937, 102, 0, 0, 0]])
    inputs = tokens, (tokens > 0).astype(np.int64), np.zeros_like(tokens)
    with pz.no_grad():
        assert_match(pz.from_onnx(path)(*inputs), run_theirs(path, *inputs))
