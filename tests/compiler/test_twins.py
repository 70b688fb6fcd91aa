"""The comparison of a compiled net with its twin can fail."""

import numpy as np
import pytest

from tests.autograd.oracle import normal
from tests.compiler.twins import assert_same_results

EXPECTED = {
    "d head.weight": 1e6 * normal(3, 4),
    "d stem.weight": normal(4, 5),
    "d stem.bias": 1e-7 * normal(4),  # before a batch norm
    "d norm.weight": normal(4, seed=1),
    "d norm.bias": 1e-2 * normal(4, seed=2),
}


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("d stem.weight", np.zeros_like),
        ("d stem.weight", lambda gradient: gradient * 1.001),
        ("d norm.bias", lambda gradient: gradient * 1.001),
        ("d stem.bias", lambda gradient: gradient + 1e-3),
        ("d stem.bias", lambda gradient: gradient * np.nan),
    ],
    ids=["lost", "imprecise", "small bias", "bias that should cancel", "nan"],
)
def test_a_wrong_gradient_is_found_beside_a_large_one(name, fault):
    with pytest.raises(AssertionError, match=name):
        assert_same_results(EXPECTED | {name: fault(EXPECTED[name])}, EXPECTED)


def test_a_gradient_that_is_only_rounding_may_round_otherwise():
    assert_same_results(EXPECTED | {"d stem.bias": -EXPECTED["d stem.bias"]}, EXPECTED)
