import re
import warnings

import numpy as np
import pytest

from puzzlelib import data
from puzzlelib.errors import ArgumentError, FormatError

HEADER = "Länge,weight,colour,kind\n"
CLEAN = HEADER + "".join(
    f"{n / 4},{1000 + 37 * n}.5,{('grün', 'blue', 'red')[n % 3]},{('Äpfel', 'pears')[n % 2]}\n"
    for n in range(20)
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, target="kind", **options):
        (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return data.load(tmp_path / "a.csv", target=target, **options)

    return load


def contents(splits):
    arrays = [each.tolist() for part in (splits.train, splits.val) for each in part[np.arange(len(part))]]
    return splits.class_names, splits.preprocessing, arrays


def test_numbers_are_standardised_and_texts_are_one_hot(load):
    splits = load(CLEAN)
    rows, labels = splits.train[np.arange(18)]
    assert (splits.class_names, splits.preprocessing.shape, labels.sum()) == (("pears", "Äpfel"), (5,), 9)
    np.testing.assert_allclose([rows[:, :2].mean(0), rows[:, :2].std(0)], [[0, 0], [1, 1]], atol=1e-6)
    length = splits.preprocessing.columns[0]
    n = np.rint(4 * (rows[:, 0] * length.std + length.mean)).astype(int)
    assert np.array_equal(rows[:, 2:], np.eye(3)[[1, 0, 2]][n % 3]) and np.array_equal(labels, 1 - n % 2)
    assert data.Columns.from_json(splits.preprocessing.to_json()) == splits.preprocessing


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "thousands": re.sub(r";1(\d\d\d),", r";1.\1,", GERMAN),
    "quoted commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Harvest, by kind\n,,,\n\n" + CLEAN,
    "sep": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n", 7),
    "spaces": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "header again": CLEAN + HEADER,
    "other case": CLEAN.replace("kind", "KIND"),
}


@pytest.mark.parametrize("name", SAVED)
def test_as_people_save_it(load, name):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is not UTF-8")
        assert contents(load(SAVED[name])) == contents(load(CLEAN))


def test_what_is_left_out_is_told(load):
    with pytest.warns(UserWarning) as caught:
        splits = load(CLEAN + "1,2,red,\nNA,2,,pears\n")
    unlabelled, missing = (str(each.message) for each in caught)
    assert "1 rows without a 'kind', the first in line 22" in unlabelled and "2 values are missing" in missing
    assert len(splits.train) + len(splits.val) == 21


def test_numbers_as_classes(load):
    assert load("x,kind\n" + "1,10\n2,2.0\n3,2\n4,007\n" * 2).class_names == ("2", "007", "10")


AMBIGUOUS = "x;kind\n" + "1,234;a\n2,500;b\n" * 3


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (CLEAN.replace("kind", "type"), "no column 'kind': its header seems to be 'Länge'"),
        (CLEAN.replace("weight", "colour"), "two columns named 'colour'"),
        (CLEAN.replace("0.25", "0,25"), "line 3 .* has 5 cells"),
        (CLEAN.replace("0.25", "0.25 m"), "line 3 .* '0.25 m' in the column 'Länge'"),
        (CLEAN.replace("0.25", "1e99"), "line 3 .* '1e99'"),
        (CLEAN.replace("0.25", '"0.25'), "stray quote"),
        (GERMAN.replace("0,25", "0.25"), r"point in line 3 \(0.25\) and a decimal comma"),
        (AMBIGUOUS, "--decimal"),
        (HEADER, "no rows"),
        ("", "no column 'kind'"),
        (b"PK\x03\x04", "workbook"),
        ("x,kind\n1,ありがとう、東京\n".encode("cp932"), "cannot be read as .* --encoding"),
        ("x,kind\n" + "".join(f"1,{n}.25\n" for n in range(99)), "99 different values"),
        ("id,kind\n" + "".join(f"n{n},{n % 2}\n" for n in range(99)), "--ignore 'id'"),
    ],
    ids=lambda value: repr(value[-12:]),
)
def test_a_message_names_the_cause(load, content, text):
    with pytest.raises(FormatError, match=text):
        load(content)


