"""The checks that a Pointwise record gets from its `reference`."""

import numpy as np
import pytest

from puzzlelib.checks import selftest
from puzzlelib.checks.dry_run import bytes_needed, dry_run, gpu_target
from puzzlelib.checks.record import SMALL
from puzzlelib.checks.records.pointwise import declared
from puzzlelib.opencl.dtypes import FLOAT16, FLOAT32
from puzzlelib.opencl.tensor import OPERATIONS
from puzzlelib.ops.pointwise.record import Pointwise


@pytest.fixture
def derivative_checks():
    def make(launcher, derivatives, reference):
        return list(declared._checks(Pointwise("planted", launcher, derivatives, reference=reference)))[1:]

    yield make
    del OPERATIONS["planted"]


@pytest.mark.parametrize(
    "record",
    [
        (lambda x: x * x / 2, {"x": lambda dy, x: dy * x}, lambda x: x * x / 2),
        (lambda x: x.exp(), {"x": lambda dy, y: dy * y}, np.exp),
        (lambda a, b: a * b, {"a": lambda dy, b: dy * b, "b": lambda dy, a: dy * a}, np.multiply),
    ],
    ids=["takes x", "takes y", "two operands"],
)
def test_a_derivative_is_checked_without_its_forward_pass(any_driver, derivative_checks, record):
    checks = derivative_checks(*record)
    for check in checks:
        (launch,) = dry_run(check, case := check.scaled(SMALL), FLOAT32, gpu_target("other"))
        assert 3 * 4 * launch.largest == pytest.approx(bytes_needed(check, case, FLOAT32), rel=0.01)
        for dtype in FLOAT32, FLOAT16:
            assert selftest.run_check(any_driver, check, dtype).failures == []
    assert len({check.name for check in checks}) == len(record[1])


def test_a_wrong_derivative_is_found(any_driver, derivative_checks):
    (check,) = derivative_checks(lambda x: x.exp(), {"x": lambda dy, y: dy * y}, lambda x: np.exp(2 * x))
    assert selftest.run_check(any_driver, check, FLOAT32).failures
