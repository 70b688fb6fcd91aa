import numpy as np
import pytest

from puzzlelib.data import Preprocessing
from puzzlelib.errors import ArgumentError, DTypeError, FormatError

COLOUR = Preprocessing((3, 4, 5), (0.485, 0.456, 0.1 + 0.2), (0.229, 0.224, 0.5))


def test_normalize_follows_the_formula():
    pixels = np.random.default_rng(0).integers(0, 256, (6, 4, 5, 3), dtype=np.uint8).transpose(0, 3, 1, 2)
    mean, std = (np.reshape(values, (3, 1, 1)) for values in (COLOUR.mean, COLOUR.std))
    result = COLOUR.normalize(pixels)
    assert result.dtype == np.float32
    assert result.flags.c_contiguous
    np.testing.assert_allclose(result, (pixels / 255 - mean) / std, atol=1e-6)


def test_normalize_refuses_other_input():
    with pytest.raises(DTypeError, match="float32"):
        COLOUR.normalize(np.zeros((1, 3, 4, 5), np.float32))
    with pytest.raises(ArgumentError, match=r"\(1, 4, 5, 3\)"):
        COLOUR.normalize(np.zeros((1, 4, 5, 3), np.uint8))


def test_json_round_trip_is_exact(sample):
    from_numpy = Preprocessing([np.int64(1), 2, 3], [np.float32(0.1)], [1])
    for preprocessing in (COLOUR, sample.preprocessing, from_numpy):
        assert Preprocessing.from_json(preprocessing.to_json()) == preprocessing


def test_json_as_stored_in_existing_runs():
    text = '{"shape": [1, 28, 28], "mean": [0.25], "std": [0.5], "light_on_dark": true}'
    assert Preprocessing.from_json(text) == Preprocessing((1, 28, 28), (0.25,), (0.5,), light_on_dark=True)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "[]",
        "null",
        '{"shape": [1, 2, 2], "mean": [0]}',
        '{"shape": [2, 2], "mean": [0], "std": [1]}',
        '{"shape": [1, 0, 2], "mean": [0], "std": [1]}',
        '{"shape": [1, 2.5, 2], "mean": [0], "std": [1]}',
        '{"shape": [3, 2, 2], "mean": [0], "std": [1]}',
        '{"shape": [1, 2, 2], "mean": ["0"], "std": [1]}',
        '{"shape": [1, 2, 2], "mean": [NaN], "std": [1]}',
        '{"shape": [1, 2, 2], "mean": [0], "std": [0]}',
        '{"shape": [1, 2, 2], "mean": [0], "std": [1], "light_on_dark": "no"}',
        '{"shape": [1, 2, 2], "mean": [0], "std": [1], "zoom": 0.9}',
    ],
)
def test_bad_json(text):
    with pytest.raises(FormatError, match="invalid preprocessing"):
        Preprocessing.from_json(text)
