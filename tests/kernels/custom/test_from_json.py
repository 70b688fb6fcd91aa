import json

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.errors import ArgumentError, DTypeError, GradientError
from puzzlelib.opencl.dry_run import PlanningDriver
from puzzlelib.opencl.tensor import OPERATIONS
from tests.autograd.oracle import assert_close, assert_same, leaf, log_softmax, normal

pytestmark = pytest.mark.usefixtures("any_driver")

A, IMAGES, FILTERS = normal(4, 8), normal(2, 3, 4, 4), normal(5, 3, 1, 1)


def tensor(array):
    return {"shape": list(array.shape), "data_type": array.dtype.name}


def described(op, *arrays, **attributes):
    attr = [{"name": name, "value": value} for name, value in attributes.items()]
    return {"op": op, "input_desc": [[tensor(each)] for each in arrays], "attr": attr or None}


def of_two(first, **second):
    return {"op": "multiply", "input_desc": [[tensor(first)], [tensor(A) | second]]}


CASES = {
    "add": ("add", [A, A[0]], {}, lambda a, b: a + b),
    "add of equal ranks": ("add", [A, A], {"axis": 1}, lambda a, b: a + b),
    "add from an axis on": ("Add", [A, A[:, 0]], {"axis": 0}, lambda a, b: a + b[:, None]),
    "sum": ("ReduceSum", [A], {"axis": [1], "keep_dims": True}, lambda x: x.sum(1, keepdims=True)),
    "sum of all": ("sum", [A], {"axis": []}, np.sum),
    "softmax": ("softmax", [A], {"axis": 1}, lambda x: np.exp(log_softmax(x))),
    "argmax": ("Argmax", [A], {"axis": 0}, lambda x: x.argmax(0)),
    "matmul": ("MatMul", [A, A], {"transpose_b": True}, lambda a, b: a @ b.T),
    "transpose": ("Transpose", [A], {"perm": [1, 0]}, np.transpose),
    "reshape": ("reshape", [A], {"shape": [-1]}, np.ravel),
    "cast": ("Cast", [A], {"dst_type": "float16"}, lambda x: x.astype(np.float16)),
    "concat": ("Concat", [A, A], {"axis": 1}, lambda *parts: np.hstack(parts)),
    "conv": ("conv", [IMAGES, FILTERS], {}, lambda x, w: np.einsum("nchw,oc->nohw", x, w[..., 0, 0])),
    "pool": ("max_pool", [IMAGES], {"kernel_size": 2}, lambda x: x.reshape(2, 3, 2, 2, 2, 2).max((3, 5))),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_built_at_once_and_gives_numpys_result(any_driver, name):
    op, arrays, attributes, reference = CASES[name]
    inputs = [pz.to_device(each) for each in arrays]
    with pz.profile() as profile:
        kernel = kernels.from_json(json.dumps(described(op, *arrays, **attributes)))
    built, expected = len(any_driver.runtime.programs), reference(*arrays)
    y = kernel(*inputs)
    assert (len(profile.launches), len(any_driver.runtime.programs), y.dtype) == (0, built, expected.dtype)
    inputs[0].fill(0)
    assert_close(y, expected)
    assert "KERNEL" in kernel.source


def test_a_description_as_akg_writes_it(driver):
    x = tensor(A) | {"format": "DefaultFormat", "name": "x", "tensor_name": "input_0"}
    fields = {"op": "Fused_123", "process": "cuda", "composite": False, "attr": None}
    half = {"shape": [1], "data_type": "float32", "value": 2.0}
    kernel = kernels.from_json(fields | {"name": "RealDiv", "input_desc": [[x], [half]], "output_desc": [x]})
    assert_same(kernel(pz.to_device(A)), A / 2)
    place = {"shape": [1], "data_type": "int32"}
    kernel = kernels.from_json(fields | {"name": "Argmax", "input_desc": [[x]], "output_desc": [place]})
    assert_same(kernel(pz.to_device(A)), np.int32([A.argmax()]))


def test_a_call_takes_just_what_was_described():
    kernel, x = kernels.from_json(described("add", A, A)), pz.to_device(A)
    for error, text, inputs in (
        (ArgumentError, r"float32 \(4, 8\) as input 1, got float32 \(8,\)", (x, x[0])),
        (DTypeError, "got float16", (x, pz.empty(A.shape, np.float16))),
        (DTypeError, "must be a Tensor", (x, A)),
        (ArgumentError, "takes 2 Tensors, got 1", (x,)),
        (
            ArgumentError,
            "two Drivers",
            (x, pz.empty(A.shape, driver=PlanningDriver(x.driver.runtime.target))),
        ),
        (GradientError, "records nothing", (x, leaf(A))),
    ):
        with pytest.raises(error, match=text):
            kernel(*inputs)


@pytest.mark.parametrize(
    ("description", "text"),
    [
        (described("fft", A), "unknown op 'fft'.* add, .*softmax"),
        (described("add", A, A.astype(np.complex64)), "unknown dtype 'complex64'.*float16, bfloat16"),
        (described("sum", A, dim=1), "unknown attribute 'dim' of sum.*axis, keepdims"),
        (described("exp", A, axis=1), "it has none"),
        (described("add", A), r"takes the inputs \(a, b\)"),
        (described("add", A, A.T), "do not broadcast"),
        (described("add", A, A[0], axis=2), "axis 2 is out of range"),
        (described("max_pool", IMAGES), "needs the attribute kernel_size"),
        (described("sum", A, keepdims="no"), "true or false"),
        (described("softmax", A, axis="last"), "axis is an integer"),
        (described("sum", A, axis=True), "axis is an integer"),
        (described("leaky_relu", A, negative_slope="0.5"), "is a number"),
        (described("max_pool", IMAGES, kernel_size={}), "kernel_size|cannot work with"),
        (described("relu", A) | {"name": "Nope"}, "unknown op 'Nope'"),
        (described("sum", A) | {"attrs": []}, 'under "attr"'),
        (of_two(A[0, :1], value=2.0), "larger than the inputs"),
        (of_two(A, value=2.0, data_type="nonsense"), "unknown dtype 'nonsense'"),
        (of_two(A, format="junk"), "unknown format"),
        (
            described("add") | {"input_desc": [[tensor(A) | {"format": x}] for x in ("NCHW", "NHWC")]},
            "different",
        ),
        (described("exp", A) | {"output_desc": [tensor(A.T)]}, r"gives float32 \(4, 8\)"),
        (described("conv", FILTERS) | {"input_desc": [[tensor(A) | {"format": "NHWC"}]]}, "unknown format"),
        ({"composite": True, "op_desc": []}, "one operation"),
        ('{"op": ', "not JSON"),
        ({}, 'no "op"'),
    ],
)
def test_a_mistake_is_named(description, text):
    with pytest.raises(pz.PuzzleError, match=text):
        kernels.from_json(description)


JUNK = None, True, -1, 2**70, 1.5, "a", [], [[]], [None], [1, "a"], {}, {"a": 1}


def damaged(value):
    """With each part in turn replaced by each piece of junk, or left out."""
    yield from JUNK
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for junk in damaged(value[key]):
                changed = value.copy()
                changed[key] = junk
                yield changed
            changed = value.copy()
            del changed[key]
            yield changed


def test_any_description_gives_a_kernel_or_one_of_our_errors(any_driver, monkeypatch):
    monkeypatch.setattr(any_driver.runtime.programs, "kernel", lambda kernel: None)
    descriptions = [*damaged(described("sum", A, axis=1) | {"output_desc": [tensor(A[:, 0])]})]
    for name, op in OPERATIONS.items():
        inputs = [IMAGES] * max(1, len(op.operands))
        descriptions += [described(name, *inputs[:count]) for count in range(len(inputs) + 1)]
        descriptions += [described(name, *inputs, **{key: junk}) for key in op.parameters for junk in JUNK]
    outcomes = set()
    for description in descriptions:
        try:
            outcomes.add(type(kernels.from_json(description).source))
        except pz.PuzzleError:
            outcomes.add(None)
    assert outcomes == {str, None}
