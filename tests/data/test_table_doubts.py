"""What a table could mean in two ways is told, with the option that settles it. Other warnings fail."""

import numpy as np
import pytest

from puzzlelib import data
from puzzlelib.errors import ArgumentError, FormatError


@pytest.fixture
def load(tmp_path):
    def load(cells, kinds="ab", delimiter="\t", above="", **options):
        rows = (f"{cell}{delimiter}{kinds[n % len(kinds)]}\n" for n, cell in enumerate(cells))
        (tmp_path / "a.csv").write_text(f"{above}x{delimiter}kind\n" + "".join(rows), "utf-8")
        return data.load(tmp_path / "a.csv", target="kind", **options)

    return load


@pytest.fixture
def read(tmp_path):
    def read(columns, content, **options):
        (tmp_path / "new.csv").write_text(content, "utf-8")
        return columns.read_csv(tmp_path / "new.csv", **options)[0].tolist()

    return read


def numbers(splits):
    (column,) = splits.preprocessing.columns
    inputs = np.concatenate([part[np.arange(len(part))][0] for part in (splits.train, splits.val)])
    return sorted(inputs[:, 0].astype(float) * column.std + column.mean)


def columns_of(*names, decimal=None, categories="null"):
    each = ", ".join(f'{{"name": "{name}", "categories": {categories}}}' for name in names)
    return data.Columns.from_json(f'{{"columns": [{each}], "decimal": {decimal or "null"}}}')


@pytest.mark.parametrize("delimiter", ",\t|")
def test_a_point_that_may_group_thousands(load, delimiter):
    cells = ["990", "1.000", "1.010", "1.020"]
    with pytest.warns(UserWarning, match=r"1\.000 in line 3 .* --decimal , .* read as 1$"):
        load(cells, delimiter=delimiter)
    assert numbers(load(cells, delimiter=delimiter, decimal=",")) == pytest.approx([990, 1000, 1010, 1020])
    with_a_point = numbers(load(cells, delimiter=delimiter, decimal="."))
    assert with_a_point == pytest.approx([1, 1.01, 1.02, 990], abs=1e-4)  # float32's step at 990


@pytest.mark.parametrize(
    ("mark", "row", "value"),
    [('"."', "1,250;2", 1250), ('"."', "1.250\t2", 1.25), ('","', "1.250,2", 1250), (None, "1.250,2", 1.25)],
)
def test_new_rows_that_may_come_from_another_locale(read, mark, row, value):
    columns, content = columns_of("x", "y", decimal=mark), f"x{row[5]}y\n{row}\n"
    with pytest.warns(UserWarning, match=f"--decimal .* read as {value}$"):
        assert read(columns, content) == [[value, 2]]
    assert read(columns, content, decimal=row[1]) == [[1.25, 2]]
    with pytest.raises(ArgumentError, match="decimal"):
        read(columns, content, decimal="comma")


def test_lakhs(load):
    assert numbers(load(["1,23,456", "12,34,567.5"] * 2))[1:3] == pytest.approx([123456, 1234567.5])


@pytest.mark.parametrize("gap", ["None", "<NA>", ".", "#NV"])
@pytest.mark.parametrize("most", [True, False])
def test_gaps_among_numbers(load, gap, most):
    cells = [gap if n % 3 else n + 0.5 for n in range(90)] if most else [gap, *range(89)]
    with pytest.warns(UserWarning, match=f"{cells.count(gap)} values are missing .* '{gap}' in 'x'"):
        assert load(cells).preprocessing.shape == (1,)


def test_none_among_texts_is_a_category(load):
    assert load(["None", "brick"] * 9).preprocessing.columns[0].categories == ("None", "brick")


@pytest.mark.parametrize("form", ["R$ {}", "₹{}", "CHF {}", "<{}", "Rp{}.000", "kr. {}"])
def test_amounts_that_count_as_text(load, form):
    cells = [form.format(n % 30) for n in range(90)]
    with pytest.warns(UserWarning, match="counts as text.* --text 'x'"):
        load(cells)
    assert load(cells, text="x").preprocessing.shape == (30,)


