"""A limit of the system gives an error that names it, where a driver would abort or hang."""

import errno
import os
import sqlite3
import sys

import pyopencl as cl
import pytest

from puzzlelib.errors import BuildError
from puzzlelib.opencl import pocl
from tests.opencl.test_programs import put

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limits are read as Linux has them")

LEAVE = """
    import resource, puzzlelib as pz
    from tests.opencl.test_programs import kernel_of, put

    def leave(mebibytes):
        used = int(open("/proc/self/statm").read().split()[{field}]) * resource.getpagesize()
        resource.setrlimit(resource.{limit}, (used + (mebibytes << 20), resource.RLIM_INFINITY))

    def refused(call):
        try:
            call()
        except pz.errors.OutOfMemoryError as error:
            print(error)
"""


@pytest.fixture
def on_pocl(any_driver):
    if not pocl.is_pocl(any_driver.device):
        pytest.skip("other drivers keep neither Tensors nor a cache of theirs where we can see it")
    return any_driver


@pytest.mark.parametrize(("limit", "field", "flag"), [("RLIMIT_AS", 0, "-v"), ("RLIMIT_DATA", 5, "-d")])
def test_a_limit_on_memory_is_named_and_the_process_goes_on(on_pocl, run_python, limit, field, flag):
    script = """
    leave(20)
    refused(pz.Driver)
    leave(20_000)
    driver, kept = pz.Driver(), []
    leave(20)
    refused(lambda: driver.runtime.programs.kernel(kernel_of('')))
    leave(400)
    refused(lambda: pz.empty(1 << 28, driver=driver))
    refused(lambda: driver.pool._borrow_arena([1 << 30]))
    refused(lambda: [kept.append(pz.empty(1 << 16, driver=driver)) for _ in range(4000)])
    assert len(kept) > 500
    kept.clear()
    print(put(42, driver))
    """
    (output,) = run_python(LEAVE.format(limit=limit, field=field) + script, PUZZLELIB_TRUST_DRIVER=1)
    start, build, *allocations, result = output.splitlines()
    assert "POCL_MAX_PTHREAD_COUNT" in start and "building the label" in build
    assert [f"(ulimit {flag})" in line for line in (start, build, *allocations)] == [True] * 5
    assert result == "42"


def test_a_limit_on_files_is_named_with_the_cache(on_pocl, run_python, tmp_path):
    script = """
    import resource, puzzlelib as pz
    from tests.opencl.test_programs import put
    for size in 100 << 10, 4 << 20:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        try:
            print(put(42, pz.Driver()))
        except pz.errors.BuildError as error:
            print(error)
    """
    (output,) = run_python(script, POCL_CACHE_DIR=tmp_path, PUZZLELIB_TRUST_DRIVER=1)
    refusal, result = output.splitlines()
    assert f"kernel cache {tmp_path} " in refusal and "ulimit -f" in refusal
    assert result == "42"


@pytest.mark.parametrize(("number", "text"), [(errno.ENOSPC, "disk is full"), (errno.EDQUOT, "quota")])
def test_a_cache_that_fills_up_later(on_pocl, monkeypatch, number, text):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    with pytest.raises(BuildError, match=f"kernel cache .*{text}.*POCL_CACHE_DIR"):
        put(-4711, on_pocl)


def test_a_full_cache_of_pyopencl_only_costs_time(any_driver, monkeypatch):
    class Full(dict):
        def store_if_not_present(self, *_):
            raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr("pyopencl.invoker.invoker_cache", Full(), raising=False)
    monkeypatch.setattr(cl, "_PYOPENCL_NO_CACHE", False)
    assert put(4711, any_driver) == 4711
