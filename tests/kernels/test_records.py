"""What every kernel must pass, through its check record."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.checks import all_checks, cores, selftest
from puzzlelib.checks.dry_run import DryDriver, dry_run, gpu_target
from puzzlelib.checks.record import LARGE, SMALL
from puzzlelib.checks.tiles import tiles_for
from puzzlelib.checks.verify import host_arguments, verify
from puzzlelib.compiler import lazily, rules
from puzzlelib.errors import GradientError
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tests.kernels.variations import verify_other_draws

CHECKS = all_checks()
AT_FIRST_USE = [(check, case) for _, check, case, *_ in cores._cases()]
KERNELS = Path(kernels.__file__).parent
CPU_TARGET = gpu_target("other")._replace(schedule="cpu")
LOSE_NO_GRADIENT = {
    "time_kernel",
    "from_json",
    "argmax",
    "argmin",
    "get_indice_pairs",
    "constant",
    "clear_constants",
    "shared_array",
}

each_check = pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
IN_EVERY_DTYPE = "add", "sum", "transpose", "matmul", "conv", "layer_norm", "max_pool", "gather"
IN_EVERY_DTYPE += "adam_update", "conv_backward_weights"
QUICK_SAMPLES = 2  # of each record. Most further ones cost a build, and are left to `make test-full`


def parts_of(check, dtypes):
    quick, rest = (
        dataclasses.replace(check, samples=samples)
        for samples in (check.samples[:QUICK_SAMPLES], check.samples[QUICK_SAMPLES:])
    )
    yield pytest.param(quick, dtypes[0], id=f"{check.name}-{dtypes[0]}")
    if rest.samples:
        yield pytest.param(rest, dtypes[0], id=f"{check.name}-{dtypes[0]}-rest", marks=pytest.mark.full)
    for dtype in dtypes[1:]:
        # bfloat16 differs from half in its loads and stores, which the products and a few others cover.
        is_rare = dtype in (BFLOAT16, FLOAT64) and check.name not in IN_EVERY_DTYPE
        is_rare |= check.name == "nhwc_conv"  # whose 16-bit types are checked on the matrix paths
        marks = pytest.mark.sweep if is_rare else pytest.mark.full
        yield pytest.param(check, dtype, id=f"{check.name}-{dtype}", marks=marks)


each_dtype = pytest.mark.parametrize(
    ("check", "dtype"), [part for check in CHECKS.values() for part in parts_of(check, check.dtypes)]
)
first_dtype = pytest.mark.parametrize(
    ("check", "dtype"), [part for check in CHECKS.values() for part in parts_of(check, check.dtypes[:1])]
)


def on_device(case, dtype):
    return host_arguments(case, dtype).map(pz.to_device, np.ndarray)


@each_dtype
def test_samples_match_numpy(driver, check, dtype):
    kernels_built = driver.runtime.programs._kernels
    earlier = len(kernels_built)
    assert selftest.run_check(driver, check, dtype).failures == []
    if dtype == check.dtypes[0]:
        verify_other_draws(check, driver)
    for kernel, built in list(kernels_built.items())[earlier:]:
        assert kernel.group_size <= 256
        assert built.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, driver.device) <= 32 << 10


@each_check
def test_the_small_form_of_the_large_case_is_right_and_repeats_bit_for_bit(driver, check):
    case, dtype = check.scaled(SMALL) if check.scaled else check.samples[0], check.dtypes[0]
    verify(check, case, dtype, driver)
    first, second = (
        [y.get().tobytes() for y in tensors_in(on_device(case, dtype).into(check.run))] for _ in "12"
    )
    assert first == second


@first_dtype
def test_a_plan_gives_the_same_results(driver, check, dtype, monkeypatch):
    """There a kernel's workspace is at an offset in shared memory, and only what it declares is written."""

    def planned(*args, **kwargs):
        with lazily(driver):
            return check.run(*args, **kwargs)

    monkeypatch.setattr(rules, "RULES", ())  # the same programs, then
    assert selftest.run_check(driver, dataclasses.replace(check, run=planned), dtype).failures == []


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.sweep] * (not check.flops and name not in IN_EVERY_DTYPE))
        for name, check in CHECKS.items()
        if check.scaled
    ],
)
def test_the_large_case_is_right(driver, name):
    verify(CHECKS[name], CHECKS[name].scaled(LARGE // 2), FLOAT32, driver)
    driver.pool.release()


@pytest.mark.parametrize(
    "check",
    [
        pytest.param(each, marks=pytest.mark.full if each.flops else pytest.mark.sweep)
        for each in CHECKS.values()
    ],
    ids=CHECKS,
)
def test_the_cpu_schedule_at_its_other_vector_width(check):
    driver = pz.Driver(schedule="cpu", debug=True)
    driver.runtime.target = driver.runtime.target._replace(
        vector_bytes=96 - driver.runtime.target.vector_bytes
    )
    assert selftest.run_check(driver, check, check.dtypes[0]).failures == []


@pytest.mark.full
@pytest.mark.parametrize("driver", ["gpu"], indirect=True)
@pytest.mark.parametrize(
    ("tile", "dtype"),
    [
        pytest.param(tile, FLOAT32, marks=[pytest.mark.sweep] * (index in (1, 2, 4, 9, 11)))
        for index, tile in enumerate(tiles_for(gpu_target("other"), FLOAT32))
    ]
    + [(tiles_for(gpu_target("other"), dtype)[0], dtype) for dtype in (FLOAT16, FLOAT64)],
    ids=str,
)
def test_each_tile(driver, tile, dtype):
    assert selftest.run_tile(driver, tile, dtype).failures == []


@pytest.mark.parametrize(
    ("check", "bad"),
    [
        pytest.param(check, bad, id=f"{name}-{bad.text}")
        for name, check in CHECKS.items()
        for bad in check.bad
    ],
)
def test_bad_input_is_named(any_driver, check, bad):
    with pytest.raises(bad.error, match=re.escape(bad.text)) as caught:
        on_device(bad.case, FLOAT32).into(check.run)
        any_driver.synchronize()
    assert isinstance(caught.value, pz.PuzzleError)


@pytest.mark.parametrize("name", sorted(set(kernels.__all__) - LOSE_NO_GRADIENT))
def test_a_public_kernel_has_a_record_and_refuses_a_recorded_tensor(any_driver, name):
    case = on_device(CHECKS[name].samples[0], FLOAT32)
    case.args[0].requires_grad = True
    with pytest.raises(GradientError, match="records nothing"):
        case.into(CHECKS[name].run)


def test_the_records_reach_every_file_kernel_and_operation():
    samples = [(check, case) for check in CHECKS.values() for case in check.samples]
    launched = {
        launch.kernel
        for check, case in samples + AT_FIRST_USE
        for target in (gpu_target("other"), CPU_TARGET)
        for dtype in ([check.dtypes[0], BFLOAT16] if check.name == "matmul" else check.dtypes[:1])
        for launch in dry_run(check, case, dtype, target)
    }
    launched |= {
        launch.kernel
        for check, case in samples
        if check.flops and np.float16 in check.dtypes
        for launch in dry_run(check, case, np.dtype(np.float16), gpu_target("rdna")._replace(matrix="rdna3"))
    }
    sources, names = (
        {kernel.source for kernel in launched},
        {name for k in launched for name in (k.function, k.label)},
    )
    texts = {path.relative_to(KERNELS).as_posix(): path.read_text("utf-8") for path in KERNELS.rglob("*.cl")}
    for name, text in texts.items():
        is_everywhere = name in ("include/vector.cl", "include/halves.cl", "include/shorts.cl")
        family = name.split("/")[0] if name.startswith("attention/") else None  # whose files are one program
        users = text + "".join(
            each
            for other, each in texts.items()
            if is_everywhere
            or f'#include "{name}"' in each
            or (other != name and other.split("/")[0] == family)
        )
        assert any(f'#line 1 "{name}"' in source for source in sources), name
        assert set(_entry_points(text)) <= names
        for function in re.findall(r"^INLINE realv (\w+)\(realv", text, re.M):
            used = users.count(f"{function}(") > text.count(f"INLINE realv {function}(")
            generated = any(f"= {function}(v" in source for source in sources)
            assert function in names or used or generated, f"{function} in {name} has no record"


def _entry_points(text):
    return re.findall(r"^KERNEL\S* (?!NAME\b)(\w+)", text, re.M) + re.findall(
        r"^INLINE State (\w+)_transform", text, re.M
    )


@pytest.mark.parametrize("name", ["matmul", "conv", "conv_backward_weights"])
def test_a_records_flops_are_those_that_run(name):
    for case in CHECKS[name].samples:
        driver = DryDriver(CPU_TARGET)
        driver.run(CHECKS[name], case, FLOAT32)
        assert driver.runtime.flops == case.into(CHECKS[name].flops)
