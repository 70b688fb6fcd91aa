"""A seeded part of op_db and module_db. `make test-torch-all` runs the whole."""

import random

import pytest
import torch

from tests.pytorch.conformance import outcomes
from tests.pytorch.conformance.calls import Call
from tests.pytorch.conformance.comparison import compare
from tests.pytorch.conformance.entries import MODULES, OPERATORS, outcome_of

EXPECTED = outcomes.read()

pytestmark = pytest.mark.skipif(
    not torch.__version__.startswith("2.13."), reason="the outcomes are those of PyTorch 2.13's entries"
)


def part(count, *variants):
    keys = [key for key, each in EXPECTED.items() if key[1] in variants and each["outcome"] != "none"]
    return sorted(random.Random(0).sample(keys, min(count, len(keys))))


@pytest.mark.parametrize(("name", "variant"), part(80, "float32") + part(40, *list(outcomes.SAMPLES)[2:]))
def test_an_entry_does_as_well_as_recorded(name, variant, any_driver):
    found = outcome_of(name, variant, 2)
    assert outcomes.is_no_worse(found, EXPECTED[name, variant]), found


@pytest.mark.parametrize(("name", "variant"), part(60, "errors"))
def test_bad_arguments_raise_as_recorded(name, variant, any_driver):
    found = outcome_of(name, variant)
    assert outcomes.agree(found, EXPECTED[name, variant]), found


def test_every_entry_is_recorded_and_none_as_wrong():
    assert {name for name, variant in EXPECTED if variant == "float32"} == {*OPERATORS, *MODULES}
    assert [key for key, each in EXPECTED.items() if each["outcome"] == "wrong"] == []


@pytest.mark.parametrize(
    ("names", "passing", "share"),
    [(OPERATORS, ["device"], 0.7), (OPERATORS, ["device", "cpu"], 0.98), (MODULES, ["device"], 0.8)],
)
def test_the_promised_shares_pass(names, passing, share):
    assert sum(EXPECTED[name, "float32"]["outcome"] in passing for name in names) >= share * len(names)


def test_the_manual_has_the_recorded_outcomes():
    assert outcomes.PAGE.read_text() == outcomes.page(EXPECTED)


FAULTS = {
    "a value": lambda x: x * 2.0001,
    "a NaN": lambda x: x * 2 * float("nan"),
    "a dtype": lambda x: (x * 2).half(),
    "a shape": lambda x: (x * 2)[None],
    "a gradient": lambda x: x + x.detach(),
    "a gradient's order": lambda x: x.detach() * 2 + (x - x.detach()).flip(0) * 2,
    "a write": lambda x: (x * 2, x.detach()[0].zero_())[0],
    "another device": lambda x: (x * 2).cpu(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_comparison_finds(fault, any_driver):
    x = torch.randn(9, requires_grad=True)
    with pytest.raises(AssertionError):
        compare(Call(lambda x: x * 2 if x.is_cpu else FAULTS[fault](x), (x,)))
