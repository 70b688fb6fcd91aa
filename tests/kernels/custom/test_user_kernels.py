"""ElementwiseKernel and ReductionKernel, beyond their records."""

import re

import numpy as np
import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.checks.dry_run import DryDriver, gpu_target
from puzzlelib.errors import ArgumentError, BuildError, GradientError
from puzzlelib.kernels import ElementwiseKernel, ReductionKernel
from puzzlelib.opencl.build_log import located
from tests.autograd.oracle import assert_close, assert_same, leaf, normal


def test_mixed_types_a_preamble_and_names_that_our_own_code_uses(driver):
    kernel = ElementwiseKernel(
        "long *T, uchar *first, const half *real, unsigned int GROUP",
        "const float k = twice(vload_half(i, real)); T[i] = (long)k << GROUP; first[i] = k > 0",
        preamble="float twice(float x) { return 2 * x; }",
    )
    x = np.arange(-5, 6)
    shifted, positive = pz.empty(11, np.int64), pz.empty(11, bool)
    kernel(shifted, positive, pz.to_device(x, np.float16), 33)
    assert_same(shifted, 2 * x << 33)
    assert_same(positive, x > 0)


def test_a_preamble_may_define_the_names_of_our_headers(any_driver):
    preamble = """
        #define VEC_SIZE 3
        #define mask 5
        typedef int bf16, realintv, Range;
        int divmod(int x) { return x / VEC_SIZE; }
        int prefix_mask(int x) { return x & mask; }
        int read_short(int x) { return divmod(x) + prefix_mask(x); }
        int release_shared(int x) { return read_short(x); }
    """
    arguments, term = "short *COMPONENT, short realint", "release_shared(COMPONENT[i]) + realint"
    kernel, x = ReductionKernel(np.int32, 0, "a + b", term, arguments, preamble=preamble), np.arange(300)
    assert kernel(pz.to_device(x, np.int16), -2).item() == np.sum(x // 3 + (x & 5) - 2)


def test_bfloat16_is_loaded_and_stored_as_half_is(any_driver):
    x = normal(301).astype(pz.bfloat16)
    y, load = pz.to_device(x), "vload_bf16(i, y)"
    ElementwiseKernel("bf16 *y, short a", f"vstore_bf16(a * {load}, i, y)")(y, 3)
    expected = (3 * x.astype(np.float32)).astype(pz.bfloat16)
    assert y.get().tobytes() == expected.tobytes()
    largest = ReductionKernel(pz.bfloat16, -np.inf, "fmax(a, b)", load, "const bf16 *y")(y)
    assert (largest.dtype, largest.item()) == (expected.dtype, float(expected.max()))


def test_a_small_table_can_be_indexed_by_hand(driver):
    x, table = normal(4, 3), normal(3)
    y = pz.to_device(x)
    ElementwiseKernel("float *y, const float *table", "y[i] *= table[i % 3]")(y, pz.to_device(table))
    assert_close(y, x * table)


@pytest.mark.parametrize(
    ("dtype", "neutral", "join", "term", "expected"),
    [
        (np.float32, -np.inf, "fmax(a, b)", "-fabs(x[i])", lambda x: -abs(x).min()),
        (np.int64, 0, "a + b", "x[i] > 1 ? i : 0", lambda x: np.flatnonzero(x > 1).sum()),
        (bool, False, "a || b", "x[i] > 4", lambda x: (x > 4).any()),
    ],
)
def test_reductions_of_other_types(driver, dtype, neutral, join, term, expected):
    x = normal(70_001)
    assert_same(ReductionKernel(dtype, neutral, join, term, "float *x")(pz.to_device(x)), expected(x))


def test_a_long_sum_stays_accurate(driver):
    total = ReductionKernel(np.float32, 0, "a + b", "x[i]", "float *x")
    assert_close(total(pz.full(20_000_000, 0.1)), 2e6, 1e-4)


def test_a_mistake_in_the_expression_is_located(any_driver):
    with pytest.raises(BuildError, match=r"operation:1:\d+.*undeclared identifier 'z'"):
        ElementwiseKernel("float *y", "y[i] = z")(pz.zeros(3))


def source_of(kernel):
    driver = DryDriver(gpu_target("nvidia"))
    kernel(pz.empty(3, driver=driver))
    return driver.launches[0].kernel.source


# An H100 gave the first place, and Mesa 25.0 the second log. The others follow logs in public bug reports.
@pytest.mark.parametrize(
    "log",
    [
        "<kernel>:8:8: error: use of undeclared identifier 'z'\ny[i] = z\n       ^",
        "operation:1:8: error: use of undeclared identifier 'z'\nError executing LLVM compilation action.",
        "input.cl:8:8: error: use of undeclared identifier 'z'",
        "/tmp/comgr-01e5ad/input/CompileSource:8:8: error: use of undeclared identifier 'z'",
        "C:\\Users\\A B\\comgr-01e5ad\\input\\CompileSource:8:8: error: use of undeclared identifier 'z'",
        "<program source>:8:8: error: use of undeclared identifier 'z'",
    ],
    ids=["nvidia", "rusticl", "clover", "rocm", "rocm on windows", "apple"],
)
def test_so_it_is_by_compilers_that_count_the_lines_of_the_whole_program(log):
    source = source_of(ElementwiseKernel("float *y", "y[i] = z"))
    assert located(log, source) == "operation:1:8: error" + log.partition(": error")[2]


def test_each_place_in_a_log_is_found_in_its_own_part():
    kernel = ReductionKernel(np.float32, 0, "a +\nc", "f(x[i])", "float *x", preamble="\n\nint f();")
    source = source_of(kernel)
    lines = source.split("\n")
    places = [lines.index(text) + 1 for text in ("c", "int f();", "#ifndef REDUCING")]
    log = "\n".join(f"<kernel>:{line}:1: note: here" for line in (*places, 2, len(lines) + 9))
    assert [line.removesuffix(":1: note: here") for line in located(log, source).split("\n")] == [
        *("reduce_expr:2", "preamble:3", "custom/user.cl:5"),
        *("<kernel>:2", f"<kernel>:{len(lines) + 9}"),
    ]


def test_the_error_has_the_place_if_the_compiler_ignores_line_directives(any_driver, monkeypatch):
    program, y = cl._cl._Program, pz.empty(3)

    class AsOnNvidia:
        def __init__(self, context, source):
            self._program = program(context, '#line 1 "<kernel>"\n' + source.replace("#line", "//"))
            self._build = self._program._build

        def get_build_info(self, *args):
            return re.sub(r"error: (\S+) ", r"\1 error: ", self._program.get_build_info(*args))

    monkeypatch.setattr(cl._cl, "_Program", AsOnNvidia)
    with pytest.raises(BuildError, match=r"operation:2:8.*undeclared identifier 'z'"):
        ElementwiseKernel("float *y", "y[i] = 0;\ny[i] = z")(y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("float y", "needs a Tensor"),
        ("const float *y", "could write nothing"),
        ("float *y, int i", "called i"),
        ("float **y", "cannot read the parameter 'float \\*\\*y'"),
        ("float *y, half a", "no number has that type"),
    ],
)
def test_a_bad_parameter_list_is_named(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        ElementwiseKernel(arguments, "")


def test_a_write_is_seen_by_backward(any_driver):
    x = pz.ones((2, 3))
    y = nn.Linear(3, 1)(x).sum()
    ElementwiseKernel("float *y", "y[i] = 0")(x)
    with pytest.raises(GradientError, match="overwritten"):
        y.backward()


def test_a_recorded_tensor_is_refused(any_driver):
    with pytest.raises(GradientError, match="'zero' records nothing"):
        ElementwiseKernel("float *y", "y[i] = 0", "zero")(leaf(normal(3)))
