import os
import threading
import tracemalloc
import unicodedata
import warnings

import numpy as np
import pytest
from PIL import Image

from puzzlelib import data
from puzzlelib.data import image_datasets
from puzzlelib.errors import FormatError, MissingFileError


def fill(folder, counts, size=(12, 10)):
    random = np.random.default_rng(0)
    for name, count in counts.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = random.integers(0, 256, (*size[::-1], 3), np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


def everything(dataset):
    return dataset[np.arange(len(dataset))]


def test_a_tenth_of_each_class_is_held_out_by_the_seed(tmp_path):
    fill(tmp_path, {"dog": 30, "cat": 10, "yak": 1})
    first, again, other = (data.load(tmp_path, split_seed=seed) for seed in (0, 0, 1))
    assert first.class_names == ("cat", "dog", "yak")
    assert everything(first.val)[1].tolist() == [0, 1, 1, 1]
    assert first.val.paths == again.val.paths != other.val.paths
    assert len({*first.train.paths, *first.val.paths}) == len(first.train) + len(first.val) == 41
    assert first.preprocessing.shape == (3, 10, 12)


@pytest.mark.parametrize(("train", "val"), [("train", "val"), ("Train", "Test"), ("training", "valid")])
def test_folders_for_the_splits(tmp_path, train, val):
    fill(tmp_path, {f"{train}/a": 3, f"{train}/b": 2, f"{val}/b": 2})
    splits = data.load(tmp_path)
    assert (len(splits.train), everything(splits.val)[1].tolist()) == (5, [1, 1])


def test_a_class_may_be_called_train(tmp_path):
    assert data.load(fill(tmp_path, {"train": 2, "plane": 2})).class_names == ("plane", "train")


def test_every_kind_of_picture_gives_the_same_input(tmp_path):
    grey = np.repeat([[0] * 8 + [255] * 8], 8, 0).astype(np.uint8)
    upright, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    folder = tmp_path / "train" / unicodedata.normalize("NFD", "größe 猫")
    fill(tmp_path, {"train/other": 1, "val/other": 1}, (16, 8))
    (folder / "deeper").mkdir(parents=True)
    for mode, name in ("L", "a.PNG"), ("RGBA", "ü.png"), ("P", "c.Gif"), ("CMYK", "deeper/d.TIFF"):
        upright.convert(mode).save(folder / name)
    Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "deep.png")
    upright.transpose(Image.Transpose.ROTATE_90).save(folder / "turned.JPG", exif=turned, quality=100)
    splits = data.load(tmp_path, augment=False)
    assert splits.class_names == ("größe 猫", "other")
    images, labels = everything(splits.train)
    expected = splits.preprocessing.normalize(np.broadcast_to(grey, (6, 3, 8, 16)))
    np.testing.assert_allclose(images[labels == 0], expected, atol=0.02, equal_nan=False)


def test_unreadable_pictures_are_named_and_counted(tmp_path):
    fill(tmp_path, {"a": 4, "b": 4})
    (tmp_path / "a" / "cut.png").write_bytes((tmp_path / "a" / "0.png").read_bytes()[:100])
    (tmp_path / "a" / "gone.jpg").symlink_to("nowhere")
    (tmp_path / "a" / "loop").symlink_to(tmp_path / "a")
    os.mkfifo(tmp_path / "b" / "pipe.png")
    for stray in "b/notes.txt", "labels.txt", "b/._0.png", "b/Thumbs.db", ".DS_Store":
        (tmp_path / stray).write_text("x")
    with pytest.warns(UserWarning) as caught:
        splits = data.load(tmp_path)
    cut, gone, pipe, count, strays = (str(each.message) for each in caught)
    assert "cut.png" in cut and "gone.jpg" in gone and "pipe.png" in pipe
    assert "3 of 11" in count and "2 .txt" in strays
    assert len(splits.train) + len(splits.val) == 8


def test_augmentation_crops_flips_and_follows_the_seed(tmp_path):
    ramp = Image.fromarray(np.tile(np.arange(250, dtype=np.uint8), (240, 1)))
    for name in "a", "b":
        (tmp_path / name).mkdir()
        for number in range(10):
            ramp.save(tmp_path / name / f"{number}.png")
    splits = data.load(tmp_path, image_size=16)

    def epoch(seed):
        splits.train.reseed(seed)
        return everything(splits.train)[0]

    rises = epoch(1)[:, 0, 0, -1] - epoch(1)[:, 0, 0, 0]
    assert rises.min() < 0 < rises.max() and len(set(np.abs(rises))) > 9
    assert np.array_equal(splits.train[np.array([5])][0][0], epoch(1)[5])
    assert not np.array_equal(epoch(1), epoch(2))
    assert np.array_equal(*everything(splits.val)[0])


def test_an_announced_batch_is_decoded_in_the_background_and_once(tmp_path, monkeypatch):
    train, threads, done = data.load(fill(tmp_path, {"a": 4, "b": 4})).train, [], threading.Semaphore(0)
    decode = image_datasets.decode

    def watched(*args, **kwargs):
        threads.append(threading.current_thread())
        done.release()
        return decode(*args, **kwargs)

    monkeypatch.setattr(image_datasets, "decode", watched)
    train.prefetch(np.arange(3))
    assert all(done.acquire(timeout=60) for _ in range(3))
    assert len(train[np.arange(3)][0]) == len(threads) == 3
    assert threading.current_thread() not in threads


def test_memory_holds_names_and_no_pixels(tmp_path):
    def held(count):
        folder = fill(tmp_path / str(count), {"a": count, "b": count}, (64, 64))
        # Paths intern their names. Now and then Python moves its table of those, megabytes that would count.
        return min(held_once(folder), held_once(folder))

    def held_once(folder):
        tracemalloc.start()
        try:
            train = data.load(folder).train
            for indices in np.array_split(np.arange(len(train)), len(train) // 4):
                train.prefetch(indices[::-1])  # which is never asked for
                train[indices]
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    held(15)  # what is loaded on first use does not count
    assert held(120) - held(20) < 200 * 3 * 64 * 64 / 10


@pytest.mark.parametrize(
    ("counts", "error", "text"),
    [
        ({}, MissingFileError, "it is empty"),
        ({"a": 3, "b": 0}, FormatError, "only 'a' has any"),
        ({"a": 1, "b": 1}, FormatError, "nothing to validate on"),
        ({"train/a": 2, "train/b": 2, "val/c": 1}, FormatError, "the class 'c'"),
        ({"train": 2, "val": 2}, FormatError, "one for each class"),
    ],
)
def test_a_folder_that_is_no_data_set(tmp_path, counts, error, text):
    with pytest.raises(error, match=text), warnings.catch_warnings(action="ignore"):
        data.load(fill(tmp_path, counts))


def test_other_names_of_splits_runs_inside_and_wide_pictures(tmp_path):
    ramp = Image.fromarray(np.tile(np.arange(200, dtype=np.uint8), (20, 1)))
    for name in "training_set/a", "training_set/b", "training_set/run", "test_set/a":
        (tmp_path / name).mkdir(parents=True)
        ramp.save(tmp_path / name / "1.png")
    (tmp_path / "training_set/run/run.json").touch()
    splits = data.load(tmp_path)
    assert (splits.class_names, len(splits.val)) == (("a", "b"), 1)
    assert np.ptp(splits.train[np.arange(1)][0]) > 0.45 * np.ptp(splits.val[np.arange(1)][0])
    (tmp_path / "training_set").rename(tmp_path / "first")
    with pytest.warns(UserWarning, match="folders named a recur"):
        data.load(tmp_path)
