"""A wheel and a git URL, installed outside the checkout, train."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def repository(tmp_path):
    """The files that git tracks or would, as they are now."""
    copy = tmp_path / "repository"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", "--quiet", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message=copy", cwd=copy
    )
    return copy


@pytest.mark.parametrize("form", ["wheel", pytest.param("git", marks=pytest.mark.sweep)])
def test_an_installed_copy_trains(form, repository, tmp_path):
    run(sys.executable, "-m", "venv", "environment", cwd=tmp_path)
    programs = tmp_path / "environment" / "bin"
    requirement = f"git+{repository.as_uri()}"
    if form == "wheel":
        run(programs / "pip", "wheel", "--no-deps", repository, cwd=tmp_path)
        (requirement,) = tmp_path.glob("puzzlelib_cl-*-py3-none-any.whl")
    run(programs / "pip", "install", requirement, cwd=tmp_path)
    shutil.rmtree(repository)

    assert "fashion-mnist-sample" in run(programs / "puzzlelib", "train", "--epochs", "1", cwd=tmp_path)
    _, row = (tmp_path / "runs" / "cnn-1" / "metrics.csv").read_text().splitlines()
    assert float(row.split(",")[3]) > 0.75

    for command, extra in ("export runs/cnn-1 a.onnx", "onnx"), ("predict resnet18 a.png", "hub"):
        result = subprocess.run(
            [programs / "puzzlelib", *command.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert f'pip install ".[{extra}]"' in result.stderr and "Traceback" not in result.stderr
    assert next(programs.parent.rglob("imagenet-classes.txt"))
