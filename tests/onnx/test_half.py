"""Graphs whose results and gradients fit half, while what lies between their operators does not.

The right values are those of the same graph in float64.
"""

import contextlib

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib.onnx.parsing import ParsedGraph
from puzzlelib.onnx.reading import read_model
from puzzlelib.onnx.step import Precision
from tests.autograd.oracle import assert_close, assert_same, leaf
from tests.onnx.graphs import save_text

pytestmark = [
    pytest.mark.usefixtures("any_driver"),
    pytest.mark.filterwarnings("ignore:.*folded batch norms"),
]

TYPES = {"float16": np.float16, "float": np.float32, "double": np.float64}
CONSTANTS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "eps": 2.0**-20, "small": 2.0**-10}
WEIGHTS = {
    "eye": np.eye(4),
    "gain": [1, 2, 0.5, 1],
    "window": np.full((1, 1, 2), 0.25),
    "unit": [1],
    "zero": [0],
    "large": 256 * np.eye(4),
}
LARGE, TINY, HUGE = [400, 0, 3, -700], [2e-5, -6e-5, 1e-4, 0], [60000, 50000, 55000, -60000]
CENTRED = "m = ReduceMean <axes = [-1]> (x)  d = Sub (x, m)"
SCALED = "v = ReduceMean <axes = [-1]> (q)  e = Add (v, eps)  s = Sqrt (e)"
LAYER_NORM = f"{CENTRED}  q = Pow (d, two)  {SCALED}  y = Div (d, s)"

# The graph, its input, and the size of the output's gradient.
CASES = {
    "layer norm": (LAYER_NORM, LARGE, 100),
    "layer norm, far from the mean": (LAYER_NORM, HUGE, 10000),
    "rms norm": (f"q = Mul (x, x)  {SCALED}  r = Reciprocal (s)  y = Mul (x, r)", LARGE, 100),
    "ReduceL2": ("y = ReduceL2 <axes = [-1]> (x)", LARGE, 1),
    "ReduceL2 of small values": ("y = ReduceL2 <axes = [-1]> (x)", TINY, 1),
    "LpNormalization": ("y = LpNormalization (x)", LARGE, 100),
    "Mean": ("y = Mean (x, x, x)", HUGE, 1),
    "a sum that is halved": ("s = Add (x, x)  t = Identity (s)  y = Mul (t, half)", HUGE, 1),
    "a sum that is undone": ("s = Add (x, x)  y = Sub (s, x)", HUGE, 1),
    "LpNormalization by sums": ("y = LpNormalization <p = 1> (x)", HUGE, 10000),
    "MeanVarianceNormalization": ("y = MeanVarianceNormalization <axes = [2]> (x)", LARGE, 100),
    "LayerNormalization of a sum": ("s = Add (x, x)  y = LayerNormalization (s, gain)", HUGE, 10000),
    "InstanceNormalization": ("y = InstanceNormalization (x, unit, zero)", HUGE, 10000),
    "BatchNormalization in training": (
        "n, m, y = BatchNormalization <training_mode = 1, momentum = 0.99> (x, unit, zero, zero, unit)",
        *(LARGE, 0),
    ),
    "LRN": ("y = LRN <size = 1, alpha = 1.0, beta = 0.25> (x)", LARGE, 10),
    "normalize": ("n = ReduceL2 <axes = [-1]> (x)  c = Clip (n, eps)  y = Div (x, c)", HUGE, 10000),
    "ReduceSumSquare": ("s = ReduceSumSquare (x)  y = Sqrt (s)", LARGE, 1),
    "ReduceL1": ("s = ReduceL1 (x)  y = Mul (s, small)", HUGE, 1),
    "ReduceLogSum": ("y = ReduceLogSum (x)", HUGE, 10000),
    "ReduceLogSumExp": ("y = ReduceLogSumExp (x)", HUGE, 1),
    "ReduceProd": ("y = ReduceProd (x)", [300, 0.01, 400, 0.02], 1),
    "Sum": ("n = Neg (x)  y = Sum (x, x, n)", HUGE, 1),
    "LpPool": ("y = LpPool <kernel_shape = [2], p = 3> (x)", LARGE, 1),
    "AveragePool": ("y = AveragePool <kernel_shape = [3], pads = [1, 0]> (x)", HUGE, 1),
    "GlobalAveragePool": ("q = Mul (x, x)  m = GlobalAveragePool (q)  y = Sqrt (m)", LARGE, 1),
    "Resize": (
        'n = Constant <value_ints = [1, 1, 7]> ()  y = Resize <mode = "cubic"> (x, "", "", n)',
        *([65000, 65000, 65000, 65000], 1),
    ),
    "softmax": ("e = Exp (x)  s = ReduceSum (e)  y = Div (e, s)", [20, 19, 21, 3], 1),
    "softplus": ("e = Exp (x)  s = Add (e, one)  y = Log (s)", [20, -1, 30, 3], 1),
    "cross-entropy": ("p = Softmax (x)  y = Log (p)", [20, -1, 30, 3], 1),
    "logistic loss": ("p = Sigmoid (x)  y = Log (p)", [-20, -1, -30, 3], 1),
    "squared error": ("q = Pow (x, two)  y = ReduceMean (q)", [400, 0, 3, -7], 1),
    "gelu": ("c = Pow (x, three)  t = Tanh (c)  y = Mul (x, t)", LARGE, 1000),
    "Swish": ("y = Swish (x)", LARGE, 1000),
    "Mish": ("y = Mish (x)", LARGE, 1000),
    "Celu": ("y = Celu <alpha = 0.5> (x)", HUGE, 1),
    "Softsign": ("y = Softsign (x)", [400, 300, 500, -700], 10000),
    "Asinh": ("y = Asinh (x)", [400, 300, 500, -700], 1),
    "Acosh": ("y = Acosh (x)", [400, 300, 500, 700], 1),
    "Atan": ("y = Atan (x)", [400, 300, 500, -700], 1000),
    "attention": (
        "k = Transpose <perm = [0, 2, 1]> (x)  s = MatMul (k, x)  y = Mul (s, small)",
        *(LARGE, 1),
    ),
    "Gemm": ("r = Flatten (x)  y = Gemm <alpha = 0.001> (r, large)", LARGE, 1),
    "a convolution of squares and a number": (
        "q = Mul (x, x)  e = Add (q, eps)  s = Conv (e, window)  y = Sqrt (s)",
        LARGE,
        1,
    ),
    "a convolution of squares": ("q = Mul (x, x)  s = Conv (q, window)  y = Sqrt (s)", LARGE, 1),
    "a cast that changes nothing": (
        "q = Mul (x, x)  c = CastLike (q, x)  y = Sqrt (c)",
        [400, 1, 3, -700],
        1,
    ),
}


