"""Builds and steers double.c, the test double for libMIOpen."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

from puzzlelib.miopen.api import SIGNATURES

_folder = tempfile.TemporaryDirectory(prefix="miopen-double-")


def _definition(name):
    function = f"miopen{name}"
    if name.endswith("Size"):
        return f"SIZE({function}, {', '.join(f'void *p{i}' for i in range(len(SIGNATURES[name]) - 1))})"
    macro = next((each for each in ("Create", "Destroy", "Find") if name.startswith(each)), "stub")
    return f"{macro.upper()}({function})"


@functools.cache
def build_double(build, without=None, has_versions=True):
    """The path of a library that claims to be the "OpenCL" or the "HIP" build, or with None neither."""
    folder = Path(tempfile.mkdtemp(dir=_folder.name))
    source = Path(__file__).with_suffix(".c").read_text()
    own = source if build == "HIP" else source.partition("#ifdef HIP")[0] + source.partition("#endif")[2]
    missing = [name for name in SIGNATURES if f"int miopen{name}(" not in own and name != without]
    (folder / "double.c").write_text("\n".join([source, "STUB(miopenCreate)", *map(_definition, missing)]))
    (folder / "versions").write_text(f"MIOPEN_{build}_1 {{ global: *; }};")
    flags = [f"-D{build}", *["-Wl,--version-script=versions"] * has_versions] if build else []
    subprocess.run(
        ["cc", "-shared", "-fPIC", *flags, "double.c", "-lm", "-o", "libMIOpen.so.1"], cwd=folder, check=True
    )
    return folder / "libMIOpen.so.1"


class Double:
    def __init__(self, build):
        self.path = build_double(build)
        self._dll = ctypes.CDLL(str(self.path))
        self.fail(0, 0)
        self.set("isolated", 0)
        self.answer_sizes_with(64)
        self.take_log()

    def set(self, name, value):
        ctypes.c_int.in_dll(self._dll, f"double_{name}").value = value

    def answer_sizes_with(self, size):
        ctypes.c_size_t.in_dll(self._dll, "double_size").value = size

    def fail(self, call, status):
        """The `call`-th from now returns `status`."""
        self.set("calls_to_go", call)
        self.set("status", status)

    @property
    def alive(self):
        return ctypes.c_int.in_dll(self._dll, "double_alive").value

    def take_log(self):
        log = (ctypes.c_char * (1 << 16)).in_dll(self._dll, "double_log")
        calls, log.value = log.value.decode().split(), b""
        return calls
