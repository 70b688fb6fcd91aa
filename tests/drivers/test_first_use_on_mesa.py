"""The check at first use, on the driver whose wrong sums it was made for."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.checks.planting import planting
from tests.drivers.installs import python_on

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
# It takes both: Mesa gets this assignment right unless Clang has inlined the calls around it.
OLD_PATTERN = {
    "kernels/cores/reduce.cl": ("set_state(&four[j], one);", "four[j] = one;"),
}
CLANG_INLINES = "from puzzlelib.opencl import programs; programs._mesa_options = lambda device: b''"


def first_use(cache, *preparations, **variables):
    environ = os.environ | {"PUZZLELIB_CACHE_DIR": str(cache), "PUZZLELIB_TRUST_DRIVER": "", **variables}
    script = "\n".join([*preparations, "import puzzlelib as pz; print(float(pz.ones(256).sum()))"])
    command = [python_on("mesa-25.0"), "-c", script]
    return subprocess.run(command, cwd=ROOT, env=environ, capture_output=True, text=True, check=False)


def test_todays_kernels_pass(tmp_path):
    result = first_use(tmp_path)
    assert result.stdout == "256.0\n", result.stderr
    (verdict,) = (json.loads(path.read_bytes()) for path in tmp_path.glob("verdicts/*.json"))
    assert (verdict["state"], verdict["shuffles"]) == ("passed", True)


def test_the_old_pattern_is_refused(tmp_path):
    for name, (today, _) in OLD_PATTERN.items():
        assert today in (ROOT / "puzzlelib" / name).read_text(encoding="utf-8")
    plants = [planting(*texts) for texts in OLD_PATTERN.values()] + [CLANG_INLINES]

    refused = first_use(tmp_path, *plants)
    assert refused.returncode == 1 and not refused.stdout
    assert "DeviceError: rusticl 25.0.7" in refused.stderr and "in the reduction kernel sum" in refused.stderr

    trusted = first_use(tmp_path, *plants, PUZZLELIB_TRUST_DRIVER="1")
    assert float(trusted.stdout) != 256, "the check refused a driver that is right"
