"""Result types beside NumPy's, for all pairs of Tensors and numbers. Most cases are only planned."""

import itertools
import operator

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.checks.dry_run import DryDriver, gpu_target
from puzzlelib.opencl.dtypes import BFLOAT16, C_NAMES
from tests.autograd.oracle import assert_same

DRY = DryDriver(gpu_target("other"))
ARRAYS = [np.ones(2, dtype) for dtype in C_NAMES if dtype != BFLOAT16]  # NumPy has no rules for it
NUMBERS = [True, 3, 2.5, np.array(3), *(np.dtype(code).type(3) for code in "?bBhHiIqQefd")]
WITHOUT_A_TENSOR_TYPE = {"int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}


def planned(value):
    return pz.empty(2, value.dtype, driver=DRY) if np.ndim(value) else value


def as_documented(numpys, *operands):
    if numpys == np.int16 and any(np.ndim(each) and each.dtype == np.int16 for each in operands):
        return numpys
    if numpys.kind != "f":
        return WITHOUT_A_TENSOR_TYPE.get(numpys.name, numpys)
    floats = [each for each in operands if np.ndim(each) and each.dtype.kind == "f"]
    return np.result_type(*floats) if floats else np.float32


def differences(ours, numpys, pairs):
    wrong = []
    for a, b in pairs:
        try:
            expected = as_documented(numpys(a, b).dtype, a, b)
        except TypeError:
            with pytest.raises(pz.errors.DTypeError):
                ours(planned(a), planned(b))
        else:
            if (got := ours(planned(a), planned(b)).dtype) != expected:
                wrong.append(f"{a!r} and {b!r} give {got}")
    return wrong


TENSOR_FIRST = [*itertools.product(ARRAYS, ARRAYS + NUMBERS)]
EITHER_FIRST = [*TENSOR_FIRST, *itertools.product(NUMBERS, ARRAYS)]
FUNCTIONS = {
    **{
        name: (getattr(operator, name), getattr(operator, name), EITHER_FIRST)
        for name in ("add", "sub", "mul", "truediv", "pow", "lt", "eq")
    },
    "maximum": (pz.maximum, np.maximum, EITHER_FIRST),
    "minimum": (pz.minimum, np.minimum, EITHER_FIRST),
    "where": (
        lambda a, b: pz.where(pz.empty(2, bool, driver=DRY), a, b),
        lambda a, b: np.where(True, a, b),
        [*EITHER_FIRST, *itertools.product(NUMBERS, NUMBERS)],
    ),
    "clip": (lambda a, b: pz.clip(a, max=b), lambda a, b: np.clip(a, None, b), TENSOR_FIRST),
    "cat": (
        lambda *parts: pz.cat(parts),
        lambda *parts: np.hstack(parts),
        [*itertools.product(ARRAYS, ARRAYS)],
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_pairs_promote_as_in_numpy(name):
    assert differences(*FUNCTIONS[name]) == []


@pytest.mark.parametrize("name", ["sum", "mean", "max", "any", "argmax", "__abs__"])
def test_one_tensor_gives_numpys_type(name):
    for a in ARRAYS:
        assert getattr(planned(a), name)().dtype == as_documented(getattr(a, name)().dtype, a), a.dtype


def test_a_numpy_integer_widens_integers_so_that_they_do_not_wrap(any_driver):
    a = np.uint8([0, 200, 255])
    assert_same(pz.to_device(a) * np.int64(-2), a * np.int64(-2))


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_integers_compare_exactly_with_any_number(any_driver, name):
    a, compare = np.int32([-(2**31), -3, 2, 3, 2**24, 2**24 + 1, 2**31 - 1]), getattr(operator, name)
    x = pz.to_device(a)
    for number in (
        2.5,
        -2.5,
        2 + 1e-9,
        2.0**24,
        2.0**24 + 1,
        2**31,
        -(2**70),
        np.uint64(2**63),
        np.inf,
        np.nan,
    ):
        assert_same(compare(x, number), compare(a, number))


def test_a_limit_that_the_type_cannot_reach_clips_nothing(any_driver):
    a = np.uint8([0, 200, 255])
    x = pz.to_device(a)
    for limits in (-1, 300), (-1, 100), (5, 2**70):
        assert_same(x.clip(*limits), a.clip(*limits))
    x.clip(-1, 300).fill(7)
    assert_same(x, a)
