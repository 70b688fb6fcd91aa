"""CIFAR-10's binary files and .npz."""

import numpy as np
import pytest

from puzzlelib import data
from puzzlelib.errors import FormatError

IMAGES = np.random.default_rng(0).integers(0, 256, (20, 3, 32, 32), np.uint8)
LABELS = np.arange(20) % 2 * 7


def records(part):
    return np.hstack([LABELS[part, None].astype(np.uint8), IMAGES[part].reshape(-1, 3072)]).tobytes()


def test_cifar(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    for name, part in (
        ("data_batch_1", slice(8)),
        ("data_batch_2", slice(8, 16)),
        ("test_batch", slice(16, 20)),
    ):
        (folder / f"{name}.bin").write_bytes(records(part))
    splits = data.load(tmp_path, augment=False)
    for dataset, part in (splits.train, slice(16)), (splits.val, slice(16, 20)):
        images, labels = dataset[np.arange(len(dataset))]
        assert np.array_equal(images, splits.preprocessing.normalize(IMAGES[part]))
        assert np.array_equal(labels, LABELS[part])
    assert splits.class_names[7] == "horse"
    assert not np.array_equal(data.load(folder).train[np.arange(16)][0], splits.train[np.arange(16)][0])


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("data_batch_1.bin", records(slice(4))[:-1], "truncated"),
        ("data_batch_1.bin", b"", "truncated"),
        ("data_batch_1.bin", b"\x0a" * 3073, "the label 10"),
        ("data_batch_1", b"\x80\x02", "binary version"),
    ],
    ids=["cut", "empty", "label", "pickle"],
)
def test_bad_cifar(tmp_path, name, content, text):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FormatError, match=text):
        data.load(tmp_path)


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": IMAGES.transpose(0, 2, 3, 1), "labels": LABELS[:, None]},
        {"X": IMAGES / 255, "Y": LABELS.astype(float)},
        {"arr_0": IMAGES.astype(">i4"), "arr_1": LABELS.astype(str)},
        {"x_train": np.asfortranarray(IMAGES), "y_train": np.eye(2)[LABELS // 7]},
    ],
)
def test_every_layout_gives_the_same_samples(tmp_path, arrays):
    np.savez(tmp_path / "plain.npz", x=IMAGES, y=LABELS)
    np.savez_compressed(tmp_path / "other.npz", **arrays)
    plain, other = (data.load(tmp_path / f"{name}.npz").train[np.arange(18)] for name in ("plain", "other"))
    assert all(map(np.array_equal, plain, other))


def test_rows_with_a_test_set(tmp_path):
    x = np.arange(40.0).reshape(20, 2)
    np.savez(tmp_path / "a.npz", x_train=x, y_train=LABELS, x_test=x[:1], y_test=[7])
    splits = data.load(tmp_path / "a.npz")
    rows, labels = splits.val[np.arange(1)]
    np.testing.assert_allclose(rows, (x[:1] - x.mean(0)) / x.std(0), rtol=1e-6, equal_nan=False)
    assert (splits.class_names, labels.tolist()) == (("0", "7"), [1])


@pytest.mark.parametrize(
    ("arrays", "text"),
    [
        ({"a": IMAGES, "b": LABELS}, "holds a, b: expected x and y"),
        ({"x": IMAGES, "y": LABELS[1:]}, r"labels of shape \(19,\)"),
        ({"x": IMAGES, "y": LABELS + 0.5}, "not whole numbers"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, "Python objects"),
        ({"x": IMAGES - 127.5, "y": LABELS}, "expected 0 to 255"),
        ({"x": IMAGES[:, :2], "y": LABELS}, "grey or RGB"),
        ({"x": np.full((20, 2), np.inf), "y": LABELS}, "infinite"),
    ],
)
def test_bad_npz(tmp_path, arrays, text):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(FormatError, match=text):
        data.load(tmp_path / "a.npz")


def test_floats_a_little_above_one_have_one_scale_for_all_splits(tmp_path):
    x, y = np.full((4, 2, 2), 0.4, np.float32), np.arange(4) % 2
    np.savez(
        tmp_path / "a.npz", x_train=np.where(y[:, None, None], 1.0000001, x), y_train=y, x_test=x, y_test=y
    )
    splits = data.load(tmp_path / "a.npz")
    assert (np.unique(splits.train.images).tolist(), splits.val.images.max()) == ([102, 255], 102)
