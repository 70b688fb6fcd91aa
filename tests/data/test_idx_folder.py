import gzip
from pathlib import Path

import numpy as np
import pytest

from puzzlelib import data
from puzzlelib.errors import DTypeError, FileError, FormatError, MissingFileError

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TEST_IMAGES, TEST_LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"


@pytest.fixture
def folder(tmp_path, arrays, idx_bytes):
    folder = tmp_path / "données"
    folder.mkdir()
    for name, array in arrays.items():
        (folder / name).write_bytes(idx_bytes(array))
    return folder


def assert_holds(splits, arrays):
    np.testing.assert_array_equal(splits.train.images[:, 0], arrays[IMAGES])
    np.testing.assert_array_equal(splits.train.labels, arrays[LABELS])
    np.testing.assert_array_equal(splits.val.images[:, 0], arrays[TEST_IMAGES])
    np.testing.assert_array_equal(splits.val.labels, arrays[TEST_LABELS])


def test_folder(folder, arrays):
    splits = data.load(str(folder))
    assert_holds(splits, arrays)
    assert (splits.name, splits.class_names) == ("données", ("0", "1", "2", "3"))
    assert splits.preprocessing.shape == (1, 5, 7)
    assert splits.preprocessing.mean == pytest.approx([arrays[IMAGES].mean() / 255])
    assert splits.preprocessing.std == pytest.approx([arrays[IMAGES].std() / 255])
    assert not splits.preprocessing.light_on_dark


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name,
        lambda name: name + ".gz",
        lambda name: name.replace("-idx", ".idx"),
        lambda name: name.replace("t10k", "test"),
        lambda name: name.replace("-", "_"),
        lambda name: name.upper() + ".GZ",
        lambda name: "emnist-digits-" + name,
        lambda name: name.partition("-idx")[0] + ".idx",
    ],
)
def test_names_and_compression(folder, arrays, rename, compress):
    for path in list(folder.iterdir()):
        content = path.read_bytes()
        path.unlink()
        (folder / rename(path.name)).write_bytes(compress(content))
    assert_holds(data.load(folder), arrays)


def test_stray_files_and_archives_beside_unpacked_files(folder, arrays):
    for name in ("README.txt", f"._{IMAGES}", f"{IMAGES}.gz", f"{LABELS}.bak"):
        (folder / name).write_bytes(b"junk")
    (folder / "train-images.idx3-ubyte").mkdir()
    assert_holds(data.load(folder), arrays)


def test_validation_split_is_fixed_and_keeps_pairs(folder, idx_bytes):
    (folder / TEST_IMAGES).unlink()
    (folder / TEST_LABELS).unlink()
    (folder / IMAGES).write_bytes(idx_bytes(np.arange(40).reshape(40, 1, 1)))
    (folder / LABELS).write_bytes(idx_bytes(np.arange(40) % 2))
    splits = data.load(folder)
    assert splits.val.images.ravel().tolist() == [15, 20, 22, 25]
    assert sorted([*splits.train.images.flat, *splits.val.images.flat]) == list(range(40))
    for part in (splits.train, splits.val):
        np.testing.assert_array_equal(part.images.ravel() % 2, part.labels)
    assert splits.preprocessing.mean == pytest.approx([splits.train.images.mean() / 255])


def test_one_image_cannot_be_split(tmp_path, idx_bytes):
    (tmp_path / IMAGES).write_bytes(idx_bytes([[[1]]]))
    (tmp_path / LABELS).write_bytes(idx_bytes([0]))
    with pytest.raises(FormatError, match="nothing to validate"):
        data.load(tmp_path)


def test_classes_cover_the_test_labels(folder, idx_bytes):
    (folder / TEST_LABELS).write_bytes(idx_bytes([0, 1, 2, 3, 4, 255]))
    assert len(data.load(folder).class_names) == 256


