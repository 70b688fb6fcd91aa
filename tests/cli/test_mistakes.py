"""A user's mistake gets one line that names it, and never a traceback."""

import shlex
import shutil
from pathlib import Path

import pytest

from puzzlelib.cli import main

MISTAKES = {
    "": "COMMAND",
    "trian": "invalid choice",
    "train --epochs 0": "above 0",
    "train --lr nan": "above 0",
    "train --data nowhere": "neither a file",
    "train --data table.csv": "--target",
    "train --data table.csv --target height": "no column 'height'",
    "train --data table.csv --target level --model cnn": "--model mlp",
    "train --data table.csv --target level --pretrained": "is a table",
    "train --data table.csv --target level --encoding klingon": "klingon",
    "train --data table.csv --target level --out table.csv": "cannot write",
    "train --data table.csv --target level --out .": "already holds a run",
    "train --data run.json": "not .npz",
    "train --target level": "CSV",
    "train --model cnn --pretrained": "not for cnn",
    "train --image-size 1": "1",
    "train --image-size 100000": "pixels",
    "train --model resnet18 --pretrained table.csv": "not a safetensors file",
    "train --resume": "needs one folder",
    "train --resume nowhere": "no run to resume",
    "predict nowhere a.png": "does not exist",
    "predict cnn a.png": "not for cnn",
    "predict . nowhere.csv": "does not exist",
    "predict . run.json": "no column",
    "predict . table.csv --out table.csv": "would overwrite",
    "predict . table.csv --out model.safetensors": "must end in .csv",
    "predict . nowhere.csv --out metrics.csv": "does not exist",
    "train --model vit --pretrained --image-size 64": "224",
    "predict checkpoint.safetensors table.csv": "was not written by",
    "predict resnet18 a.png --weights model.safetensors": "classes|missing",
    "export . model.safetensors": "must end in .onnx",
    "export . table.csv/a.onnx": "cannot write",
    "selftest nothing": "nothing",
    "bench nothing": "nothing",
    "tune --image 1 1 1": "1",
    "tune --model vit --image 3 30 30": "30",
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake(any_driver, tmp_path, monkeypatch, capsys, command):
    shutil.unpack_archive(Path(__file__).with_name("run-version-1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    try:
        status = main(shlex.split(command))
    except SystemExit as leaving:
        status = leaving.code
    error = capsys.readouterr().err
    assert status in (1, 2) and any(text in error for text in MISTAKES[command].split("|")), error
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
