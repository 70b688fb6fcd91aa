"""Other OpenCL drivers, each in a folder of its own, and a Python that sees only that one.

`python -m tests.drivers.installs mesa-25.0 -m puzzlelib selftest` installs one and runs Python on it.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import platformdirs

from puzzlelib.files import atomic_write
from tests.drivers import debian

FOLDER = platformdirs.user_cache_path("puzzlelib-test-drivers")
CHIPS = {"polaris10": "gcn", "renoir": "gcn", "navi10": "rdna", "navi21": "rdna", "navi31": "rdna"}

# Mesa has the place of its built-in functions compiled in. It gets one as long that is ours to choose.
_BUILT_INS, _MOVED = b"/usr/lib/clc/", b"/dev/fd/9////"


class Install(NamedTuple):
    fill: Callable[[Path], None]
    library: str  # a pattern for the driver's file


def _from_debian(suite, *packages):
    return partial(debian.unpack, suite=suite, packages=packages)


def _mesa(root, suite, packages=("mesa-opencl-icd", "mesa-drm-shim")):
    debian.unpack(root, suite, packages)
    (library,) = root.glob("usr/lib/*/libRusticlOpenCL.so.1.*")
    library.write_bytes(library.read_bytes().replace(_BUILT_INS, _MOVED))


def _from_pypi(root, packages):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--prefix", root, "--ignore-installed"]
    subprocess.run([*command, *packages], check=True, capture_output=True)


def _from_conda_forge(root, package):
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", root / "conda", "-c", "conda-forge"]
    subprocess.run([*command, package], check=True, capture_output=True)


_RUSTICL = "usr/lib/*/libRusticlOpenCL.so.1"
_INTEL = "intel-opencl-rt", "intel-cmplr-lib-rt"
INSTALLS = {
    "mesa-25.0": Install(partial(_mesa, suite="trixie"), _RUSTICL),
    "mesa-backports": Install(partial(_mesa, suite="trixie-backports"), _RUSTICL),
    "pocl-6": Install(_from_debian("trixie", "pocl-opencl-icd"), "usr/lib/*/libpocl.so.2"),
    "pocl-7": Install(partial(_from_conda_forge, package="pocl-cpu>=7"), "conda/lib/libpocl.so.2"),
    "intel-cpu": Install(partial(_from_pypi, packages=_INTEL), "lib/libintelocl.so"),
}


def installed(name):
    """Its folder. Several processes may ask at once."""
    import fcntl

    root = FOLDER / name
    root.mkdir(parents=True, exist_ok=True)
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "complete").exists():
            INSTALLS[name].fill(root)
            (root / "complete").touch()
    return root


def python_on(name, chip=None):
    """With a `chip`, Mesa gets a stub of the kernel's driver for that Radeon: it builds but runs nothing."""
    root = installed(name)
    (library,) = root.glob(INSTALLS[name].library)
    variables = {"OCL_ICD_VENDORS": library, "RUSTICL_ENABLE": "radeonsi" if chip else "llvmpipe"}
    variables["RUST_BACKTRACE"] = 0  # writing one takes minutes
    if chip:
        variables["AMDGPU_GPU_ID"] = chip
    # It lies beside the real one, so that it has the same packages, and is what subprocesses start.
    script = Path(sys.executable).with_name("-".join(filter(None, ["python", name, chip])))
    lines = ["#!/bin/sh", *(f"export {key}={shlex.quote(str(value))}" for key, value in variables.items())]
    command = [sys.executable]
    # Another release's libraries need its C library, and so its loader.
    if loader := next(root.glob("usr/lib/*-linux-gnu/ld-linux-*"), None):
        stub = ["--preload", loader.with_name("libamdgpu_noop_drm_shim.so")] if chip else []
        command = [loader, "--library-path", loader.parent, *stub, "--argv0", script, *command]
    else:
        lines.append(f"export LD_LIBRARY_PATH={shlex.quote(str(library.parent))}")
    if (built_ins := root / "usr/lib/clc").exists():
        lines.append(f"exec 9< {shlex.quote(str(built_ins))}")
    with atomic_write(script) as file:
        file.write("\n".join([*lines, f'exec {shlex.join(map(str, command))} "$@"\n']).encode())
        os.fchmod(file.fileno(), 0o755)
    return script


if __name__ == "__main__":
    python = python_on(*sys.argv[1].split(":"))
    os.execv(python, [python, *sys.argv[2:]])
