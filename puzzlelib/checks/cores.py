"""A few cases for each core, by which a driver is judged at its first use.

Each costs a build, so there are few, and most take programs that training the cnn builds anyway.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from ..errors import DeviceError
from ..kernels.cores.expression import Call, Expression
from ..kernels.cores.map import Elementwise
from ..kernels.cores.multi_tensor import POINTERS
from ..kernels.pointwise.random import Stream, _draw
from ..opencl import FLOAT32, Driver, DType, Kernel, Tensor, recording, zeros
from ..opencl.dtypes import NARROW_FLOATS
from ..opencl.intercept import Enqueue, Interceptor
from ..opencl.target import matrix_of, offered_shuffles
from ..opencl.tuning import TuningTable
from .dry_run import DryDriver, dry_run
from .record import Case, Check, Host, given, integers, normal
from .records.attention import passes as attention
from .records.conv import algorithms as conv_algorithms
from .records.conv import passes as conv
from .records.gemm import matmul
from .records.probes import collectives
from .records.reducing import reductions
from .records.updates import loss_scale
from .records.updates import optimizers as updates
from .unchecked import UncheckedDriver
from .verdicts import Verdict
from .verify import Mismatch, verify


class _CoreCase(NamedTuple):
    core: str
    check: Check
    case: Case
    dtype: DType = FLOAT32


_RECORDS = {
    check.name: check
    for module in (attention, collectives, conv, conv_algorithms, loss_scale, matmul, reductions, updates)
    for check in module.CHECKS
}

# In one program: a broadcast, a built-in on the widest vector, two that optimizers have taken for no-ops,
# and a long loop.
_FUNCTIONS = Expression(
    2,
    (
        Call("pointwise/elementwise.cl", "add", (0, 1)),
        Call("pointwise/functions.cl", "exp", (1,)),
        Call("pointwise/elementwise.cl", "to_half", (0,)),
        Call("pointwise/elementwise.cl", "is_finite", (0,)),
        Call("probes/counting.cl", "count_up_to", (0,)),
    ),
    (2, 3, 4, 5, 6),
)


def _map(x: Tensor, row: Tensor) -> list[Tensor]:
    results = [x._new() for _ in _FUNCTIONS.outputs]
    Elementwise(_FUNCTIONS, FLOAT32).run((x, row), results)
    return results


def _map_reference(x: Host, row: Host) -> tuple[Host, ...]:
    return (
        x + row,
        np.exp(row) + np.zeros(x.shape),
        x.astype(np.float16).astype(x.dtype),
        1.0 * np.isfinite(x),
        np.where(np.isfinite(x) & (x > 0), np.ceil(x), 0),
    )


def _cases() -> list[_CoreCase]:
    values = np.resize([0.1, np.inf, -1 / 3, 2.7, -np.inf, 0, 1.001], (7, 151))
    values[-1, -1] = 70_000
    linear = Case(normal(128, 141), normal(10, 141), transpose_b=True, bias=normal(10))
    first_layer = conv.Layer((3, 1, 23, 19), (32, 1, 3, 3), padding=1)
    strided = conv.Layer((2, 9, 11, 13), (19, 9, 3, 3), stride=2, padding=1)
    # Only the last of a launch's buffers has overflowed.
    gradients = *[normal(5)] * (POINTERS - 1), given([1, 2, np.inf])
    cases = [
        ("map", Check("map", _map, _map_reference, (), None), Case(given(values), normal(151))),
        ("reduction", _RECORDS["sum"], Case(integers(20_011, low=1), 0)),
        ("reduction", _RECORDS["sum"], Case(integers(1201, 19, low=1), 0)),
        ("GEMM", _RECORDS["matmul"], linear),
        ("implicit convolution", _RECORDS["conv"], strided.forward()),
        ("direct convolution", _RECORDS["conv_tallies"], Case("direct", *first_layer.forward().args)),
        ("direct convolution", _RECORDS["direct_backward_weights"], first_layer.backward_weights()),
        ("multi-tensor", _RECORDS["update_many"], _RECORDS["update_many"].samples[-1]),
        ("multi-tensor", _RECORDS["loss_scale"], Case(given([4, 0, 7, 1, 2]), *gradients)),
    ]
    return [_CoreCase(*each) for each in cases]


def _matrix_cases(family: str) -> list[_CoreCase]:
    """Both types, each operand in both orientations, and several fragments in each direction."""
    half, bfloat16 = NARROW_FLOATS
    linear = Case(normal(77, 88), normal(69, 88), transpose_b=True, bias=normal(69))
    gradient = Case(normal(75, 72), normal(75, 88), transpose_a=True)
    return [
        _CoreCase("matrix", _RECORDS["matmul"], linear, half),
        _CoreCase("matrix", _RECORDS["matmul"], gradient, half if family == "dot2" else bfloat16),
        *[_CoreCase("matrix", _RECORDS["attention_backward"], attention.MATRIX_CASE, half)]
        * (family != "dot2"),
    ]


class _Launched(Interceptor):
    def __init__(self) -> None:
        self.kernels: list[Kernel] = []

    def launch(self, runtime: Any, launch: Enqueue, arguments: Any, writes: Any) -> bool:
        self.kernels.append(launch.kernel)
        return False


def check_cores(like: Driver, announce: Callable[[str], object], try_shuffles: bool = True) -> Verdict:
    """Run the cases on the device and the schedule of `like`: with shuffles, and if that fails, without."""
    cases = _cases()
    verdict = check_with_shuffles(like, announce, cases) if try_shuffles else None
    return verdict or _run(like, announce, cases)


def check_with_shuffles(
    like: Driver, announce: Callable[[str], object], cases: Sequence[_CoreCase] = ()
) -> Verdict | None:
    """None unless the device offers shuffles, and the collectives and then `cases` are right with them."""
    target, shuffles = like.runtime.target, offered_shuffles(like.device)
    if target.is_gpu and shuffles != "none":
        probes = [
            _CoreCase("shuffle", _RECORDS["collectives"], case)
            for case in collectives.segment_cases(target.max_group)
        ]
        with suppress(DeviceError):
            if (verdict := _run(like, announce, [*probes, *cases], shuffles=shuffles)).state == "passed":
                return verdict._replace(shuffles=True)
    return None


def check_matrix(like: Driver, announce: Callable[[str], object]) -> Verdict:
    """The device's own matrix instruction. A compiler that refuses it fails too."""
    paths = {
        "shuffles": like.runtime.target.shuffles,
        "matrix": matrix_of(like.device),
        "matrix_stand_in": False,
    }
    try:
        return _run(like, announce, _matrix_cases(matrix_of(like.device)), **paths)
    except DeviceError as error:
        return matrix_failure(str(error).splitlines()[0].rstrip(":"))