def test_constant_images_stay_finite(folder, idx_bytes):
    (folder / IMAGES).write_bytes(idx_bytes(np.full((40, 5, 7), 77)))
    np.testing.assert_allclose(data.load(folder).train[np.arange(40)][0], 0, atol=1e-6)


def test_one_light_image_turns_inversion_off(folder, idx_bytes):
    images = np.zeros((40, 5, 7))
    images[:, 2, 3] = 255
    (folder / TEST_IMAGES).write_bytes(idx_bytes(images[:6]))
    (folder / IMAGES).write_bytes(idx_bytes(images))
    assert data.load(folder).preprocessing.light_on_dark
    images[7] = 255 - images[7]
    (folder / IMAGES).write_bytes(idx_bytes(images))
    assert not data.load(folder).preprocessing.light_on_dark


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda good: b"", "truncated"),
        (lambda good: good[:10], "ends inside its header"),
        (lambda good: good[:-1], "truncated.* needs 1400 bytes of data, it has 1399"),
        (lambda good: good + b"\0", "too long"),
        (lambda good: good[:4] + b"\xff" * 12 + good[16:], "truncated"),
        (lambda good: good[:4] + bytes(12), "empty"),
        (lambda good: b"<!DOCTYPE html>", "wrong magic number.*DOCTYPE"),
        (lambda good: good[:2] + b"\x0d" + good[3:], "float32"),
        (lambda good: good[:3] + b"\x01" + good[4:], "1-d array, expected 3-d"),
        (lambda good: gzip.compress(good)[:-20], "truncated"),
        (lambda good: gzip.compress(good)[:-8] + bytes(8), "damaged gzip"),
        (lambda good: gzip.compress(good)[:10] + b"\xff" * 50, "damaged gzip"),
    ],
)
def test_damaged_file_is_named_with_the_cause(folder, damage, cause):
    (folder / IMAGES).write_bytes(damage((folder / IMAGES).read_bytes()))
    with pytest.raises(FormatError, match=f"{IMAGES} .*{cause}"):
        data.load(folder)


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        (LABELS, (39,), "has 40 images, but .* has 39 labels"),
        (TEST_IMAGES, (6, 7, 5), r"size \(5, 7\), but the test images have size \(7, 5\)"),
        (f"other-{LABELS}", (40,), "several data sets"),
    ],
)
def test_files_that_do_not_belong_together(folder, idx_bytes, name, shape, cause):
    (folder / name).write_bytes(idx_bytes(np.zeros(shape)))
    with pytest.raises(FormatError, match=cause):
        data.load(folder)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (IMAGES, "train images"),
        (LABELS, "train labels"),
        (TEST_IMAGES, "test images"),
        (TEST_LABELS, "test labels"),
    ],
)
def test_missing_file(folder, name, cause):
    (folder / name).unlink()
    with pytest.raises(MissingFileError, match=f"has no {cause}"):
        data.load(folder)


def test_unreadable_file(folder):
    (folder / IMAGES).unlink()
    (folder / IMAGES).symlink_to("nowhere")
    with pytest.raises(FileError, match=f"{IMAGES} does not exist"):
        data.load(folder)


def test_folder_without_idx_files(tmp_path):
    with pytest.raises(MissingFileError, match="it is empty"):
        data.load(tmp_path)
    (tmp_path / "raw").touch()
    with pytest.raises(MissingFileError, match="it holds raw"):
        data.load(tmp_path)


def test_source_that_is_no_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(MissingFileError, match=r"cifar .* fashion-mnist, mnist"):
        data.load("cifar")
    with pytest.raises(FormatError, match="give the folder"):
        data.load(IMAGES)
    with pytest.raises(DTypeError, match="got int"):
        data.load(3)


@pytest.mark.parametrize("source", ["./mnist", Path("mnist")])
def test_folder_named_like_a_data_set(folder, arrays, monkeypatch, source):
    monkeypatch.chdir(folder.parent)
    folder.rename("mnist")
    assert_holds(data.load(source), arrays)
