import ctypes
import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pyopencl as cl
import pytest

from puzzlelib.errors import BuildError
from puzzlelib.opencl import pocl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workarounds read /proc")

TRIPLE = "x86_64-unknown-linux-gnu"
WHEEL = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
AVX2 = "sse2 avx avx2 fma f16c bmi1 bmi2 abm movbe"
AVX512 = f"{AVX2} avx512f avx512cd avx512bw avx512dq avx512vl"


class FakeDevice:
    """A device whose record is real memory: words that are no pointers, then pointers to `strings`."""

    def __init__(self, name="generic", strings=None, version=WHEEL, platform="Portable Computing Language"):
        self.platform = SimpleNamespace(name=platform, version=version)
        self.version, self.type = f"OpenCL 3.0 PoCL HSTR: pthread-{TRIPLE}-{name}", cl.device_type.CPU
        self.buffers = [ctypes.create_string_buffer(text.encode()) for text in strings or (TRIPLE, name)]
        self.record = (ctypes.c_uint64 * 256)(0, 1, 2**64 - 1, *map(ctypes.addressof, self.buffers))
        self.int_ptr = ctypes.addressof(self.record)

    def strings(self):
        return [ctypes.string_at(word).decode() for word in self.record[3 : 3 + len(self.buffers)]]


@pytest.fixture
def processor(monkeypatch):
    def have(flags):
        monkeypatch.setattr(pocl, "processor_flags", lambda: frozenset(flags.split()))

    have(AVX512)
    return have


@pytest.mark.parametrize(
    ("reported", "flags", "expected"),
    [
        ("generic", AVX512, "skylake-avx512"),
        ("generic", AVX2, "haswell"),
        ("generic", AVX2.replace("movbe", ""), "sandybridge"),
        ("generic", "sse2", "x86-64"),
        ("generic", "", None),
        ("znver3", AVX512, "skylake-avx512"),
        ("znver3", AVX2, None),
        ("icelake-server", AVX512, None),
    ],
)
def test_the_name_fits_the_processor(processor, reported, flags, expected):
    processor(flags)
    device = FakeDevice(reported)
    assert pocl.name_unknown_processor(device) == expected
    assert device.strings() == [TRIPLE, expected or reported]


def test_a_second_call_writes_nothing_not_even_to_the_next_device(processor):
    device = FakeDevice(strings=[TRIPLE, "generic", TRIPLE, "generic"])
    pocl.name_unknown_processor(device)
    before = list(device.record)
    assert pocl.name_unknown_processor(device) == "skylake-avx512"
    assert list(device.record) == before
    assert device.strings() == [TRIPLE, "skylake-avx512", TRIPLE, "generic"]


@pytest.mark.parametrize(
    "difference",
    [
        {"strings": [TRIPLE, "other", "generic"]},
        {"strings": ["x86_64", "generic"]},
        {"strings": [TRIPLE, "generic-v2"]},
        {"version": WHEEL.replace("PoCL 3.0", "PoCL 6.0")},
        {"version": WHEEL.replace("DISTRO", "")},
        {"platform": "rusticl"},
    ],
)
def test_anything_unfamiliar_is_left_alone(processor, difference):
    device = FakeDevice(**difference)
    before = list(device.record)
    assert pocl.name_unknown_processor(device) is None
    assert list(device.record) == before


def test_an_unreadable_record_is_no_error(processor):
    device = FakeDevice()
    device.int_ptr = 8
    assert pocl.name_unknown_processor(device) is None


def test_flags_are_those_of_every_core(tmp_path):
    cpuinfo = tmp_path / "cpuinfo"
    assert pocl.processor_flags(cpuinfo) == set()
    cpuinfo.write_text("model name: avx2\nflags\t: sse2 avx avx512f\nvmx flags: ept\n\nflags\t: sse2 avx\n")
    assert pocl.processor_flags(cpuinfo) == {"sse2", "avx"}


AS_ZEN_4 = """
import types
from puzzlelib.checks import cores
from puzzlelib.cli.diagnosis import probe
from puzzlelib.opencl import devices, pocl

device = devices.all_devices()[0]
head, _, own_name = device.version.partition("-linux-gnu-")
assert pocl._replace_name(device.int_ptr, "x86_64-unknown-linux-gnu", own_name, "znver3")
zen_4 = types.SimpleNamespace(
    platform=device.platform, int_ptr=device.int_ptr, version=head + "-linux-gnu-znver3"
)
assert pocl.name_unknown_processor(zen_4) == "skylake-avx512"
first = cores._cases()[:1]  # calls a built-in on the widest vector
cores._cases = lambda: first
probe.main(compute=True)
"""


@pytest.mark.skipif(not find_spec("pocl_binary_distribution"), reason="needs the PoCL wheel")
@pytest.mark.skipif("avx512vl" not in pocl.processor_flags(), reason="needs a processor with AVX-512")
@pytest.mark.full
def test_the_real_pocl_computes_after_it_took_the_processor_for_zen_3(tmp_path):
    environ = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.pathsep.join(sys.path),
        "HOME": str(tmp_path),
        "OCL_ICD_VENDORS": str(tmp_path),
    }
    result = subprocess.run([sys.executable, "-c", AS_ZEN_4], env=environ, capture_output=True, text=True)
    assert '"computes": true, "vector_bits": 512' in result.stdout, result.stdout + result.stderr


def test_only_pocl_3_needs_the_linker(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    pocl.require_linker(FakeDevice(platform="rusticl"))
    pocl.require_linker(FakeDevice(version="OpenCL 3.0 PoCL 6.0"))
    with pytest.raises(BuildError, match="binutils"):
        pocl.require_linker(FakeDevice())
    (tmp_path / "ld").touch(mode=0o755)
    pocl.require_linker(FakeDevice())


@pytest.mark.parametrize("blocked", [False, True])
def test_pocl_gets_a_temporary_cache_only_if_it_needs_one(tmp_path, monkeypatch, blocked):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": "/dev/null/cache" if blocked else str(tmp_path)})
    pocl.provide_cache_folder()
    assert ("POCL_CACHE_DIR" in os.environ) == blocked
    assert pocl.cache_folder(os.environ).is_dir()


@pytest.mark.parametrize(
    ("version", "given", "setting", "is_cached_apart"),
    [
        ("3.0", None, None, False),
        ("7.1", None, "0", True),
        ("10.0", None, "0", True),
        ("7.1", "1", "1", False),
    ],
)
def test_pocl_7_adds_no_barriers_to_loops(monkeypatch, version, given, setting, is_cached_apart):
    variable = "POCL_FORCE_PARALLEL_OUTER_LOOP"
    monkeypatch.setattr(os, "environ", {variable: given} if given else {})
    option = pocl.leave_loops_alone(FakeDevice(version=f"OpenCL 3.0 PoCL {version}  Linux"))
    assert (os.environ.get(variable), bool(option)) == (setting, is_cached_apart)
