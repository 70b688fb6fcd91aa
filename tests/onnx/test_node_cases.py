"""The node tests of the onnx package, for each operator that we claim.

A case counts if it is one node whose Tensors are float32, beside any int64, int32 or bool ones.
"""

import collections
import functools
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import puzzlelib as pz
from puzzlelib.errors import FormatError
from puzzlelib.onnx.operators import OPERATORS
from puzzlelib.opencl.dtypes import C_NAMES

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]

PAGE = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
FAMILIES = sorted({operator.family for operator in OPERATORS.values()})
ALSO_IN_OTHER_TYPES = (
    *("BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Div", "Mod"),
    *("CumProd", "CumSum", "Einsum", "NonZero", "ScatterElements", "ScatterND", "TopK", "Trilu"),
)
EXCLUDED = re.compile("|".join(re.findall(r"`(test_[^`]*)`", PAGE)).replace("*", ".*") or "none")


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@functools.cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases()


def dtypes_of(case):
    inputs, outputs = case.data_sets[0]
    return {str(getattr(as_array(each), "dtype", "list")) for each in (*inputs, *outputs)}


@functools.cache
def cases_by_family():
    families = collections.defaultdict(list)
    for case in all_cases():
        (node, *others), dtypes = case.model.graph.node, dtypes_of(case)
        is_float = "float32" in dtypes and dtypes <= {"float32", "int64", "int32", "bool"}
        if is_float and not others and not node.domain and node.op_type in OPERATORS:
            families[OPERATORS[node.op_type].family].append(case)
    return families


def check(case, path):
    onnx.save(case.model, path)
    net = pz.from_onnx(path)
    for inputs, expected in case.data_sets:
        with pz.no_grad():
            results = net(*map(as_array, inputs))
        for result, wanted in zip(
            results if isinstance(results, tuple) else [results], expected, strict=True
        ):
            np.testing.assert_allclose(result.get(), as_array(wanted), case.rtol, case.atol, strict=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family(family, tmp_path):
    cases, failures, passed = cases_by_family()[family], [], 0
    for case in cases:
        try:
            check(case, tmp_path / "node.onnx")
            passed += 1
        except (AssertionError, pz.PuzzleError) as error:
            if not EXCLUDED.fullmatch(case.name):
                failures.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
            elif not isinstance(error, FormatError):
                assert f"`{case.name}`" in PAGE.partition("expected values")[2], (
                    "an exclusion must be a refusal"
                )
    assert not failures, "\n".join(failures)
    if f"onnx {onnx.__version__}" in PAGE:
        assert re.search(rf"^\| {family.title()} \|.*\| {passed} of {len(cases)} \|$", PAGE, re.M)


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ALSO_IN_OTHER_TYPES)
def test_other_types(kind, tmp_path):
    ours = {*map(str, C_NAMES)}
    cases = [
        case
        for case in all_cases()
        if [node.op_type for node in case.model.graph.node] == [kind]
        and dtypes_of(case) <= ours - {"float32"}
    ]
    if not cases:
        pytest.skip(f"onnx {onnx.__version__} has none")
    for case in cases:
        check(case, tmp_path / "node.onnx")


def test_the_manual_lists_every_operator():
    assert [name for name in OPERATORS if not re.search(rf"\b{name}\b", PAGE)] == []
