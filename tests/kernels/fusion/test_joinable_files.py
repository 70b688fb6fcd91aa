"""The functions of any file in kernels/pointwise/ can be fused."""

import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.kernels.cores.expression import is_joinable_file
from puzzlelib.kernels.cores.map import Map
from puzzlelib.kernels.launch import programs
from tests.autograd.oracle import assert_close, normal

KERNELS = Path(kernels.__file__).parent


def test_a_new_file_needs_no_entry_and_may_include_the_others(any_driver, tmp_path, monkeypatch):
    shutil.copytree(KERNELS, tmp_path / "kernels", ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    (tmp_path / "kernels/pointwise/centered.cl").write_text(
        '#include "pointwise/elementwise.cl"\n#include "pointwise/functions.cl"\n'
        "INLINE realv centered_sigmoid(realv x) { return subtract(sigmoid(x), ONE / 2); }\n"
    )
    monkeypatch.setattr(programs, "_FOLDER", tmp_path / "kernels")

    @kernels.fuse
    def function(x):
        Map("pointwise/centered.cl", "centered_sigmoid")((x + 1,), y := x._new())
        return y.tanh().sum(0)

    x = normal(3, 5)
    with pz.profile() as profile:
        assert_close(function(pz.to_device(x)), np.tanh(1 / (1 + np.exp(-x - 1)) - 0.5).sum(0))
    assert len(profile.launches) == 1


def test_no_two_files_that_can_meet_define_one_function():
    counts = Counter()
    for path in KERNELS.rglob("*.cl"):
        text = path.read_text()
        if is_joinable_file(path.relative_to(KERNELS).as_posix()) and "KERNEL " not in text:
            counts.update(set(re.findall(r"INLINE \w+ (\w+)\(", text)))
    assert counts["relu"] == 1 and max(counts.values()) == 1, counts.most_common(3)