@pytest.mark.parametrize(
    "values", [["0", "1", "2", "3+"], ["2", "3", "4", "5more"], ["2", "4", "more"], ["<0.1"] * 5 + ["0.5"]]
)
def test_scales_are_categories(load, values):
    with pytest.warns(UserWarning, match="counts as text.* --text 'x'"):
        assert load(values * 9).preprocessing.columns[0].categories == tuple(sorted(set(values)))


@pytest.mark.parametrize(
    "cells", [[*range(59), "60+"], [f"n{n}" for n in range(300)]], ids=["numbers", "many"]
)
def test_text_settles_a_refusal(load, cells):
    with pytest.raises(FormatError, match="--text 'x'"):
        load(cells)
    assert load(cells, text=["X"]).preprocessing.shape == (len(cells),)


def test_text_keeps_values_as_written(load):
    with pytest.warns(UserWarning, match="If 'NA' is a class, pass --text 'kind'"):
        assert load(range(30), ["EU", "NA", "AS"]).class_names == ("AS", "EU")
    splits = load(["007", "7", "NA"] * 8, ["1", "1.0", "NA", "Na"], text=["x", "kind"])
    assert splits.class_names == ("1", "1.0", "NA", "Na")
    assert splits.preprocessing.columns[0].categories == ("007", "7", "NA")


@pytest.mark.parametrize("pair", [("Yes", "yes"), ("TRUE", "True"), ("a  b", "a b"), ("01", "1")])
def test_one_value_in_two_spellings(load, pair):
    message = f"{pair[0]!r} and {pair[1]!r} in the column"
    with pytest.warns(UserWarning, match=f"{message} 'kind'.* --text 'kind'"):
        assert load(range(20), pair).class_names == pair
    with pytest.warns(UserWarning, match=f"{message} 'x'|counts as text") as told:
        load([*pair, "other"] * 9)
    assert message in str(told[-1].message)


def test_gaps_in_new_rows_are_told_once(read):
    with pytest.warns(UserWarning, match=r"3 values are missing .* as 'pink' in 'y' \(line 3\)") as told:
        rows = read(columns_of("x", "y", categories='["red"]'), "x,y\nred,\nNA,pink\n")
    assert (rows, len(told)) == ([[1, 0], [0, 0]], 1)
    with pytest.warns(UserWarning, match=r"'' in 'y' \(line 2\): a number counts as the mean"):
        assert read(columns_of("x", "y"), "x,y\n1,\n") == [[1, 0]]


@pytest.mark.parametrize(("names", "content"), [("tT", "t,u\n1,2\n"), (["ab"], "AB,Ab\n1,2\n")])
def test_a_name_in_another_case_must_mean_one_column(read, names, content):
    with pytest.raises(FormatError, match=f"no column '{names[-1]}'"):
        read(columns_of(*names), content)
    assert read(columns_of(*"tT"), "T,t\n1,2\n") == [[2, 1]]


def test_rows_that_would_vanish(load):
    with pytest.warns(UserWarning, match="above the header in line 2 .* line 1 is a full row"):
        load(range(20), above="5\ta\n")
    with pytest.warns(UserWarning, match="quotes join lines 3 to 5|counts as text") as told:
        load(["u", '"', "u", '"', *"uv" * 9])
    assert "quotes join" in str(told[0].message)


def test_a_point_that_may_group_thousands_beside_a_column_with_a_decimal_one(tmp_path):
    rows = "".join(f"{cell}\t0.5\t{kind}\n" for cell in ("990", "1.000", "1.010") for kind in "ab")
    (tmp_path / "a.csv").write_text(f"x\ty\tkind\n{rows}")
    with pytest.warns(UserWarning, match=r"1\.000 in line 4 .* whole hundreds.* --decimal \."):
        data.load(tmp_path / "a.csv", target="kind")
    data.load(tmp_path / "a.csv", target="kind", decimal=".")


@pytest.mark.parametrize("form", ["USD{}", "Rs.{}", "about {}"])
def test_amounts_behind_a_word(load, form):
    with pytest.warns(UserWarning, match="--text"):
        load([form.format(number % 40) for number in range(400)])
