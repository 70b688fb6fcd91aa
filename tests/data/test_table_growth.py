"""Work and memory grow in step with a table's file."""

import tracemalloc

import numpy as np
import pytest

from puzzlelib import data
from puzzlelib.cli import make_parser, predict
from puzzlelib.data import sheet
from puzzlelib.errors import FormatError

CATEGORIES = "a,b,kind\n" + "".join(f"a{n % 250},b{n % 249},{n % 3}\n" for n in range(5000))


def peak(work):
    """What is loaded on first use does not count, nor a growth of Python's table of interned strings."""
    work()
    return min(peak_once(work), peak_once(work))


def peak_once(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("content", [CATEGORIES, "a,kind\n" + "1,0\n0,1\n" * 5000], ids=["texts", "bits"])
def test_memory_of_loading(tmp_path, content):
    (path := tmp_path / "a.csv").write_text(content)
    assert peak(lambda: data.load(path, target="kind")) < 20 * len(content)


def test_memory_of_predicting(tmp_path):
    (path := tmp_path / "a.csv").write_text(CATEGORIES)
    columns = data.load(path, target="kind").preprocessing
    options = make_parser().parse_args(["predict", "run", str(path)])

    def count_inputs():
        assert sum(np.count_nonzero(row) for _, row in predict._samples(options, columns, [])) == 10000

    assert peak(count_inputs) < 20 * len(CATEGORIES)


def test_short_rows_are_not_filled_up_without_end(tmp_path):
    (path := tmp_path / "a.csv").write_text("".join(f"x{n}," for n in range(500)) + "kind\n" + "1\n" * 500)
    with pytest.raises(FormatError, match="has 1 cells, and the header 501"):
        data.load(path, target="kind")


@pytest.mark.parametrize("spelling", [str.lower, str.upper])
def test_names_are_not_searched_for_each_column(tmp_path, monkeypatch, spelling):
    class Name(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Name.comparisons += 1
            return str.__eq__(self, other)

    def clean(cell):
        Name.comparisons += 1
        return Name(cell.strip())

    width, path = 400, tmp_path / "a.csv"
    content = "".join(f"x{n}," for n in range(width)) + "kind\n" + ("1," * width + "{}\n") * 4
    path.write_text(content.format(*"abab"))
    monkeypatch.setattr(sheet, "_clean", clean)
    columns = data.load(path, target="kind").preprocessing
    path.write_text(spelling(path.read_text()))
    assert columns.read_csv(path)[0].shape == (4, width)
    assert width < Name.comparisons < 100 * width