def test_options_settle_doubts(load):
    means = [load(AMBIGUOUS, decimal=mark).preprocessing.columns[0].mean for mark in ",."]
    assert means == pytest.approx([1.867, 1867])
    assert load(CLEAN.encode("mac_roman"), encoding="mac_roman").class_names == ("pears", "Äpfel")
    assert load(CLEAN, ignore=["colour"]).preprocessing.shape == (2,)
    with pytest.raises(ArgumentError, match="--target"):
        load(CLEAN, target=None)


def test_new_rows_are_read_by_their_columns_names(load, tmp_path):
    columns = load(CLEAN).preprocessing
    length, weight, _ = columns.columns
    (tmp_path / "new.csv").write_text("colour;id;weight;Länge\nred;x;1000,5;\n\npink;y;;2\n", "utf-8")
    with pytest.warns(UserWarning, match="'pink'"):
        rows, lines = columns.read_csv(tmp_path / "new.csv")
    expected = [
        [0, (1000.5 - weight.mean) / weight.std, 0, 0, 1],
        [(2 - length.mean) / length.std, 0, 0, 0, 0],
    ]
    np.testing.assert_allclose(rows, expected, rtol=1e-6, equal_nan=False)
    assert lines == [2, 4]


def test_a_class_with_the_targets_name_is_no_header(load):
    with pytest.warns(UserWarning, match="no name"):
        splits = load(
            ",size,spam\n" + "".join(f"{n},{n},{('ham', 'spam')[n % 2]}\n" for n in range(20)), "spam"
        )
    assert (len(splits.train), [each.name for each in splits.preprocessing.columns]) == (18, ["size"])


def test_missing_targets_and_footers(load):
    with pytest.warns(UserWarning) as caught:
        assert load("x,kind\n" + "1,0\n2,1.0\n3,nan\n4,1\n" * 2).class_names == ("0", "1")
        load(CLEAN + "9,9,,Total\n")
    assert "only line 22 has the class 'Total'" in str(caught[1].message)


def in_two_classes(names, encoding):
    return ("x;kind\n" + "1;{0}\n2;{0}\n".format(names[0]) * 9 + f"3;{names[1]}\n" * 2).encode(encoding)


WESTERN = [("niño", "très bas"), ("blå", "crème"), ("plain", "£5"), ("5 €", "°C"), ("São Paulo", "ÄÖÜ")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_unicode_needs_no_word(load, encoding):
    for names in [*WESTERN, ("Äpfel", "👩\u200d🔧 ✅"), ("да", "нет"), ("₹", "✓")]:
        assert load(in_two_classes(names, encoding)).class_names == names


def test_the_western_code_page_is_told(load):
    for names in WESTERN:
        with pytest.warns(UserWarning, match="is not UTF-8.*cp1252"):
            assert load(in_two_classes(names, "cp1252")).class_names == names


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("cp1251", ("груша", "яблоко")), ("cp1250", ("Kraków", "Łeba")), ("gbk", ("北京", "苹果"))],
)
def test_other_code_pages_are_named(load, encoding, names):
    with pytest.warns(UserWarning, match=f"--encoding.*{encoding}"):
        load(in_two_classes(names, encoding))
    assert load(in_two_classes(names, encoding), encoding=encoding).class_names == names


def test_an_accent_far_down(load):
    with pytest.warns(UserWarning, match="is not UTF-8"):
        splits = load(("x,kind\n" + f"1,{'a' * 999}\n" * 300 + "2,é\n" * 2).encode("cp1252"))
    assert splits.class_names[1] == "é"


def test_new_rows_have_the_training_files_decimal_mark(load, tmp_path):
    columns = data.Columns.from_json(load("x\tkind\n" + "10.250\ta\n3,5\tb\n" * 3).preprocessing.to_json())
    (tmp_path / "new.csv").write_text("x\n10.250\n")
    assert columns.read_csv(tmp_path / "new.csv")[0].item() == pytest.approx(1)
