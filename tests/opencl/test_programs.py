"""Building programs, and the cache on disk. PoCL does without ours by default, so it is switched on."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import BuildError
from puzzlelib.opencl import pocl_header
from puzzlelib.opencl.programs import Kernel, Programs


def kernel_of(body):
    return Kernel(f"__kernel void put(__global int *x, long offset) {{\n{body}\n}}", "put", 1, "the label")


def put(value, driver):
    x = pz.empty(1, np.int32, driver=driver)
    driver.runtime.launch(kernel_of(f"x[offset] = {value};"), 1, [x], [x])
    return x.item()


def caching_driver():
    driver = pz.Driver()
    driver.runtime.programs.uses_disk = True
    return driver


SCRIPT = """
    from tests.opencl.test_programs import Programs, caching_driver, put
    compiled, original = [], Programs._compile
    Programs._compile = lambda *args: compiled.append(1) or original(*args)
    print(put(42, caching_driver()), len(compiled))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path))
    return tmp_path / "programs"


@pytest.fixture
def compiled(monkeypatch):
    kernels, original = [], Programs._compile
    monkeypatch.setattr(Programs, "_compile", lambda self, k: kernels.append(k) or original(self, k))
    return kernels


def test_a_program_is_built_once_for_a_driver(compiled, folder):
    driver = pz.Driver()
    assert [put(value, driver) for value in (42, 43, 42)] == [42, 43, 42]
    assert len(compiled) == len(driver.runtime.programs) == 2


def test_a_build_error_shows_the_log_and_is_not_cached(folder):
    driver = caching_driver()
    with pytest.raises(BuildError, match=r"(?s)the label did not build.*no_such_name"):
        put("no_such_name", driver)
    assert not folder.exists()
    assert put(42, driver) == 42


def test_another_driver_and_another_process_load_the_entry(folder, compiled, run_python):
    assert [put(42, caching_driver()) for _ in range(2)] == [42, 42]
    assert len(compiled) == 1
    assert run_python(SCRIPT) == ["42 0"]
    assert put(43, caching_driver()) == 43
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:32],
        lambda content: content[: len(content) // 2],
        lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:],
    ],
    ids=["empty", "digest only", "truncated", "one bit"],
)
def test_a_damaged_entry_is_built_again_and_replaced(folder, compiled, damage):
    put(42, caching_driver())
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [put(42, caching_driver()) for _ in range(2)] == [42, 42]
    assert len(compiled) == 2


def test_an_unwritable_cache_folder_only_costs_time(unusable_folder, monkeypatch):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(unusable_folder))
    assert put(42, caching_driver()) == 42


def test_an_unusable_home_cache_only_costs_time(unusable_folder, run_python):
    variables = {"XDG_CACHE_HOME": unusable_folder, "POCL_CACHE_DIR": None, "PUZZLELIB_CACHE_DIR": None}
    assert run_python(SCRIPT, **variables) == ["42 1"]


@pytest.mark.full
def test_eight_processes_share_a_cold_cache(folder, tmp_path, run_python):
    outputs = run_python(SCRIPT, processes=8, POCL_CACHE_DIR=tmp_path / "pocl")
    assert [output.split()[0] for output in outputs] == ["42"] * 8
    assert len(list(folder.iterdir())) == 1
    assert run_python(SCRIPT, POCL_CACHE_DIR=tmp_path / "another pocl") == ["42 0"]


def test_the_embedded_pocl_builds_with_a_part_of_its_header_or_else_with_all(any_driver):
    def result(call, prologue=""):
        source = f"{prologue}\n__kernel void one(__global float *y, long at) {{ y[at] = {call}; }}"
        any_driver.runtime.launch(Kernel(source, "one", 1, "one"), 1, (y := pz.empty(()),), (y,))
        return float(y)

    assert result("hypot(3.f, 4.f)") == 5
    assert result("GLUED(hy, pot)(3.f, 4.f)", "#define GLUED(a, b) a##b") == 5
    if short := pocl_header.with_declarations(any_driver.device, "hypot"):
        assert " hypot(" in short
        assert " atan2(" not in short
