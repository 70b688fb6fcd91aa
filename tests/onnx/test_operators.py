"""What the node tests of the onnx package leave out: gradients, scopes, seeds and old operator sets."""

import copy

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, FormatError, OutOfRangeError
from puzzlelib.onnx.operators import vision
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal
from tests.onnx.graphs import save_text

pytestmark = [pytest.mark.usefixtures("any_driver"), pytest.mark.filterwarnings("ignore:.*may not train as")]


@pytest.fixture
def load(tmp_path):
    return lambda *args, **weights: pz.from_onnx(save_text(tmp_path / "net.onnx", *args, **weights))


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (6, "y = Relu(x)", [1, 2, 3, 4]),
        (
            17,
            "i = Cast<to=7>(x)  n = Constant<value=int64 {-2}>()  q = Div(i, n)  y = Cast<to=1>(q)",
            [0, -1, -1, -2],
        ),
        (
            17,
            "at = Constant<value=int64[1,1] {2}>()  v = Constant<value=float[1] {9}>()"
            " y = ScatterND(x, at, v)",
            [1, 2, 9, 4],
        ),
        (17, "axis = Constant<value=int64 {0}>()  y = CumSum(x, axis)", [1, 3, 6, 10]),
        (9, "y, at = TopK<k=2>(x)", [4, 3]),
        (
            17,
            "c = Constant<value=bool {1}>()  y = If(c) <then_branch = a () => (float[4] p) { p = Neg(x) },"
            " else_branch = b () => (float[4] q) { q = Det(x) }>",
            [-1, -2, -3, -4],
        ),
    ],
    ids=["opset 6", "integer Div", "ScatterND", "CumSum", "the first TopK", "If"],
)
def test_ordinary_exports(load, opset, body, expected):
    net = load(f"g (float[4] x) => (float[M] y) {{ {body} }}", opset)
    assert_same(net(np.float32([1, 2, 3, 4])), np.float32(expected))


def choice(condition):
    """Both branches call their weight w and their result r. One has another If, which reads all scopes."""
    return f"""g (float[N, 3] x) => (float[N, 3] y, int64[2] sizes) {{
        zero = Constant <value = float {{0}}> ()
        doubled = Add (x, x)
        {condition}
        y, sizes = If (c) <
            then_branch = a () => (float[N, 3] r, int64[2] s) <float[3] w = {{1, 2, 3}}> {{
                r = Mul (doubled, w)
                s = Shape (r)
            }},
            else_branch = b () => (float[N, 3] r, int64[2] s) <float[3] w = {{4, 5, 6}}> {{
                s = Constant <value_ints = [0, 0]> ()
                other = Not (c)
                r = If (other) <
                    then_branch = d () => (float[N, 3] t) {{ t = Sum (doubled, w, outer) }},
                    else_branch = e () => (float[N, 3] t) {{ t = Neg (w) }}>
            }}>
    }}"""


OUTER = np.float32([7, 8, 9])
BY_VALUE = "total = ReduceSum <keepdims = 0> (x)  c = Greater (total, zero)"
BY_SHAPE = "size = Size (x)  six = Constant <value_int = 6> ()  c = Equal (size, six)"


@pytest.mark.parametrize("condition", [BY_VALUE, BY_SHAPE], ids=["by value", "by shape"])
def test_if_follows_its_condition_and_trains_the_branch_that_ran(load, condition):
    net, first, second = load(choice(condition), outer=OUTER), abs(normal(2, 3)), -abs(normal(4, 3))
    assert {name: each.get()[0] for name, each in net.named_parameters()} == {"outer": 7, "w": 1, "w_": 4}
    y, sizes = net(x := leaf(first))
    assert_close(y, 2 * first * [1, 2, 3])
    assert_same(sizes, np.int64([2, 3]))
    y.backward(pz.to_device(dy := normal(2, 3, seed=1)))
    assert_close(x.grad, 2 * dy * [1, 2, 3])
    assert_close(net.w.grad, (2 * first * dy).sum(0))
    assert net.w_.grad is None and net.outer.grad is None
    fast = pz.compile(net)
    with pz.no_grad():
        for _ in range(3):
            assert_close(fast(first)[0], 2 * first * [1, 2, 3])
            assert_close(fast(second)[0], 2 * second + [11, 13, 15])
            if condition == BY_VALUE:
                assert_close(fast(-first)[0], -2 * first + [11, 13, 15])


