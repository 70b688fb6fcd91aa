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

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]

PAGE = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
FAMILIES = sorted({operator.family for operator in OPERATORS.values()})
EXCLUDED = re.compile("|".join(re.findall(r"`(test_[^`]*)`", PAGE)).replace("*", ".*") or "none")


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@functools.cache
def cases_by_family():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    families = collections.defaultdict(list)
    for case in cases:
        (node, *others), (inputs, outputs) = case.model.graph.node, case.data_sets[0]
        dtypes = {str(getattr(as_array(each), "dtype", "list")) for each in (*inputs, *outputs)}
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


def test_the_manual_lists_every_operator():
    assert [name for name in OPERATORS if not re.search(rf"\b{name}\b", PAGE)] == []
