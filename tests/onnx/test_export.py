import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError
from puzzlelib.onnx import export
from tests.autograd.oracle import assert_close, normal

pytestmark = pytest.mark.usefixtures("any_driver")


class Net(nn.Module):
    def __init__(self, function):
        self.fc, self.function = nn.Linear(4, 3), function

    def forward(self, *inputs):
        return self.function(self, *inputs)


def sizes_of(value):
    return [each.dim_param or each.dim_value for each in value.type.tensor_type.shape.dim]


USES_OF_THE_BATCH = {
    "reshape": lambda net, x: net.fc(x.reshape(len(x), 2, 2).transpose(0, 2, 1).reshape(len(x), 4)),
    "two sizes": lambda net, x: (x @ x.T).reshape(len(x), len(x), 1),
    "state": lambda net, x: pz.cat([net.fc(x), pz.ones((len(x), 2))], 1),
    "number": lambda net, x: x / len(x) - x.mean(0),
    "picking": lambda net, x: x[pz.arange(len(x)), x.argmax(1)],
    "mask": lambda net, x: net.fc(x[x[:, 0] > -9])[:, 1],
    "slice": lambda net, x: pz.where(x[1:] > 0, x[:-1], 0),
}


@pytest.mark.parametrize("name", USES_OF_THE_BATCH)
def test_the_batch_is_free(tmp_path, name):
    net, path = Net(USES_OF_THE_BATCH[name]), tmp_path / "net.onnx"
    pz.to_onnx(pz.compile(net), path, normal(1, 4), metadata={"note": "ü"})
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert sizes_of(model.graph.input[0]) == ["batch", 4] and model.metadata_props[0].value == "ü"
    for batch in 2, 9:
        x = normal(batch, 4)
        expected = net(pz.to_device(x)).get()
        assert_close(pz.to_device(ReferenceEvaluator(model).run(None, {"input": x})[0]), expected)
        assert_close(pz.from_onnx(path)(x), expected)
    assert net.training


def in_place(net, x):
    y = pz.zeros((len(x), 4))
    y[:, 1:] = x[:, 1:]
    return y


@pytest.mark.parametrize(
    ("function", "texts"),
    [
        (
            lambda net, x: nn.KMaxPool(2, 1)(x) + nn.SubtractMean(3)(x[:, None]).sum(),
            ["kmax_pool", "subtract_mean"],
        ),
        (lambda net, x: kernels.softmax(x.detach()) + 1, ["raw kernel"]),
        (in_place, ["a write in place"]),
        (lambda net, x: x + pz.randint(4), ["drawing random numbers"]),
        (lambda net, x: x.cumprod(1) + (x + 1).multinomial(4), ["running_product", "without replacement"]),
        (lambda net, x: x[x > 0], ["nothing is selected"]),
        (lambda net, x: x.sum() / len(x[x == 0]), ["the number of elements that a mask"]),
        (lambda net, x: x[x == 0] + x.reshape(-1), ["the number of elements that a mask"]),
        (lambda net, x: x if float(x.sum()) > 0 else -x, ["reading on the host"]),
        (lambda net, x: pz.stack(list(x)), ["the batch size changes its operations"]),
        (lambda net, x: x * len(x) ** 2, ["the batch size changes a constant"]),
    ],
)
def test_what_cannot_be_followed_is_refused(tmp_path, function, texts):
    with pytest.raises(ArgumentError) as caught:
        pz.to_onnx(Net(function), tmp_path / "net.onnx", np.zeros((2, 4)))
    assert all(text in str(caught.value) for text in texts)
    assert not list(tmp_path.iterdir())


def test_fixed_sizes_and_large_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_MOST_INLINE_BYTES", 1000)
    net, x = nn.Linear(40, 30), normal(2, 40)
    pz.to_onnx(net, tmp_path / "net.onnx", x, batch_axis=None)
    assert (tmp_path / "net.onnx.data").stat().st_size == net.weight.nbytes
    assert sizes_of(onnx.load(tmp_path / "net.onnx").graph.output[0]) == [2, 30]
    again = pz.from_onnx(tmp_path / "net.onnx")
    assert list(again.state_dict()) == ["weight", "bias"]
    assert_close(again(x), net(pz.to_device(x)).get())


def test_a_loop_over_the_examples_batch_is_refused(any_driver, tmp_path):
    class Chunked(nn.Module):
        def forward(self, x):
            return pz.cat([x[start : start + 8] * 2 for start in range(0, len(x), 8)])

    with pytest.raises(pz.PuzzleError, match="batch size changes"):
        pz.to_onnx(Chunked(), tmp_path / "a.onnx", np.ones((12, 3), np.float32))
