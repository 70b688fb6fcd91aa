import copy
import os

import numpy as np
import onnx
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib.errors import ArgumentError, FormatError
from tests.autograd.oracle import assert_close, normal
from tests.onnx.graphs import save_text

pytestmark = pytest.mark.usefixtures("any_driver")

LINEAR = "g (float[N, 4] x) => (float[N, 3] y) { y = Gemm <transB = 1> (x, w) }"
WEIGHT = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_an_imported_net_trains_and_keeps_its_names(tmp_path):
    text = """g (float[N, 2, 2] x) => (float[N, 3] y) {
        first = Constant <value_ints = [0]> ()
        rest = Constant <value_ints = [-1]> ()
        sizes = Shape (x)
        batch = Gather (sizes, first)
        shape = Concat <axis = 0> (batch, rest)
        rows = Reshape (x, shape)
        scaled = Mul (rows, factor)
        y = Gemm <transB = 1> (scaled, "fc.weight", "fc.train")
    }"""
    weights = {
        "fc.weight": WEIGHT / 10,
        "fc.train": np.zeros(3, np.float32),
        "factor": np.array(2, np.float32),
    }
    net = pz.from_onnx(save_text(tmp_path / "net.onnx", text, **weights))
    assert list(net.state_dict()) == ["fc.weight", "fc.train_"]
    x, labels = normal(6, 2, 2), np.arange(6) % 3
    assert_close(copy.deepcopy(net)(x=x), 2 * x.reshape(6, 4) @ WEIGHT.T / 10)
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optim.Adam(net.parameters(), lr=0.1))
    with pytest.warns(UserWarning, match="net.onnx may not train as") as caught:
        losses = [float(trainer.step(x, labels)) for _ in range(20)]
    assert len(caught) == 1
    assert losses[-1] < losses[0] / 2
    with pytest.raises(ArgumentError, match=r"expected the inputs \('x',\)"):
        net(z=x)
    with pytest.raises(ArgumentError, match="Gemm 'node 7'"):
        net(normal(6, 2, 3))


def test_only_training_warns_of_what_an_exporter_may_have_done(tmp_path):
    net, x = pz.from_onnx(save_text(tmp_path / "net.onnx", LINEAR, w=WEIGHT)), pz.to_device(normal(6, 4))
    y = net(x)
    net.requires_grad_(False)(x)
    net.backward(y.detach())
    net.requires_grad_().eval()
    with pytest.warns(UserWarning, match="folded batch norms.*merged weights.*untied"):
        net(x).backward(y.detach())
    net(x).backward(y.detach())
    assert_close(net.w.grad, 2 * y.get().T @ x.get())


def test_all_that_is_unsupported_is_listed_at_once(tmp_path):
    text = """g (float[2] x, int64[2] n, string[1] s) => (float[2] y) {
        a = Det (x)
        b = Det (a)
        c = other.Relu (b)
        d = Sqrt (n)
        e = Cast <to = 17> (c)
        f = Resize <mode = "lanczos"> (x)
        y = LSTM <input_forget = 1> (x, x, x)
    }"""
    with pytest.raises(FormatError) as caught:
        pz.from_onnx(save_text(tmp_path / "net.onnx", text))
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "an input of the type STRING (s)",
        "Det (node 0 and 1 more)",
        "other.Relu (node 2)",
        "Sqrt with int64 inputs (node 3)",
        "Cast with the type FLOAT8E4M3FN (node 4)",
        "Resize with mode='lanczos' (node 5)",
        "LSTM with input_forget=1 (node 6)",
    ]


@pytest.mark.parametrize("opset", [0, 999])
def test_an_opset_that_may_mean_something_else(tmp_path, opset):
    with pytest.raises(FormatError, match=f"opset {opset}"):
        pz.from_onnx(save_text(tmp_path / "net.onnx", LINEAR, opset, w=WEIGHT))


def with_external_data(folder, location, **entries):
    folder.mkdir(exist_ok=True)
    model = onnx.load(save_text(folder / "net.onnx", LINEAR, w=WEIGHT))
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    return folder / "net.onnx"


