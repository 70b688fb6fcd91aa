"""Writing CSV files in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..files import writing

# Spreadsheets run what starts like a formula, and rewrite what looks like a number, a date or a truth value.
_MONTHS = "jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz]"
_REWRITTEN = re.compile(rf"[\W\d_]|(true|false)$|({_MONTHS})[a-z]*[-./ ]*\d", re.IGNORECASE)
_A_PATH = re.compile(r"\.{0,2}/")


def _cell(value: object) -> object:
    """An apostrophe in front is the mark for text that every spreadsheet knows."""
    is_at_risk = isinstance(value, str) and _REWRITTEN.match(value) and not _A_PATH.match(value)
    return f"'{value}" if is_at_risk else value


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    with writing(path) as file:
        # Without the byte-order mark, Excel reads ANSI.
        file.write(text.getvalue().encode("utf-8-sig", "backslashreplace"))
