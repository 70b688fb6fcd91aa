import numpy as np
import pytest
from PIL import ExifTags, Image

from puzzlelib.data import Preprocessing
from puzzlelib.data.polarity import is_dark_on_light
from puzzlelib.errors import ArgumentError, FileError, FormatError, MissingFileError


@pytest.fixture
def boot(sample):
    return sample.val.images[0, 0]


@pytest.fixture
def read(tmp_path):
    """Save a picture and read it back, as pixel values."""

    def read(picture, name="picture.png", *, shape=(1, 28, 28), light_on_dark=True, **options):
        picture.save(tmp_path / name, **options)
        identity = Preprocessing(shape, (0,) * shape[0], (1,) * shape[0], light_on_dark)
        result = identity.read_image(tmp_path / name)
        assert (result.shape, result.dtype) == (shape, np.float32)
        return np.rint(result * 255).squeeze()

    return read


def test_data_set_images_come_back_exactly(sample, tmp_path):
    assert not is_dark_on_light(sample.train.images).any()
    brightest = np.argsort(sample.val.images.sum(axis=(1, 2, 3)))[-20:]
    for index, expected in zip(brightest, sample.val[brightest][0], strict=True):
        Image.fromarray(sample.val.images[index, 0]).save(tmp_path / "item.png")
        np.testing.assert_array_equal(sample.preprocessing.read_image(str(tmp_path / "item.png")), expected)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("RGB", "a.bmp"),
        ("RGBA", "a.png"),
        ("LA", "a.png"),
        ("P", "a.gif"),
        ("CMYK", "a.tiff"),
        ("L", "é.PNG"),
    ],
)
def test_modes(read, boot, mode, name):
    np.testing.assert_array_equal(read(Image.fromarray(boot).convert(mode), name), boot)


def test_one_bit_picture(read, boot):
    np.testing.assert_array_equal(read(Image.fromarray(boot > 99)), (boot > 99) * 255)


@pytest.mark.parametrize(
    ("dtype", "white", "name"),
    [
        ("<u2", 65535, "a.png"),
        (">u2", 65535, "a.tiff"),
        ("i4", 65535, "a.pgm"),
        ("i4", 255, "a.tiff"),
        ("f4", 1, "a.tiff"),
        ("f4", 255, "a.tiff"),
    ],
)
def test_deep_pictures_are_scaled_not_clipped(read, boot, dtype, white, name):
    np.testing.assert_array_equal(read(Image.fromarray((boot * (white / 255)).astype(dtype)), name), boot)


def test_exif_rotation(read, boot):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = Image.fromarray(np.rot90(boot))
    for name in ("a.png", "a.tiff"):
        np.testing.assert_array_equal(read(sideways, name, exif=exif), boot)
    np.testing.assert_allclose(read(sideways, "a.jpg", exif=exif, quality=100), boot, atol=3)


def test_colour_and_resizing(read):
    picture = Image.new("RGB", (90, 40), (200, 100, 0))
    picture.paste((0, 50, 250), (45, 0, 90, 40))
    pixels = read(picture, shape=(3, 4, 6), light_on_dark=False)
    assert pixels[:, 3, 0].tolist() == [200, 100, 0]
    assert pixels[:, 0, 5].tolist() == [0, 50, 250]


def test_shrinking_averages_thin_lines(read):
    stripes = np.tile(np.array([0, 200], np.uint8), (280, 140))
    np.testing.assert_allclose(read(Image.fromarray(stripes)), 100, atol=3)


def test_dark_on_light_is_inverted_only_for_a_light_on_dark_set(read, boot):
    negative = Image.fromarray(255 - boot)
    np.testing.assert_array_equal(read(negative), boot)
    np.testing.assert_array_equal(read(negative, light_on_dark=False), 255 - boot)


def test_light_object_that_fills_the_frame_is_not_inverted(read):
    bag = np.full((28, 28), 230, np.uint8)
    bag[0, :3] = 0
    np.testing.assert_array_equal(read(Image.fromarray(bag)), bag)


@pytest.mark.parametrize("ink", ["black", "white"])
def test_drawing_on_a_transparent_ground(read, boot, ink):
    drawing = Image.new("RGBA", (28, 28), ink)
    drawing.putalpha(Image.fromarray(boot))
    np.testing.assert_array_equal(read(drawing), boot)


def test_palette_transparency(read, boot):
    drawing = Image.fromarray((boot > 99).astype(np.uint8))
    drawing.putpalette([0] * 6)
    np.testing.assert_array_equal(read(drawing, transparency=b"\x00\xfe"), (boot > 99) * 254)


def test_fully_transparent_picture(read):
    assert not read(Image.new("RGBA", (9, 9))).any()


def test_two_channels_are_refused(read, boot):
    with pytest.raises(ArgumentError, match="1 or 3 channels"):
        read(Image.fromarray(boot), shape=(2, 28, 28))


@pytest.mark.parametrize("damage", [lambda good: b"", lambda good: b"text", lambda good: good[:100]])
def test_damaged_picture_is_named(sample, boot, tmp_path, damage):
    path = tmp_path / "bad.png"
    Image.fromarray(boot).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FormatError, match=r"bad\.png"):
        sample.preprocessing.read_image(path)


def test_missing_picture_and_folder(sample, tmp_path):
    with pytest.raises(MissingFileError, match=r"gone\.png"):
        sample.preprocessing.read_image(tmp_path / "gone.png")
    with pytest.raises(FileError, match=tmp_path.name):
        sample.preprocessing.read_image(tmp_path)


def test_a_dim_colour_ppm_of_16_bits_gives_a_warning(tmp_path):
    values = np.repeat(np.arange(256) * 16, 3).astype(">u2")
    (tmp_path / "a.ppm").write_bytes(b"P6 16 16 65535\n" + values.tobytes())
    with pytest.warns(UserWarning, match="upper 8 bits"):
        Preprocessing((3, 16, 16), (0,) * 3, (1,) * 3).read_image(tmp_path / "a.ppm")
