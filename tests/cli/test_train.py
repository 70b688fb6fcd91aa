import csv
import os
import shutil
import signal
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import puzzlelib as pz
from puzzlelib import models
from puzzlelib.cli import main, run_folder
from puzzlelib.files import holding
from puzzlelib.opencl.devices import kind_of
from tests.conftest import as_default

pytestmark = pytest.mark.usefixtures("any_driver")


def pictures(count, seed):
    """Noise, with a bright pair of rows whose place is the class."""
    labels, images = np.arange(count) % 4, np.random.default_rng(seed).integers(0, 60, (count, 8, 8))
    images[np.arange(8) // 2 == labels[:, None]] += 190
    return images.astype(np.uint8), labels.astype(np.uint8)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows").mkdir()
    for split, arrays in ("train", pictures(72, seed=0)), ("t10k", pictures(12, seed=1)):
        for kind, array in zip(("images-idx3", "labels-idx1"), arrays, strict=True):
            header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
            (tmp_path / "rows" / f"{split}-{kind}-ubyte").write_bytes(header + array.tobytes())
    return lambda *extra: main(["train", "--data", "rows", "--batch-size", "16", "--epochs", "1", *extra])


def test_a_run_learns_writes_its_folder_and_serves_predict(train, tmp_path, capsys, any_driver):
    assert train("--epochs", "4", "--out", "my run") == 0
    out = capsys.readouterr().out
    assert out.startswith(f"Device: {any_driver.name}")
    assert ("This is a CPU" in out) == (kind_of(any_driver.device) == "CPU")
    assert "72 training and 12 validation" in out
    assert "puzzlelib predict 'my run'" in out

    folder = tmp_path / "my run"
    assert sorted(path.name for path in folder.iterdir()) == [
        *("checkpoint.safetensors", "confusion.csv", "confusion.png", "curves.png", "filters.png"),
        *("metrics.csv", "model.safetensors", "run.json"),
    ]
    assert all(len(Image.open(path).convert("L").getcolors()) > 9 for path in folder.glob("*.png"))
    assert (folder / "confusion.csv").read_text("utf-8-sig").splitlines()[1:3] == ["'0,3,0,0,0", "'1,0,3,0,0"]
    header, *rows = csv.reader((folder / "metrics.csv").read_text().splitlines())
    assert header == ["epoch", "train_loss", "val_loss", "val_accuracy", "seconds"]
    epochs, train_loss, val_loss, val_accuracy, _ = np.array(rows, float).T
    assert list(epochs) == [1, 2, 3, 4]
    assert train_loss[-1] < train_loss[0] / 2
    assert val_loss[-1] < val_loss[0]
    assert val_accuracy[-1] == 1

    names = [f"{label}.png" for label in range(4)]
    for name, image in zip(names, pictures(4, seed=2)[0], strict=True):
        Image.fromarray(image).save(name)
    assert main(["predict", "my run", *names]) == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["0", "1", "2", "3"]


def test_one_seed_gives_one_file_and_each_run_a_new_folder(train, tmp_path):
    assert [train("--seed", seed) for seed in "556"] == [0, 0, 0]
    first, again, other = ((tmp_path / f"runs/cnn-{n}/model.safetensors").read_bytes() for n in (1, 2, 3))
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--data", "nowhere"], "neither a file, a folder nor the name of a data set"),
        (["--data", "rows/train-labels-idx1-ubyte"], "the folder that holds"),
        (["--out", "rows/train-labels-idx1-ubyte/run"], "--out"),
        (["--lr", "1e30"], "lower --lr"),
        (["--model", "cnn", "--pretrained"], "not for cnn"),
        (["--model", "lenet"], "8"),
        (["--target", "kind"], "CSV"),
        (["--resume"], "one folder"),
        (["--resume", "rows"], "no run to resume"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_weights(train, tmp_path, capsys, arguments, text):
    assert train(*arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("puzzlelib: ")
    assert text in line
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    "arguments", [["--epochs", "0"], ["--batch-size", "x"], ["--lr", "nan"], ["--model", "vgg"]]
)
def test_a_bad_option_is_named(train, capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        train(*arguments)
    assert f"argument {arguments[0]}" in capsys.readouterr().err


def test_a_trained_model_is_replaced_only_when_asked(train, tmp_path, capsys):
    weights = tmp_path / "run" / "model.safetensors"
    assert train("--out", "run") == 0
    first = weights.read_bytes()
    assert train("--out", "run", "--seed", "1") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert weights.read_bytes() == first
    assert train("--out", "run", "--seed", "1", "--overwrite") == 0
    assert weights.read_bytes() != first


def test_ctrl_c_saves_and_resume_gives_the_same_file(train, tmp_path, capsys, monkeypatch):
    write = run_folder.write
    assert train("--epochs", "3", "--lr", "0.01", "--out", "whole") == 0
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "write", lambda *args: write(*args) or os.kill(os.getpid(), signal.SIGINT))
        assert train("--epochs", "3", "--lr", "0.01", "--out", "run") == 130
    assert "To go on: puzzlelib train --resume run" in capsys.readouterr().err
    assert run_folder.read(tmp_path / "run").class_names == ["0", "1", "2", "3"]
    assert main(["train", "--resume", "run", "--lr", "0.5"]) == 1
    assert "--lr 0.01, which cannot become 0.5" in capsys.readouterr().err
    monkeypatch.chdir("run")
    assert main(["train", "--resume", "."]) == 0
    assert Path("model.safetensors").read_bytes() == Path("../whole/model.safetensors").read_bytes()
    assert len(Path("metrics.csv").read_text().splitlines()) == 4


def test_a_run_folder_of_version_1_predicts_and_resumes(tmp_path, monkeypatch, capsys):
    shutil.unpack_archive(Path(__file__).with_name("run-version-1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main(["predict", ".", "table.csv"]) == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["low", "high"] * 10
    assert main(["train", "--resume", ".", "--data", "table.csv", "--epochs", "9"]) == 0
    assert "epoch 8:" not in (out := capsys.readouterr().out) and "epoch 9:" in out


def test_resume_leaves_a_run_alone_that_it_cannot_continue(tmp_path, monkeypatch, capsys):
    shutil.unpack_archive(Path(__file__).with_name("run-version-1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    before = [Path(name).read_bytes() for name in ("model.safetensors", "run.json")]
    Path("other.csv").write_text(Path("table.csv").read_text().replace("low", "calm"))
    assert main(["train", "--resume", ".", "--data", "other.csv", "--epochs", "9"]) == 1
    assert "it has other class_names" in capsys.readouterr().err
    with holding(tmp_path):
        assert main(["train", "--resume", ".", "--epochs", "9"]) == 1
    assert "another process" in capsys.readouterr().err
    Path("checkpoint.safetensors").unlink()
    assert main(["train", "--resume", ".", "--epochs", "1"]) == 1
    assert "no checkpoint.safetensors" in capsys.readouterr().err
    assert [Path(name).read_bytes() for name in ("model.safetensors", "run.json")] == before


def test_the_weights_are_written_though_the_last_checkpoint_cannot_be(train, monkeypatch, capsys):
    def full_disk(path, state):
        raise pz.errors.FileError(f"cannot write {path}: No space left on device")

    monkeypatch.setattr(pz.training.checkpoints, "write", full_disk)
    assert train("--out", "run") == 1
    error = capsys.readouterr().err
    assert "No space left" in error and "model.safetensors holds all 1 epochs" in error
    assert len(run_folder.read(Path("run")).class_names) == 4 and Path("run", "metrics.csv").exists()


def test_a_run_whose_deep_pictures_each_had_their_own_white_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for number, (image, label) in enumerate(zip(*pictures(24, seed=0), strict=True)):
        Path("scans", str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.astype(np.float32) * 9).save(Path("scans", str(label), f"{number}.tif"))
    with monkeypatch.context() as first_version:
        first_version.setattr("puzzlelib.data.survey.Survey._white", lambda self: None)
        assert main(["train", "--data", "scans", "--epochs", "1", "--out", "run"]) == 0
    first = run_folder.read(Path("run")).preprocessing
    for epochs in "2", "3":
        assert main(["train", "--resume", "run", "--epochs", epochs]) == 0, capsys.readouterr().err
    assert run_folder.read(Path("run")).preprocessing == first and first.white is None


def test_a_run_that_took_a_column_of_mostly_none_for_text_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("floor,kind\n" + "None,a\nNone,b\nNone,a\n2,b\n3,a\n" * 6)
    assert main(["train", "--data", "a.csv", "--target", "kind", "--text", "floor", "--out", "run"]) == 0
    stored = run_folder.read_options(Path("run"))
    del stored.options["text"]
    run_folder.write_options(Path("run"), stored)
    assert main(["train", "--resume", "run", "--epochs", "31"]) == 0, capsys.readouterr().err


def test_a_run_on_a_cyrillic_code_page_predicts_and_resumes_without_the_option(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("city,kind\n" + "Москва,да\nКазань,нет\n" * 10, "cp1251")  # noqa: RUF001
    command = "train --data a.csv --target kind --encoding cp1251 --lr 0.01 --epochs 4 --out run"
    assert main(command.split()) == 0
    stored = run_folder.read_options(Path("run"))
    run_folder.write_options(Path("run"), stored._replace(options=stored.options | {"encoding": None}))
    assert main(["train", "--resume", "run", "--epochs", "5"]) == 0
    capsys.readouterr()
    assert main(["predict", "run", "a.csv"]) == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()[:2]] == ["да", "нет"]


def test_a_run_keeps_its_columns_of_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("zip,kind\n" + "01067,east\n50667,west\n" * 10)
    command = "train --data a.csv --target kind --text zip --lr 0.01 --epochs 4 --out run"
    assert main(command.split()) == main(["train", "--resume", "run", "--epochs", "5"]) == 0
    assert capsys.readouterr().out.count("Columns: zip (text)") == 2
    Path("new.csv").write_text("zip\n50667\n01067\n1067\n")
    assert main(["predict", "run", "new.csv"]) == 0
    out, err = capsys.readouterr()
    assert [line.split()[1] for line in out.splitlines()[:2]] == ["west", "east"]
    assert "'1067' in 'zip' (line 4)" in err


def test_a_table_trains_predicts_and_exports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1", "007", "Äpfel"]
    rows = "".join(f"{n % 3},{n};{'ab'[n % 2]};{names[n % 3]}\n" for n in range(100, 160))
    Path("a.csv").write_text(f"Harvest\n\nsize;lot;kind\n{rows}", "utf-8-sig")
    assert main(["train", "--data", "a.csv", "--target", "kind", "--out", "run"]) == 0
    Path("new.csv").write_text("lot,size\na,0.13\nb,1.13\na,2.13\n")
    assert main(["predict", "run", "new.csv", "--out", "answers.csv"]) == 0
    _, *answers = csv.reader(Path("answers.csv").read_text("utf-8-sig").splitlines())
    assert [row[:2] for row in answers] == [
        ["new.csv:2", "'=1+1"],
        ["new.csv:3", "'007"],
        ["new.csv:4", "Äpfel"],
    ]

    assert main(["export", "run", "a.onnx"]) == 0
    run = run_folder.read(Path("run"))
    logits = pz.from_onnx("a.onnx")(run.preprocessing.read_csv("new.csv")[0])
    assert [run.class_names[index] for index in logits.get().argmax(1)] == names

    for package in "onnx", "matplotlib.figure":
        monkeypatch.setitem(sys.modules, package, None)
    capsys.readouterr()
    assert (main(["export", "run", "a.onnx"]), main(["train", "--resume", "run"])) == (1, 0)
    out, err = capsys.readouterr()
    assert 'pip install ".[onnx]"' in err and 'pip install ".[plot]"' in out


@pytest.mark.full
def test_fine_tuning_on_a_folder_of_pictures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pz.save("start.safetensors", start := models.resnet18())
    for number, (image, label) in enumerate(zip(*pictures(12, seed=0), strict=True)):
        Path(f"photos/ü{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/ü{label}/{number}.JPG")
    Path("photos/ü0/bad.png").write_text("no picture")
    options = "--data photos --model resnet18 --pretrained start.safetensors --image-size 8 --epochs 1"
    assert main(["train", *options.split(), "--out", "run"]) == 0
    assert "bad.png" in (err := capsys.readouterr().err) and "1 of 13" in err
    run = run_folder.read(Path("run"))
    assert 0 < abs(run.net.conv1.weight.get() - start.conv1.weight.get()).max() < 1e-3
    assert (run.class_names[3], run.preprocessing.mean[0]) == ("ü3", 0.485)
    assert main(["predict", "run", "photos/ü0/0.JPG"]) == 0


def test_out_of_memory_suggests_accumulation(train, monkeypatch, capsys):
    as_default(pz.Driver(memory_limit=400_000), monkeypatch)
    assert train() == 1
    assert "--batch-size 4 --accumulate 4" in capsys.readouterr().err