def imported(folder, body, kind, opset=None):
    """With a product by the identity in front, so that `x` is half in mixed precision."""
    opset = opset or (24 if "Swish" in body or "Mish" in body else 17)
    used = {name: np.array(each, TYPES[kind]) for name, each in (CONSTANTS | WEIGHTS).items() if name in body}
    text = f"g ({kind}[N, 1, 4] input) => ({kind} y) {{ x = MatMul (input, eye)  {body} }}"
    net = pz.from_onnx(
        save_text(folder / "net.onnx", text, opset, **used | {"eye": np.eye(4, dtype=TYPES[kind])})
    )
    return net.requires_grad_(False)


def forward_and_backward(net, x, size, precision=contextlib.nullcontext):
    x = leaf(x)
    with precision():
        y = net(x)
    if not size:
        return y.get(), np.zeros(())
    y.backward(pz.to_device(size * np.float16([1, -0.5, 0.25, 0.75] * 4)[: y.size].reshape(y.shape), y.dtype))
    return y.get(), x.grad.get()


def test_a_norm_that_is_written_out(tmp_path):
    text = f"g (float16[1, 4] x) => (float16[1, 4] y) {{ {LAYER_NORM} }}"
    path = save_text(tmp_path / "net.onnx", text, 17, two=np.float16(2), eps=np.float16(0))
    y = pz.from_onnx(path)(np.float16([LARGE]))
    assert y.dtype == np.float16
    assert_close(y[0], (LARGE - np.mean(LARGE)) / np.std(LARGE), 1e-3)


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_what_fits_half_does_not_overflow(tmp_path, name):
    body, values, size = CASES[name]
    x = np.float16(values).reshape(1, 1, 4)
    expected = forward_and_backward(imported(tmp_path, body, "double"), x.astype(np.float64), size)
    results = {
        "a half graph": forward_and_backward(imported(tmp_path, body, "float16"), x, size),
        "half()": forward_and_backward(imported(tmp_path, body, "float").half(), x, size),
        "mixed": forward_and_backward(
            imported(tmp_path, body, "float"), x.astype(np.float32), size, lambda: pz.autocast(np.float16)
        ),
    }
    assert results["a half graph"][0].dtype == results["half()"][0].dtype == np.float16
    for how, pair in results.items():
        for got, wanted, what in zip(pair, expected, ("output", "gradient"), strict=True):
            assert_close(got, wanted, 2e-3, name=f"the {what} of {how}")


@pytest.mark.full
def test_a_half_trainer_gets_the_loss_of_a_float_one(tmp_path):
    x, losses = np.float32(LARGE).reshape(1, 1, 4), []
    for precision in "fp32", "fp16":
        net = imported(tmp_path, f"{LAYER_NORM.replace('y =', 'n =')}  y = MatMul (n, eye)", "float")
        optimizer = optim.SGD(net.requires_grad_().parameters(), 0)
        losses.append(pz.Trainer(net, costs.MSELoss(), optimizer, precision=precision).step(x, x * 0).get())
    assert_close(losses, [1, 1], 2e-3)


@pytest.mark.full
def test_a_norm_of_zeros_has_a_gradient_of_zero(tmp_path):
    net = imported(tmp_path, "y = ReduceL2 <axes = [-1]> (x)", "float")
    assert_same(
        forward_and_backward(net, np.zeros((1, 1, 4), np.float32), 1)[1], np.zeros((1, 1, 4), np.float32)
    )


def test_a_residual_net_stays_half(tmp_path):
    text = """g (float16[N, 1, 4] x) => (float16[N, 1, 1] y) {
        a = Conv (x, w)  b = BatchNormalization (a, one, one, one, one)  c = Add (b, x)  d = Relu (c)
        e = Conv (d, w)  f = Add (e, d)  g = Relu (f)  y = ReduceMean <axes = [2]> (g) }"""
    path = save_text(tmp_path / "net.onnx", text, 17, w=np.ones((1, 1, 1), "e"), one=np.ones(1, "e"))
    steps = ParsedGraph(read_model(path), path).steps
    assert [step.kind for step in steps if step.precision is Precision.WIDE] == ["ReduceMean"]
    assert [step.kind for step in steps if step.precision is Precision.OF_LAYERS] == ["Conv", "Conv"]
