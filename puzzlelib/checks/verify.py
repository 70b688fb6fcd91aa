"""Running a check's case on a device and comparing it with the reference."""

from typing import Any

import ml_dtypes
import numpy as np

from ..autograd.nested import tensors_in
from ..opencl import Driver, Tensor, no_grad, to_device
from ..opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType, is_float
from .record import Array, Case, Check, Host

# Of an element's error, relative to its own size plus the root mean square of its Tensor.
TOLERANCES = {BFLOAT16: 1.6e-2, FLOAT16: 2e-3, FLOAT32: 2e-5, FLOAT64: 1e-12}
WINOGRAD_SLACK = 5  # it promises 1e-4 in float32, which the tuner has to accept on layers of any size

# The elements before and after each argument; odd, so that the view is aligned to nothing.
MARGINS = [3, 3]
_ALIGNED_MARGIN = 16


class Mismatch(AssertionError):
    """A kernel gave a wrong result."""


def host_arguments(case: Case, dtype: DType, seed: int = 0) -> Case:
    random = np.random.default_rng(seed)
    return case.map(lambda array: np.asarray(array.make(random)).astype(array.dtype_for(dtype)), Array)


def expected_results(check: Check, host: Case) -> list[Host]:
    exact = host.map(
        lambda array: array.astype(np.float64 if is_float(array.dtype) else array.dtype), np.ndarray
    )
    with np.errstate(all="ignore"):
        results = exact.into(check.reference)
    return [np.asarray(each) for each in (results if isinstance(results, tuple) else (results,))]


def relative_error(actual: Host, expected: Host) -> float:
    """The worst error as a share of its tolerance. Integers must be equal, and NaN is never right."""
    if actual.shape != expected.shape or is_float(actual.dtype) != is_float(expected.dtype):
        raise Mismatch(f"got {actual.dtype} {actual.shape}, expected {expected.dtype} {expected.shape}")
    differs = actual != expected
    if not differs.any():
        return 0.0
    if (
        not is_float(actual.dtype)
        or not (np.isfinite(actual[differs]) & np.isfinite(expected[differs])).all()
    ):
        return np.inf
    typical = np.sqrt(np.mean(np.square(expected[np.isfinite(expected)])))
    least = float(ml_dtypes.finfo(actual.dtype).smallest_subnormal)  # type: ignore[no-untyped-call]
    scale = (np.abs(expected[differs]) + typical) * TOLERANCES[actual.dtype] + least
    return float(np.max(np.abs(actual[differs] - expected[differs]) / scale))


def compare(results: Any, expected: list[Host], slack: float = 1) -> float:
    """Raise Mismatch unless the Tensors in `results` are right. Returns the worst `relative_error`."""
    actual = [tensor.get() for tensor in tensors_in(results)]
    if len(actual) != len(expected):
        raise Mismatch(f"got {len(actual)} results, expected {len(expected)}")
    errors = [relative_error(*pair) for pair in zip(actual, expected, strict=True)]
    for index, error in enumerate(errors):
        if not error <= slack:
            got, wanted = actual[index], expected[index]
            with np.errstate(all="ignore"):
                gaps = np.where(got == wanted, 0, np.abs(got.astype(np.float64) - wanted))
            place = tuple(map(int, np.unravel_index(np.argmax(gaps), got.shape)))
            raise Mismatch(f"result {index} is {got[place]} at {place}, expected {wanted[place]}")
    return max(errors, default=0.0)


def verify(
    check: Check, case: Case, dtype: DType, driver: Driver, seed: int = 0, aligned: bool = False
) -> float:
    """Run `case` on views at odd or `aligned` offsets, between margins of NaN that must stay as they are."""
    host, margins = (
        host_arguments(case, dtype, seed),
        [_ALIGNED_MARGIN if aligned else MARGINS[0], MARGINS[1]],
    )
    padded: list[tuple[Host, Tensor]] = []

    def as_view(array: Host) -> Tensor:
        content = np.pad(array.reshape(-1), margins, constant_values=np.nan if is_float(array.dtype) else 99)
        padded.append((content, to_device(content, driver=driver)))
        return padded[-1][1]._view(array.shape, margins[0])

    with no_grad():
        results = host.map(as_view, np.ndarray).into(check.run)
    error = compare(results, expected_results(check, host))

    written = {tensor._storage for tensor in tensors_in(results)}
    for index, (before, tensor) in enumerate(padded):
        kept = np.r_[: margins[0], -margins[1] : 0] if tensor._storage in written else slice(None)
        if tensor.get()[kept].tobytes() != before[kept].tobytes():
            raise Mismatch(f"Tensor argument {index}, or the memory around it, was overwritten")
    return error


def dtypes_on(driver: Driver, check: Check) -> list[DType]:
    return [dtype for dtype in check.dtypes if dtype != FLOAT64 or driver.runtime.target.has_float64]
