"""The whole command, on the real loader and PoCL, with faults that are really there."""

import argparse
import platform
import shutil
import subprocess
from importlib.util import find_spec
from types import SimpleNamespace

import pyopencl as cl
import pytest

from puzzlelib.cli import doctor
from puzzlelib.errors import DeviceError
from puzzlelib.opencl.devices import choose_device

embedded = pytest.mark.skipif(not find_spec("pocl_binary_distribution"), reason="needs the PoCL wheel")


@pytest.fixture
def vendors(tmp_path, monkeypatch):
    """An empty folder in place of the system's drivers, and an empty home."""
    for name in ("DEVICE", "SCHEDULE", "DEBUG", "CACHE_DIR"):
        monkeypatch.delenv(f"PUZZLELIB_{name}", raising=False)
    for name in ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "OCL_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)
    for name, folder in {"OCL_ICD_VENDORS": "vendors", "HOME": "home"}.items():
        (tmp_path / folder).mkdir()
        monkeypatch.setenv(name, str(tmp_path / folder))
    return tmp_path / "vendors"


@pytest.fixture
def consult(vendors, capsys, monkeypatch):
    def run(*arguments, **environ):
        for name, value in environ.items():
            monkeypatch.setenv(name, str(value))
        parser = argparse.ArgumentParser()
        doctor.add_arguments(parser)
        status = doctor.run(parser.parse_args(arguments))
        return status, " ".join(capsys.readouterr().out.split())

    return run


def install_driver(vendors, body):
    """Register a driver that runs `body` when the loader first calls it."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source = f"""#include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        void *clGetExtensionFunctionAddress(const char *name) {{ {body}; return 0; }}"""
    library = vendors / "libfaulty.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True)
    (vendors / "faulty.icd").write_text(f"{library}\n")


@embedded
def test_a_working_device_passes_and_nothing_is_left_behind(consult, tmp_path):
    status, output = consult()
    assert status == 0 and "their results are right" in output
    assert "PoCL compiles for" not in output and "does not load" not in output
    assert list((tmp_path / "home").iterdir()) == []


@embedded
def test_problems_that_do_not_stop_the_device(consult, vendors):
    (vendors / "gone.icd").write_text("libgone.so.1\n")
    status, output = consult(
        PUZZLELIB_SCHEDULE="gpu", PUZZLELIB_DEBUG="1", PUZZLELIB_CACHE_DIR=vendors / "gone.icd/cache"
    )
    assert status == 0
    for expected in (
        "gone.icd does not load: libgone.so.1",
        "slower",
        "PUZZLELIB_DEBUG=1",
        "cannot be written",
    ):
        assert expected in output


@embedded
@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({"OCL_ICD_VENDORS": "/no/such/folder"}, ["no OpenCL platform", "names /no/such/folder", "pocl.icd"]),
        ({"PATH": "/no/such/folder"}, ["Install binutils", "does not compute"]),
        ({"POCL_DEVICES": "none"}, ["unset POCL_DEVICES"]),
        ({"POCL_CACHE_DIR": "/dev/null/cache"}, ["so it lists no device"]),
        ({"PUZZLELIB_DEVICE": "voodoo"}, ["PUZZLELIB_DEVICE=voodoo matches no device"]),
        ({"PUZZLELIB_SCHEDULE": "fast"}, ["neither gpu nor cpu"]),
        ({"POCL_EXTRA_BUILD_FLAGS": "-Doffset=?"}, ["did not build"]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
@pytest.mark.full
def test_problems_that_stop_the_device(consult, environ, expected):
    status, output = consult(**environ)
    assert status == 1
    for text in expected:
        assert text in output


@embedded
@pytest.mark.full
def test_a_crashing_driver_is_named(consult, vendors):
    install_driver(vendors, 'fputs("last words\\n", stderr); raise(SIGSEGV)')
    status, output = consult()
    assert status == 1
    assert f"because of the driver in {vendors / 'faulty.icd'}." in output
    assert "crashed (Segmentation fault) last words" in output


@embedded
@pytest.mark.full
def test_a_hanging_driver_is_named(consult, vendors):
    install_driver(vendors, "pause()")
    status, output = consult("--timeout", "5")
    assert status == 1 and "faulty.icd" in output and "did not finish in 5 s" in output


@embedded
def test_other_systems_skip_linuxs_checks(consult, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    status, output = consult(OCL_ICD_VENDORS="/no/such/folder")
    assert status == 1 and "Install your GPU's driver" in output and "OCL_ICD_VENDORS" not in output


def device(name, platform_name, kind, language="1.2", units=8):
    return SimpleNamespace(
        name=name,
        vendor="",
        platform=SimpleNamespace(name=platform_name),
        type=kind,
        opencl_c_version=f"OpenCL C {language} ",
        max_compute_units=units,
        max_clock_frequency=1000,
        host_unified_memory=False,
        extensions="",
    )


CLOVER = device("RX 580", "Clover", cl.device_type.GPU, "1.1", units=64)
RUSTICL = device("RX 580", "rusticl", cl.device_type.GPU)
POCL = device("pthread", "Portable Computing Language", cl.device_type.CPU, units=2)


def test_clover_is_chosen_only_on_request():
    assert choose_device([CLOVER, POCL], None) is POCL
    assert choose_device([CLOVER, POCL, RUSTICL], None) is RUSTICL
    assert choose_device([CLOVER, RUSTICL], "580") is RUSTICL
    assert choose_device([CLOVER, RUSTICL], "clover") is CLOVER
    assert choose_device([CLOVER, RUSTICL], 0) is CLOVER
    with pytest.raises(DeviceError, match=r"OpenCL C 1\.2.*Clover.*doctor"):
        choose_device([CLOVER], None)


@pytest.mark.parametrize(
    "emulated",
    [
        device("Oclgrind Simulator", "Oclgrind", 15),
        device("llvmpipe (LLVM 15)", "rusticl", cl.device_type.CPU),
    ],
)
def test_an_emulated_device_is_the_last_working_resort(emulated):
    assert choose_device([emulated, POCL], None) is POCL
    assert choose_device([CLOVER, emulated], None) is emulated
