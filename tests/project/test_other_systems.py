"""Windows and musl, by stand-ins."""

import os
import platform
import re
import shlex
import tempfile
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from puzzlelib.cli import train
from puzzlelib.cli.diagnosis import machine
from puzzlelib.files import is_writable_folder
from puzzlelib.opencl.devices import installation_hint

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("judge", [is_writable_folder, lambda path: machine.examine_folder(path).writable])
def test_a_folder_that_windows_protects_is_tried_once(tmp_path, monkeypatch, judge):
    """There, os.access calls every folder writable, so tempfile takes a refusal for a name that is in use."""
    assert judge(tmp_path) and not any(tmp_path.iterdir())
    attempts = []

    def refuse(path, *_):
        attempts.append(path)
        assert len(attempts) == 1
        raise PermissionError(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        patch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt", "O_TEMPORARY": 0}))
        patch.setattr(tempfile, "TemporaryFile", tempfile.NamedTemporaryFile)
        assert not judge(tmp_path)


@pytest.mark.parametrize(
    ("system", "folder", "expected"),
    [
        ("Windows", r"runs\cnn-1", r"runs\cnn-1"),
        ("Windows", r"C:\my runs\a", r'"C:\my runs\a"'),
        ("Windows", "R&D", '"R&D"'),
        ("Windows", r"\\host\my share" "\\", r'"\\host\my share"'),
        ("Linux", "my $runs", "'my $runs'"),
    ],
)
def test_a_command_to_copy_suits_the_shell(tmp_path, monkeypatch, capsys, system, folder, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platform, "system", lambda: system)
    Path(folder).mkdir()
    Path(folder, train.CHECKPOINT).touch()
    train._leave_unfinished(Path(folder), False, KeyboardInterrupt())
    assert capsys.readouterr().err == f"To go on: puzzlelib train --resume {expected}\n"


def test_the_steps_for_musl_install_every_dependency_but_pocl():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    # pip takes the newest version, so only an upper bound needs repeating.
    needed = [each if "<" in each else each.partition(">")[0] for each in project["dependencies"]]
    needed.remove("pocl-binary-distribution")
    page = (ROOT / "docs" / "install.md").read_text(encoding="utf-8")
    steps = re.search(r"^pip install --no-deps \.\npip install (.*)", page, re.M)
    assert steps and shlex.split(steps[1]) == needed
    assert re.search(r"apk add [\w-]+", page)[0] in installation_hint("Linux")
