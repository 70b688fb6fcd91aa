"""Pictures, folders and arrays as people save them give the clean result, or a message with the cause."""

import struct
import warnings
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from puzzlelib import data
from puzzlelib.errors import ArgumentError, FormatError
from tests.data.test_image_folder import everything, fill

RAMP = np.arange(256).reshape(16, 16)
PLAIN = data.Preprocessing((1, 16, 16), (0,), (1,))


def saved(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, **options)
    return path


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), 1e-5, 1e-5, equal_nan=False)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize("step", [1, 16, 257])
def test_sixteen_bits_keep_every_level_and_their_brightness(tmp_path, name, step):
    path = saved(tmp_path / name, (RAMP * step).astype("i4" if name == "a.pgm" else "u2"))
    assert_close(PLAIN.read_image(path) * 65535 / step, RAMP)


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("f4", 1)])
def test_white_is_zero(tmp_path, dtype, white):
    path = saved(tmp_path / "a.tif", ((255 - RAMP) * white / 255).astype(dtype), tiffinfo={262: 0})
    assert_close(PLAIN.read_image(path), RAMP / 255)


def test_a_tiff_of_twelve_bits_states_its_white(tmp_path):
    pixels = int("".join(f"{value:012b}" for value in RAMP.ravel() * 16), 2).to_bytes(384)
    tags = {256: 16, 257: 16, 258: 12, 262: 1, 273: 8, 279: 384}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(b"II*\0" + struct.pack("<I384sH", 392, pixels, 6) + entries + bytes(4))
    assert_close(PLAIN.read_image(tmp_path / "a.tif"), RAMP * 16 / 4095)


def dark_and_light(folder, ending, dark, light):
    for split in "train", "val":
        saved(folder / split / "dark" / f"0.{ending}", dark)
        saved(folder / split / "light" / f"0.{ending}", light)
    return np.stack([dark, light])[:, np.newaxis].astype(float)


def assert_standardized_alike(splits, values):
    """In training, and in prediction from the stored text."""
    inputs, stored = everything(splits.train)[0], data.Preprocessing.from_json(splits.preprocessing.to_json())
    np.testing.assert_array_equal([stored.read_image(path) for path in splits.train.paths], inputs)
    assert abs(inputs.mean()) < 0.1 and abs(inputs.std() - 1) < 0.1
    scaled = (inputs - inputs.mean()) / inputs.std()
    assert np.abs(scaled - (values - values.mean()) / values.std()).max() < 1e-4


