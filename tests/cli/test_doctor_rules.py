"""The rules, on made-up system trees and devices."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from puzzlelib.cli.diagnosis import icd, machine
from puzzlelib.cli.diagnosis.facts import AMD, INTEL, NVIDIA, Device, Facts, Folder, Loader, Trial
from puzzlelib.cli.diagnosis.rules import diagnose

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the trees have colons and links in them")

POCL = Device("pthread-Ryzen", "CPU", "Portable Computing Language", AMD, is_pocl=True)
ROCM = Device("RX 6600 (gfx1032)", "GPU", "AMD Accelerated Parallel Processing", AMD)
RUSTICL = Device("RX 6600 (radeonsi)", "GPU", "rusticl", AMD)
CLOVER = Device("RX 6600 (navi23)", "GPU", "Clover", AMD, too_old=True)
ROCM_ICD = "etc/OpenCL/vendors/amdocl64.icd"


class System:
    """A tree with sys, dev and etc. A file is open to the user if it is open to everyone."""

    def __init__(self, root):
        self.root, self.slots, self.broken = root, 0, {}
        self.loader = self.write("site-packages/pyopencl/.libs/libOpenCL-1234.so")
        self.pci(INTEL, 0x060000)  # a host bridge

    def write(self, name, text="", mode=0o666):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        path.chmod(mode)
        return path

    def pci(self, vendor, kind):
        slot = f"sys/bus/pci/devices/0000:0{self.slots}:00.0"
        self.slots += 1
        for name, value in {"vendor": vendor, "class": kind, "device": 0x73FF}.items():
            self.write(f"{slot}/{name}", f"{value:#x}\n")
        return slot

    def gpu(self, vendor=AMD, driver="amdgpu", mode=0o666, kind=0x030000):
        slot = self.pci(vendor, kind)
        if driver:
            (self.root / slot / "driver").symlink_to(f"../../../bus/pci/drivers/{driver}")
            self.write(f"{slot}/drm/renderD{126 + self.slots}/dev")
            if mode:
                self.write(f"dev/dri/renderD{126 + self.slots}", mode=mode)

    def rocm(self, mode=0o666):
        self.write(ROCM_ICD, "libamdocl64.so\n")
        if mode:
            self.write("dev/kfd", mode=mode)

    def render_group(self, members):
        self.write("etc/group", f"broken line\nrender:x:{self.loader.stat().st_gid}:{members}\n")

    def facts(self, devices=(POCL,), platforms=(), environ=None, **trial):
        environ = {"HOME": str(self.root), **(environ or {})}
        first = 0 if devices else None
        trial = {"default": first, "chosen": first, **trial}
        return Facts(
            machine.examine("Linux", environ, self.root),
            icd.examine(environ, self.loader, self.broken.get, self.root),
            Trial([*{d.platform for d in devices}, *platforms], list(devices), **trial),
        )

    def problems(self, *arguments, **options):
        return problems(self.facts(*arguments, **options))


def problems(facts):
    return "\n".join(f"{each.what} {each.fix}" for each in diagnose(facts) if each.is_problem)


def notes(facts):
    return "\n".join(each.what for each in diagnose(facts) if not each.is_problem)


@pytest.fixture
def system(tmp_path, monkeypatch):
    access = os.access

    def as_stranger(path, mode, **options):
        if mode == os.R_OK | os.W_OK:
            return Path(path).stat().st_mode & 0o006 == 0o006
        return access(path, mode, **options)

    monkeypatch.setattr(os, "access", as_stranger)
    monkeypatch.setenv("LOGNAME", "ada")
    return System(tmp_path)


def test_a_working_gpu_has_no_findings(system):
    system.gpu()
    system.rocm()
    system.pci(AMD, 0x040300)  # its sound device
    system.pci(INTEL, 0x120000)  # an NPU
    assert diagnose(system.facts([ROCM, POCL], ["rusticl"])) == []


def test_a_machine_without_a_gpu_has_only_a_note(system):
    assert system.problems() == ""
    assert "sees no AMD, NVIDIA or Intel GPU" in notes(system.facts())


def test_wsl_is_not_said_to_have_no_gpu(system):
    system.write("dev/dxg")
    assert "OpenCL lists no GPU" in notes(system.facts())


@pytest.mark.parametrize(
    ("vendor", "driver", "kind", "expected"),
    [
        (AMD, "amdgpu", 0x030000, "rocm-opencl-runtime"),
        (AMD, "amdgpu", 0x120000, "rocm-opencl-runtime"),
        (AMD, "radeon", 0x030000, "amdgpu.si_support=1"),
        (AMD, None, 0x038000, "modprobe amdgpu"),
        (AMD, "vfio-pci", 0x030000, "virtual machine"),
        (NVIDIA, "nvidia", 0x030200, "nvidia-opencl-icd"),
        (NVIDIA, "nouveau", 0x030000, "NVIDIA's own driver"),
        (INTEL, "i915", 0x030000, "intel-opencl-icd"),
    ],
)
def test_a_gpu_that_opencl_does_not_list(system, vendor, driver, kind, expected):
    system.gpu(vendor, driver, kind=kind)
    found = system.problems()
    assert f"{vendor:04x}:73ff at 0000:01:00.0" in found
    assert expected in found
    assert len(found.splitlines()) == 1


def test_an_idle_integrated_gpu_beside_a_working_card_is_a_note(system):
    system.gpu()
    system.gpu(INTEL, "i915")
    assert system.problems([ROCM]) == ""
    assert "Intel GPU" in notes(system.facts([ROCM]))


def test_one_gpu_on_two_platforms_does_not_hide_a_missing_second(system):
    system.gpu()
    system.gpu()
    system.rocm()
    assert "can use only 1" in system.problems([ROCM, RUSTICL])
    assert system.problems([ROCM, ROCM]) == ""


@pytest.mark.parametrize(
    ("members", "expected"), [("bob,adam", "usermod -a -G render"), ("bob,ada", "after this login began")]
)
def test_no_access_to_the_device_files(system, members, expected):
    system.gpu(mode=0o660)
    system.rocm(mode=0o660)
    system.render_group(members)
    (found,) = system.problems().splitlines()
    assert "/dev/dri/renderD128" in found and "/dev/kfd" in found and expected in found


def test_a_group_that_has_no_access_is_not_recommended(system):
    system.gpu(mode=0o600)
    system.rocm()
    system.render_group("")
    assert "chgrp render" in system.problems()


def test_no_access_and_no_runtime_are_told_together(system):
    system.gpu(mode=0o660)
    system.render_group("")
    found = system.problems()
    assert "usermod" in found and "rocm-opencl-runtime" in found and "/dev/kfd" not in found


def test_a_container_without_the_devices(system):
    system.gpu(mode=None)
    system.rocm(mode=None)
    assert "/dev/kfd does not exist" in system.problems()
    system.write(".dockerenv")
    assert "--device /dev/kfd --device /dev/dri" in system.problems()


def test_a_container_without_the_group(system):
    system.gpu(mode=0o660)
    system.write("run/.containerenv")
    assert "--group-add" in system.problems()


def test_a_container_without_nvidias_runtime(system):
    system.gpu(NVIDIA, "nvidia", mode=None)
    assert "--gpus all" in system.problems(environ={"container": "podman"})


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ({}, "is not set. `export RUSTICL_ENABLE=radeonsi`"),
        ({"RUSTICL_ENABLE": "iris:0,1"}, "`export RUSTICL_ENABLE=iris:0,1,radeonsi`"),
        ({"RUSTICL_ENABLE": "radeonsi:3"}, "only the devices with those numbers"),
        ({"RUSTICL_ENABLE": "iris,radeonsi"}, "Update Mesa"),
    ],
)
def test_rusticl(system, setting, expected):
    system.gpu()
    assert expected in system.problems(platforms=["rusticl"], environ=setting)
    assert system.problems([RUSTICL], environ=setting) == ""  # a distribution may enable it by default


def test_rocm_that_does_not_list_the_gpu(system):
    system.gpu()
    system.rocm()
    assert "supports only some chips" in system.problems()
    assert "unset ROCR_VISIBLE_DEVICES" in system.problems(environ={"ROCR_VISIBLE_DEVICES": ""})


def test_clover(system):
    system.gpu()
    found = system.problems([POCL, CLOVER], ["rusticl"])
    assert "Clover" in found and "RUSTICL_ENABLE=radeonsi" in found
    assert system.problems([RUSTICL, CLOVER]) == ""
    assert "Clover" in system.problems([RUSTICL, CLOVER], chosen=1)


def test_an_icd_whose_library_is_missing(system):
    system.gpu()
    system.rocm()
    system.broken["libamdocl64.so"] = "libnuma.so.1: cannot open shared object file"
    found = system.problems()
    assert "amdocl64.icd does not load: libnuma.so.1" in found and "installed, but is not loaded" in found


@pytest.mark.parametrize(("text", "expected"), [("libamdocl64.so\r\n", "white space"), ("", "is empty")])
def test_a_malformed_icd(system, text, expected):
    system.write(ROCM_ICD, text)
    assert expected in system.problems()


def test_an_icd_outside_the_loaders_folder(system):
    folder = system.write(f"opt/rocm/{ROCM_ICD}", "libamdocl64.so\n").parent
    assert f"export OCL_ICD_VENDORS={folder}" in system.problems()
    assert system.problems(environ={"OCL_ICD_VENDORS": str(folder)}) == ""
    assert system.problems(environ={"OCL_ICD_FILENAMES": "libamdocl64.so"}) == ""
    system.rocm()  # the same driver, registered where the loader looks
    assert system.problems() == ""


@pytest.mark.parametrize("variable", ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"])
def test_a_variable_that_hides_the_systems_icds(system, variable):
    system.rocm()
    system.write("site-packages/pyopencl/.libs/pocl.icd", "libpocl.so")
    found = system.problems(environ={variable: str(system.root / "sys")})
    assert "amdocl64.icd" in found and f"unset {variable}" in found and "pocl.icd" not in found


def test_naming_one_icd_file_hides_the_embedded_device(system):
    system.rocm()
    system.write("site-packages/pyopencl/.libs/pocl.icd", "libpocl.so")
    found = system.problems(environ={"OCL_ICD_VENDORS": "amdocl64.icd"})
    assert "pocl.icd" in found and "missing" not in found


def test_condas_loader_reads_its_own_folder(system):
    system.rocm()
    system.loader = system.write("conda/lib/libOpenCL.so.1")
    system.write("conda/conda-meta/history")
    folder = system.write("conda/etc/OpenCL/vendors/pocl.icd", "libpocl.so").parent
    assert "does not see" in system.problems()
    (folder / "ocl-icd-system").symlink_to(system.root / "etc/OpenCL/vendors")
    assert system.problems() == ""


def test_pocl_that_does_not_know_the_processor(system):
    generic = POCL._replace(version="OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic")
    assert "does not know this processor" in system.problems([generic])
    assert system.problems([generic], processor="haswell") == ""
    assert system.problems([ROCM, generic._replace(lacks_linker=True)]) == ""  # it is not used


def test_pocl_with_narrow_vectors(system):
    system.write("proc/cpuinfo", "flags\t: sse2 avx avx2 avx512f\n")
    assert "256-bit vectors, but this processor has 512" in system.problems(vector_bits=256)
    assert system.problems(vector_bits=512) == ""


@pytest.mark.parametrize(
    ("device", "variable", "value", "expected"),
    [
        (POCL, "PUZZLELIB_SCHEDULE", " GPU", "slower"),
        (ROCM, "PUZZLELIB_SCHEDULE", "cpu", "slower"),
        (ROCM, "PUZZLELIB_SCHEDULE", "fast", "neither gpu nor cpu"),
        (ROCM, "PUZZLELIB_SCHEDULE", "gpu", None),
        (POCL, "PUZZLELIB_SCHEDULE", "", None),
        (ROCM, "PUZZLELIB_MATRIX", "on", "is none of auto, off, nvidia"),
        (ROCM, "PUZZLELIB_MATRIX", "off", None),
        (POCL, "PUZZLELIB_DEBUG", "1", "slow"),
        (POCL, "PUZZLELIB_DEBUG", "false", "Every value but 0"),
        (POCL, "PUZZLELIB_DEBUG", "0", None),
        (ROCM, "PUZZLELIB_MEMORY_LIMIT", "lots", "a size such as 6G"),
        (ROCM, "PUZZLELIB_MEMORY_LIMIT", "6G", None),
        (POCL, "PUZZLELIB_DEVICE", "0", None),
    ],
)
def test_settings(system, device, variable, value, expected):
    found = system.problems([device], environ={variable: value})
    assert (expected in found and f"unset {variable}" in found) if expected else found == ""


def test_choosing_a_device(system):
    environ = {"PUZZLELIB_DEVICE": "1"}
    assert "default would be device 0" in system.problems([ROCM, POCL], environ=environ, chosen=1)
    assert system.problems([ROCM, ROCM], environ=environ, chosen=1) == ""
    assert "matches no device" in system.problems([ROCM], environ=environ, chosen=None)


def test_cache_folders(system, monkeypatch):
    blocked = system.write("file") / "cache"
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(blocked))
    assert "Set PUZZLELIB_CACHE_DIR" in system.problems([ROCM])
    assert "compiles again in every run" in system.problems(environ={"XDG_CACHE_HOME": str(blocked)})
    assert "PoCL" not in system.problems([ROCM, POCL], environ={"XDG_CACHE_HOME": str(blocked)})
    facts = system.facts()
    noexec = replace(facts.machine, pocl_cache=Folder(system.root, executable=False))
    assert "noexec" in problems(facts._replace(machine=noexec))


@pytest.mark.parametrize("name", ["Linux", "Windows", "Darwin"])
def test_a_system_without_linuxs_files(tmp_path, name):
    found = machine.examine(name, {"HOME": str(tmp_path)}, tmp_path)
    advice = problems(Facts(found, Loader(), Trial(platforms=[])))
    assert "no OpenCL platform" in advice and ("apt install" in advice) == (name == "Linux")
    assert list(tmp_path.iterdir()) == []


def test_advice_on_variables_suits_the_shells_of_windows(system):
    facts = system.facts(environ={"PUZZLELIB_DEBUG": "1"}, miopen_error="no library", miopen_path="a.dll")
    facts = facts._replace(machine=replace(facts.machine, system="Windows"))
    advice = " ".join(each.fix or "" for each in diagnose(facts))
    assert "`set PUZZLELIB_DEBUG=` (PowerShell: `$env:PUZZLELIB_DEBUG=''`)" in advice
    assert "`set PUZZLELIB_BACKEND=opencl` (PowerShell: `$env:PUZZLELIB_BACKEND='opencl'`)" in advice


def test_a_folder_in_a_command_is_quoted(system):
    facts = system.facts()
    driver = icd.Icd(Path("/my drivers/a.icd"), "liba.so", is_read=False)
    assert "='/my drivers'`" in problems(facts._replace(loader=replace(facts.loader, icds=(driver,))))