def test_external_data_comes_from_the_models_folder_alone(tmp_path):
    folder = tmp_path / "model"
    (folder / "weights").mkdir(parents=True)
    (folder / "weights" / "w.bin").write_bytes(b"head" + WEIGHT.tobytes())
    (tmp_path / "secret.bin").write_bytes(WEIGHT.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "secret.bin")
    os.mkfifo(folder / "pipe")
    assert (pz.from_onnx(with_external_data(folder, "weights/w.bin", offset=4)).w.get() == WEIGHT).all()
    for location in "../secret.bin", tmp_path / "secret.bin", "link.bin":
        with pytest.raises(FormatError, match="outside the model's folder"):
            pz.from_onnx(with_external_data(folder, location))
    for location, entries, text in (
        ("weights/w.bin", {"offset": 8}, "which are not there"),
        ("weights/w.bin", {"length": 10**12}, "which are not there"),
        ("gone.bin", {}, "gone.bin does not exist"),
        ("pipe", {}, "not a regular file"),
    ):
        with pytest.raises(pz.PuzzleError, match=text):
            pz.from_onnx(with_external_data(folder, location, **entries))


def in_a_hubs_cache(cache, shared=()):
    """The files named in `shared` have a second link, into the store that all repositories have in common."""
    repository = cache / "models--owner--name"
    folder = repository / "snapshots" / "revision" / "onnx"
    (repository / "blobs").mkdir(parents=True)
    folder.mkdir(parents=True)
    path = with_external_data(folder, "net.data")
    (folder / "net.data").write_bytes(WEIGHT.tobytes())
    for name, digest in ("net.onnx", "aa11"), ("net.data", "bb22"):
        blob = (folder / name).rename(repository / "blobs" / digest)
        (folder / name).symlink_to(f"../../../blobs/{digest}")
        if name in shared:
            (cache / "blobs" / digest[:2]).mkdir(parents=True)
            blob.rename(cache / "blobs" / digest[:2] / digest)
            blob.symlink_to(f"../../blobs/{digest[:2]}/{digest}")
    return path


@pytest.mark.parametrize("shared", [(), ("net.data",), ("net.onnx",), ("net.onnx", "net.data")], ids=str)
def test_a_model_in_a_hubs_cache(tmp_path, monkeypatch, shared):
    (tmp_path / "disk").mkdir()
    (tmp_path / "hub").symlink_to("disk")
    path = in_a_hubs_cache(tmp_path / "hub", shared)
    monkeypatch.chdir(path.parent)
    for each in path, str(path), path.name:
        assert (pz.from_onnx(each).w.get() == WEIGHT).all()


@pytest.mark.parametrize("secret", ["secret", "hub/token", "hub/models--other--name/blobs/cc33"])
def test_no_link_leads_out_of_a_hubs_blobs(tmp_path, secret):
    path = in_a_hubs_cache(tmp_path / "hub", ["net.onnx"])
    (tmp_path / secret).parent.mkdir(parents=True, exist_ok=True)
    blob = path.with_name("net.data").resolve()
    blob.symlink_to(blob.rename(tmp_path / secret))
    with pytest.raises(FormatError, match="outside the model's folder"):
        pz.from_onnx(path)


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    blob = with_external_data(tmp_path / "store", "net.data")
    (tmp_path / "store" / "hash").write_bytes(WEIGHT.tobytes())
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "net.onnx").symlink_to(blob)
    (tmp_path / "links" / "net.data").symlink_to("../store/hash")
    assert (pz.from_onnx(tmp_path / "links" / "net.onnx").w.get() == WEIGHT).all()


@pytest.mark.full
@pytest.mark.parametrize(
    "kind", ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Tan", "Erf", "Floor"]
)
def test_the_gradients_of_built_in_functions(tmp_path, kind):
    net = pz.from_onnx(
        save_text(tmp_path / "net.onnx", f"g (double[5] x) => (double[5] y) {{ y = {kind} (x) }}")
    )
    assert pz.gradcheck(net, pz.to_device(np.linspace(0.1, 0.8, 5) + (kind == "Acosh")))