@pytest.mark.parametrize("divisor", [1, 40])
def test_a_folder_that_uses_a_part_of_sixteen_bits(tmp_path, divisor):
    values = dark_and_light(tmp_path, "png", *((RAMP * step // divisor).astype("u2") for step in (2, 16)))
    assert_standardized_alike(data.load(tmp_path, augment=False), values)
    assert len(np.unique(everything(data.load(tmp_path).train)[0])) > 100
    with pytest.warns(UserWarning, match="nearly black to a pretrained net"):
        data.load(tmp_path, preprocessing=PLAIN)


@pytest.mark.parametrize(
    ("dark", "light", "white"),
    [
        (RAMP.astype("f4") / 200, RAMP.astype("f4"), 255),
        ((RAMP - 1000).astype("i4"), (RAMP * 9).astype("i4"), 65535),
    ],
)
def test_a_folder_has_one_white_where_its_files_state_none(tmp_path, dark, light, white):
    values = dark_and_light(tmp_path, "tif", dark, light)
    with pytest.warns(UserWarning, match=f"so {white} counts as white"):
        assert_standardized_alike(data.load(tmp_path, augment=False), values)
    with warnings.catch_warnings(action="ignore"):
        assert data.load(tmp_path, preprocessing=PLAIN).preprocessing == replace(PLAIN, white=white)


def test_white_is_stored_only_if_it_is_set():
    assert "white" not in PLAIN.to_json()
    with pytest.raises(ArgumentError, match="white must be"):
        replace(PLAIN, white=0)


@pytest.mark.parametrize(
    ("value", "text"), [(np.nan, "NaN"), (np.inf, "infinite"), (-1, "cut off"), (1.9, "cut off")]
)
def test_values_that_are_lost_are_named(tmp_path, value, text):
    path = saved(tmp_path / "a.tif", np.where(RAMP == 9, value, RAMP / 255).astype("f4"))
    with pytest.warns(UserWarning, match=rf"a\.tif .*{text}"):
        assert_close(PLAIN.read_image(path)[0, 1:], RAMP[1:] / 255)


def test_deep_colour_that_loses_its_levels_is_named(tmp_path):
    def colour(step):
        rows = b"".join(b"\0" + np.repeat(row * step, 3).astype(">u2").tobytes() for row in RAMP)
        chunks = (
            b"IHDR" + struct.pack(">2I5B", 16, 16, 16, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(rows),
            b"IEND",
        )
        framed = (struct.pack(f">I{len(each)}sI", len(each) - 4, each, zlib.crc32(each)) for each in chunks)
        (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
        return PLAIN.read_image(tmp_path / "a.png")

    assert_close(colour(257), RAMP / 255)
    with pytest.warns(UserWarning, match="16-bit channels"):
        colour(16)


@pytest.mark.parametrize("ending", ["tif", "gif", "png"])
def test_further_pages_are_named_once(tmp_path, ending):
    pages = {"save_all": True, "append_images": [Image.new("L", (16, 16))]}
    for number in range(3):
        path = saved(tmp_path / "a" / f"pages-{number}.{ending}", RAMP.astype("u1"), **pages)
    with pytest.warns(UserWarning, match="several pages"):
        assert_close(PLAIN.read_image(path), RAMP / 255)
    with pytest.warns(UserWarning, match="pages-0.* and 2 more: each has several pages") as caught:
        everything(data.load(fill(tmp_path, {"b": 2})).train)
    assert len(caught) == 1


def test_an_almost_blank_scan_is_read(tmp_path):
    page = Image.new("1", (4960, 7016), 1)
    page.paste(0, (0, 0, 4960, 1000))
    page.save(tmp_path / "page.tif", compression="group4")
    assert PLAIN.read_image(tmp_path / "page.tif")[0, [0, -1], 0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("others", "text"),
    [
        (["eval/a"], "pictures in eval/ .*Name a folder val/"),
        (["bus", "car"], "pictures in bus/, car/ .*rename train/"),
        (["val/a", "test/a"], "pictures in test/"),
        (["train_images/a"], "pictures in train"),
        (["."], r"no class's folder: .*0\.png and 1 more"),
        (["train"], r"no class's folder: .*train.0\.png"),
        (["train/A"], "'A' and 'a', which differ only in case"),
        (["train/a "], "'a' and 'a '"),
    ],
)
def test_folders_that_are_left_out_or_doubtful_are_named(tmp_path, others, text):
    fill(
        tmp_path,
        dict.fromkeys(
            ["train/a", "train/b", "train_images/b" if "_" in others[0] else "train/b", *others], 2
        ),
    )
    (tmp_path / "notes").mkdir()
    with pytest.warns(UserWarning, match=text) as caught:
        data.load(tmp_path)
    assert len(caught) == 1 and "notes/" not in str(caught[0].message)


def test_a_class_with_a_run_json_is_no_run(tmp_path):
    (fill(tmp_path, {"a": 5, "b": 5, "c": 5}) / "c" / "run.json").touch()
    with pytest.warns(UserWarning, match=r"1 \.json"):
        assert data.load(tmp_path).class_names == ("a", "b", "c")


def test_a_validation_class_in_another_case(tmp_path):
    with pytest.raises(FormatError, match=r"'A'.*in case too"):
        data.load(fill(tmp_path, {"train/a": 2, "train/b": 2, "val/A": 1}))


X, Y = RAMP.reshape(4, 8, 8).astype("u1"), np.array([0, 1, 0, 1])


@pytest.mark.parametrize(
    ("arrays", "text"),
    [
        ({"x_dev": X, "y_dev": Y}, "left out x_dev.npy, y_dev.npy"),
        ({"x_val": X, "y_val": Y, "x_test": X, "y_test": Y}, "left out x_test.npy, y_test.npy"),
        ({"images": X}, "left out x.npy"),
        ({"y": np.array(["yes", "Yes"] * 2)}, "'Yes' and 'yes'"),
        ({"x": X / 255 / 17}, "about 16 levels"),
    ],
)
def test_arrays_that_are_left_out_or_doubtful_are_named(tmp_path, arrays, text):
    np.savez(tmp_path / "a.npz", **{"x": X, "y": Y} | arrays)
    with pytest.warns(UserWarning, match=text):
        data.load(tmp_path / "a.npz")


def test_labels_in_another_encoding_stay_apart(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=np.array([b"b\xe4r", b"b\xf6r"] * 2))
    assert data.load(tmp_path / "a.npz").class_names == (r"b\xe4r", r"b\xf6r")


def test_idx_files_that_are_left_out_are_named(tmp_path, archives):
    for name, content in archives.items():
        (tmp_path / name.replace("t10k-images", "val-images").replace("t10k-labels", ".labels")).write_bytes(
            content
        )
    with pytest.warns(UserWarning, match="left out .*val-images"):
        data.load(tmp_path)