def matrix_failure(detail: str) -> Verdict:
    """For a check that did not get to compare results."""
    return Verdict("failed", detail, {"kernels/include/matrix_native.cl", *_files_behind([])})


def _run(
    like: Driver, announce: Callable[[str], object], cases: Sequence[_CoreCase], **paths: Any
) -> Verdict:
    """Up to the first case that is wrong. `paths` are the fields of the Target that turn fast paths on."""
    # A queue, a pool and programs of its own, so that the user's Driver shows no trace of the check
    scratch = UncheckedDriver(
        like.device, schedule=like.schedule, memory_limit=np.inf, debug=True, backend="opencl"
    )
    scratch.runtime.target = scratch.runtime.target._replace(**paths)
    scratch.runtime.tuning, launched = TuningTable(None), _Launched()
    try:
        with _as_new(recording.state):
            _build_ahead(scratch, announce, cases)
        with _as_new(recording.state), recording.intercepting(launched), np.errstate(all="ignore"):
            for core, check, case, dtype in cases:
                announce(f"the {core} kernels")
                earlier = len(launched.kernels)
                try:
                    verify(check, case, dtype, scratch)
                    if check.flops and scratch.runtime.target.is_gpu:
                        verify(check, case, dtype, scratch, aligned=True)
                except Mismatch as error:
                    labels = " or ".join(dict.fromkeys(each.label for each in launched.kernels[earlier:]))
                    detail = f"in the {core} kernel {labels}, {error}"
                    return Verdict("failed", detail, _files_behind(launched.kernels))
        return Verdict("passed", "", _files_behind(launched.kernels))
    finally:
        scratch.runtime.memo.clear()  # its Tensors would keep the context until a garbage collection


def _build_ahead(scratch: Driver, announce: Callable[[str], object], cases: Sequence[_CoreCase]) -> None:
    """The cases' programs, side by side. One that fails does so again in its turn."""
    cores: dict[Kernel, str] = {}
    for core, check, case, dtype in cases:
        for launch in dry_run(check, case, dtype, scratch.runtime.target):
            cores.setdefault(launch.kernel, core)
    # Most nets start with these two, which would be built one after the other. No random number is used up.
    planner = DryDriver(scratch.runtime.target)
    _draw("fill_uniform", None, zeros((32, 32), driver=planner), 0, 1, Stream(0, 0))
    for launch in planner.launches:
        cores.setdefault(launch.kernel, "initialisation")
    with suppress(DeviceError):
        scratch.runtime.programs.build_all(cores, lambda kernel: announce(f"the {cores[kernel]} kernels"))


@contextmanager
def _as_new(local: threading.local) -> Iterator[None]:
    """A Driver may be opened anywhere: inside a trace, an export, or mixed precision."""
    before = vars(local).copy()
    vars(local).clear()
    type(local).__init__(local)
    try:
        yield
    finally:
        vars(local).clear()
        vars(local).update(before)


def _files_behind(kernels: list[Kernel]) -> set[str]:
    """Their OpenCL C, the launchers beside it, the compiler's options, these cases, and our version."""
    names = {name for kernel in kernels for name in re.findall(r'^#line 1 "(.+)\.cl"', kernel.source, re.M)}
    files = {f"kernels/{name}.{ending}" for name in names for ending in ("cl", "py")}
    return {
        *files,
        "opencl/programs.py",
        "opencl/pocl_header.py",
        "opencl/target.py",
        "checks/cores.py",
        "__init__.py",
    }
