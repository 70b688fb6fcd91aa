"""The comparison of a compiled net with its twin can fail."""

import numpy as np
import pytest

from tests.compiler import twins
from tests.compiler.test_rules import X, net_of, unit


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("d conv.weight", np.zeros_like),
        ("d conv.weight", lambda gradient: gradient * 1.001),
        ("d norm.bias", lambda gradient: gradient * 1.001),
        ("d conv.bias", lambda gradient: gradient + 1e-3),  # it is 0 but for rounding
        ("d conv.bias", lambda gradient: gradient * np.nan),
    ],
    ids=["lost", "imprecise", "bias", "bias that should cancel", "nan"],
)
def test_a_wrong_gradient_is_found_beside_a_large_one(any_driver, name, fault):
    net = net_of(lambda net, x: (unit(net, x), net.other_conv(x) * 1e7))
    expected = twins.results(net, X)
    rounding = twins.rounding_of(net, X, expected)
    assert abs(expected["d other_conv.weight"]).max() > 1e6 * abs(expected[name]).max()
    twins.assert_same_results(expected, expected, rounding=rounding)
    with pytest.raises(AssertionError, match=name):
        twins.assert_same_results(expected | {name: fault(expected[name])}, expected, rounding=rounding)
