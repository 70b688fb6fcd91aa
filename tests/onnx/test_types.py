"""bfloat16, int16 and bool results, in both directions."""

import numpy as np
import onnx
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, assert_same, normal
from tests.compiler.twins import Net

pytestmark = pytest.mark.usefixtures("any_driver")


def through_onnx(net, path, x):
    pz.to_onnx(net, path, x)
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    return model, pz.from_onnx(path)


def test_bfloat16(tmp_path):
    net = Net(lambda net, x: net.fc(x).sin() * 3, fc=nn.Linear(4, 3))._convert(np.dtype(pz.bfloat16))
    x = normal(2, 4).astype(pz.bfloat16)
    model, again = through_onnx(net, tmp_path / "net.onnx", x)
    assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16
    assert_same(again.fc.weight.get().view(np.uint16), net.fc.weight.get().view(np.uint16))
    y = again(x)
    assert y.dtype == pz.bfloat16
    assert_close(y.get().astype(np.float32), net(pz.to_device(x)).get(), 2**-6)


def test_int16(tmp_path):
    x = np.int16([[-150, 3, 70], [9, -2, 181]])
    _, again = through_onnx(Net(lambda net, x: (x**2 - x).max(1)), tmp_path / "net.onnx", x)
    assert_same(again(x), (x**2 - x).max(1))


def test_operations_without_a_gradient(tmp_path):
    net = Net(lambda net, x: x.isfinite().all(1) & ~(x > 1).any(1))
    _, again = through_onnx(net, tmp_path / "net.onnx", normal(2, 2))
    assert_same(again(np.float32([[0, 1], [0, np.nan], [2, 0], [-np.inf, 0]])), [True, False, False, False])