def test_a_bad_if(load):
    with pytest.raises(ArgumentError, match="condition 'c' of an If must be one value"):
        load(choice("c = Greater (x, zero)"), outer=OUTER)(normal(2, 3))
    for right, wrong, text in (
        ("Neg (w)", "Det (w)", r"Det \(node 0 of the else_branch of node 2 of the else_branch of node 4"),
        ("Neg (w)", "Shape (w)", "two types"),
        ("Neg (w)", "Neg (t)", "which nothing gives"),
        ("y, sizes = If", "y, sizes, more = If", "does not fit"),
        ("int64[2] sizes", "bool other", "nothing gives its output 'other'"),
    ):
        with pytest.raises(FormatError, match=text):
            load(choice(BY_VALUE).replace(right, wrong), outer=OUTER)


def test_old_operator_sets_broadcast_from_an_axis(load):
    text = """g (float[N, 3, 3] x) => (float[N, 2] y) {
        shifted = Add <broadcast = 1, axis = 1> (x, b)
        scaled = Mul <broadcast = 1> (shifted, b)
        bent = PRelu (scaled, b)
        kept = Dropout <is_test = 1> (bent)
        rows = Reshape <shape = [-1, 9]> (kept)
        y = Gemm <broadcast = 1> (rows, w, c)
    }"""
    x, b, w, c = normal(4, 3, 3), normal(3), normal(9, 2), normal(2)
    net, scaled = load(text, 4, b=b, w=w, c=c), (x + b[:, None]) * b
    assert net.input_names == ("x",) and list(net.state_dict()) == ["b", "w", "c"]
    assert_close(net(x), np.where(scaled < 0, scaled * b[:, None], scaled).reshape(4, 9) @ w + c)
    with pytest.raises(FormatError, match=r"ImageScaler \(node 0"):
        load("g (float[2] x) => (float[2] y) { y = ImageScaler (x) }", 6)
    with pytest.raises(FormatError, match="opset 6 with what onnx's version converter refuses"):
        load("g (float[2] x) => (float[4] y) { y = Upsample <height_scale=2.0, width_scale=2.0> (x) }", 6)


def test_a_seed_starts_a_sequence_of_its_own(load):
    text = "g (float[64] x) => (float[64] y) { y = RandomNormalLike <seed = 3.0> (x) }"
    net, x = load(text), normal(64)
    twin, other = copy.deepcopy(net), load(text.replace("3.0", "4.0"))
    pz.manual_seed(1)
    draws, after = [net(x).get() for _ in range(4)], pz.randn(64).get()
    assert len({each.tobytes() for each in (*draws, other(x).get())}) == 5
    with pz.no_grad():
        for again in twin, pz.compile(load(text)):
            assert_same([again(x).get() for _ in draws], draws)
        unseeded = pz.compile(load(text.replace("<seed = 3.0>", "")))
        pz.manual_seed(1)
        assert_same(unseeded(x), after)
        assert len({unseeded(x).get().tobytes() for _ in range(4)}) == 4


@pytest.mark.full
@pytest.mark.parametrize(
    ("node", "dtype", "mean", "variance"),
    [
        ("RandomUniform <shape = [2, 9000], low = -1.0, high = 5.0> ()", np.float32, 2, 3),
        ("RandomUniformLike <dtype = 10> (x)", np.float16, 1 / 2, 1 / 12),
        ("RandomNormal <shape = [2, 9000], mean = 3.0, scale = 2.0, dtype = 11> ()", np.float64, 3, 4),
        ("RandomNormalLike <mean = -1.0> (x)", np.float32, -1, 1),
        ("Bernoulli <dtype = 9> (x)", np.bool_, 1 / 4, 3 / 16),
        ("Multinomial <sample_size = 9000, seed = 1.0> (logits)", np.int32, 3 / 2, 3 / 4),
    ],
)
def test_distributions(load, node, dtype, mean, variance):
    logits = np.float32([[100, -np.inf, 100 + np.log(3)]] * 2)
    net = load(f"g (float[2, 9000] x) => (float[2, 9000] y) {{ y = {node} }}", logits=logits)
    pz.manual_seed(0)
    y = net(np.full((2, 9000), 0.25, np.float32)).get()
    assert (y.shape, y.dtype) == ((2, 9000), dtype)
    assert abs(y.mean(dtype=float) - mean) < 4 * np.sqrt(variance / y.size)
    assert y.var(dtype=float) == pytest.approx(variance, 0.05)


