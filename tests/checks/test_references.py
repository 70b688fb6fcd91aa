"""What a record asks of its kernel is worth asking. Only the references run, but for one planted fault."""

import dataclasses

import numpy as np
import pytest

from puzzlelib.checks import all_checks, selftest
from puzzlelib.checks.record import SMALL, Case, Reads, normal, uniform
from puzzlelib.checks.verify import Mismatch, expected_results, host_arguments
from puzzlelib.opencl.dtypes import FLOAT32
from tests.kernels.variations import SEEDS, verify_other_draws

CHECKS = all_checks()
# Their scaled cases write a constant. The last has the limit 0, so that each timed call has to scale.
CONSTANT = "assign", "clear_gradients", "clip_gradient_norm"


def constant_results(check, cases):
    """The places of the results that a kernel could get right by writing one number for each case."""
    filled, varied = set(), set()
    for case in cases:
        draws = [expected_results(check, host_arguments(case, check.dtypes[0], seed)) for seed in SEEDS]
        for place, results in enumerate(zip(*draws, strict=True)):
            values = np.unique(np.concatenate([each.ravel() for each in results]))
            filled |= {place} if len(values) else set()
            varied |= {place} if len(values) > 1 else set()
    return filled - varied


def test_no_result_is_the_same_everywhere_on_every_draw():
    found = {name: constant_results(check, check.samples) for name, check in CHECKS.items()}
    assert {name: places for name, places in found.items() if places and name != "clear_gradients"} == {}


@pytest.mark.full
def test_nor_is_one_of_a_scaled_case():
    scaled = {name: check for name, check in CHECKS.items() if check.scaled and name not in CONSTANT}
    found = {name: constant_results(check, [check.scaled(SMALL)]) for name, check in scaled.items()}
    assert {name: places for name, places in found.items() if places} == {}


@pytest.mark.parametrize(
    ("name", "case"), [("relu", Case(uniform(50, low=-2, high=-1))), ("any", Case(normal(4, 1000), 1))]
)
def test_a_dead_or_saturated_reference_is_found(name, case):
    assert constant_results(CHECKS[name], [case]) == {0}


def test_a_fault_that_the_first_draw_hides_is_found(any_driver):
    """That draw is positive, so a ReLU that does nothing passes it."""
    samples = [Case(uniform(1, low=-1, high=1))]
    check = dataclasses.replace(CHECKS["relu"], samples=samples, run=lambda x: x.copy())
    assert selftest.run_check(any_driver, check, FLOAT32).failures == []
    with pytest.raises(Mismatch):
        verify_other_draws(check, any_driver)


def reach(check):
    """The most results that change with the first element of one argument."""
    most = 0
    for case in check.scaled(SMALL), check.samples[0]:
        before = expected_results(check, host_arguments(case, FLOAT32))
        largest = max(array.size for array in case.values())
        for place in [place for place, array in enumerate(case.values()) if array.size == largest]:
            host = host_arguments(case, FLOAT32)
            host.values(np.ndarray)[place].flat[0] += 1
            changed = (old != new for old, new in zip(before, expected_results(check, host), strict=True))
            most = max(most, sum(map(np.count_nonzero, changed)))
    return most


@pytest.mark.parametrize(
    "name", [name for name, check in CHECKS.items() if check.reads in (Reads.TWICE, Reads.LARGEST_TWICE)]
)
def test_a_second_read_counts_as_needed_only_where_results_depend_on_a_long_sum(name):
    assert reach(CHECKS[name]) >= 1000


@pytest.mark.parametrize("name", ["relu_backward", "avg_pool", "lcn_backward", "sum"])
def test_other_kernels_could_not_claim_it(name):
    assert reach(CHECKS[name]) < 1000