INTEGERS = {
    "one": np.array(1),
    "three": np.array(3),
    "pairs": np.array([[[1, -1], [0, 2]], [[-1, 4], [0, 0]]]),
    "places": np.array([[[0, 1], [-1, 1]], [[2, 2], [2, -5]]]),
}
GRADIENTS = {
    "CumSum <exclusive = 1, reverse = 1> (x, one)": [(2, 5, 2)],
    'Einsum <equation = "bij,bik->jk"> (x, u)': [(2, 5, 2), (2, 5, 3)],
    'ScatterND <reduction = "mul"> (x, pairs, u)': [(2, 5, 2), (2, 2, 2)],
    "ScatterND (x, pairs, u)": [(2, 5, 2), (2, 2, 2)],
    'ScatterElements <axis = -2, reduction = "max"> (x, places, u)': [(2, 5, 2), (2, 2, 2)],
    "STFT <onesided = 0> (x, three, u)": [(2, 12, 2), (5,)],
    "STFT (x, one, u)": [(2, 7, 1), (4,)],
    "ReduceProd <keepdims = 0> (x)": [(2, 3, 1)],
}


@pytest.mark.full
@pytest.mark.parametrize("node", GRADIENTS)
def test_values_and_gradients_against_the_reference(load, tmp_path, node):
    arrays = {name: normal(*shape) for name, shape in zip("xu", GRADIENTS[node], strict=False)}
    inputs = ", ".join(f"float{list(array.shape)} {name}" for name, array in arrays.items())
    net = load(f"g ({inputs}) => (float y) {{ y = {node} }}", **INTEGERS)
    theirs = ReferenceEvaluator(onnx.load(tmp_path / "net.onnx"))

    def reference(*values):
        return theirs.run(None, dict(zip(arrays, values, strict=True)))[0]

    check_gradients(net, *arrays.values(), reference=reference)
    fast = pz.compile(net)
    with pz.no_grad():
        for factor in 1, 2, 3:
            values = [factor * each for each in arrays.values()]
            assert_close(fast(*values), reference(*values))


@pytest.mark.full
@pytest.mark.parametrize("reduction", ["none", "add"])
def test_coordinates_out_of_range(load, reduction):
    net = load(
        "g (float[2, 3] x, int64[1, 2] at, float[1] u) => (float[2, 3] y)"
        f' {{ y = ScatterND <reduction = "{reduction}"> (x, at, u) }}'
    )
    for at in [2, 0], [0, 3], [-3, 1]:
        with pytest.raises(OutOfRangeError):
            net(normal(2, 3), np.array([at]), normal(1)).get()
    with pytest.raises(ArgumentError, match="do not fit"):
        net(normal(2, 3), np.array([[0, 0]]), normal(2))


@pytest.mark.full
def test_sums_do_not_overflow_in_a_half_graph(load):
    text = """g (float16[4] x) => (float16[4] y) {
        sums = CumSum (x, axis)
        more = ScatterElements <reduction = "add"> (sums, at, x)
        y = Div (more, x)
    }"""
    net = load(text, axis=np.array(0), at=np.zeros(4, np.int64))
    assert_same(net(np.full(4, 60_000, np.float16)), np.float16([5, 2, 3, 4]))


@pytest.mark.full
@pytest.mark.parametrize(("limit", "least"), [(8192, 0.2), (50, -9), (50, 9)])
def test_suppression_in_several_images_and_classes(load, tmp_path, monkeypatch, limit, least):
    monkeypatch.setattr(vision, "_MOST_RIVALS", limit)
    text = """g (float[2, 30, 4] boxes, float[2, 3, 30] scores) => (int64[N, 3] y) {
        y = NonMaxSuppression (boxes, scores, most, overlap, least)
    }"""
    net = load(text, most=np.array([7]), overlap=np.float32([0.1]), least=np.float32([least]))
    inputs = {"boxes": normal(2, 30, 4), "scores": normal(2, 3, 30).round(1)}
    assert not list(net.parameters())
    assert_same(net(**inputs), ReferenceEvaluator(str(tmp_path / "net.onnx")).run(None, inputs)[0])


@pytest.mark.sweep
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grids_that_leave_the_image(load, tmp_path, mode, padding):
    if (mode, padding) == ("cubic", "border"):
        pytest.skip("the reference differs from onnxruntime, with which test_onnx_writers.py compares")
    text = f"""g (float[1, 2, 4, 5] x, float[1, 5, 6, 2] grid) => (float[1, 2, 5, 6] y) {{
        y = GridSample <mode = "{mode}", padding_mode = "{padding}"> (x, grid)
    }}"""
    net, inputs = load(text, 20), {"x": normal(1, 2, 4, 5), "grid": normal(1, 5, 6, 2)}
    assert_close(net(**inputs), ReferenceEvaluator(str(tmp_path / "net.onnx")).run(None, inputs)[0])
