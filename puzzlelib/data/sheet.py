"""A CSV file as people save it, cut into a header and rows of text."""

import codecs
import csv
import io
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet

from ..errors import ArgumentError, FormatError
from ..files import expect_room, reading
from .notices import tell

_DELIMITERS = ",;\t|"
_UNICODE = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"
_WESTERN, _OTHER_PAGES = ["cp1252"], ("cp1250", "cp1251", "cp932", "gb18030", "cp949")
_MOST_TITLE_ROWS = 50
_BYTES_PER_BYTE = 20  # of Python's strings and lists, for a file of short cells


class Sheet(NamedTuple):
    path: Path
    delimiter: str
    header: list[str]
    places: dict[str, int]  # of the columns, by their own names and by those that were asked for
    cells: list[str]  # row after row, each as long as the header
    lines: Sequence[int]  # where each row ends in the file

    def column(self, name: str) -> list[str]:
        return self.column_at(self.places[name])

    def column_at(self, place: int) -> list[str]:
        return self.cells[place :: len(self.header)]


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.replace("\r\n", "\n")).strip().strip("\ufeff\u200b")


def folded(name: str) -> str:
    """The same for names that differ only in case and spacing."""
    return " ".join(_clean(name).casefold().split())


def read_sheet(
    path: Path, needed: Sequence[str], encoding: str | None, least_columns: int = 1, known: Sequence[str] = ()
) -> Sheet:
    """The header is the first row with the `needed` names, in any case. It also tells the delimiter."""
    file = io.StringIO(
        _text_of(path, encoding, [*needed, *known]).removeprefix("\ufeff").removesuffix("\x1a"), newline=""
    )
    found = {delimiter: _find_header(file, delimiter, needed, least_columns) for delimiter in _DELIMITERS}
    delimiter = max(found, key=lambda each: found[each][:2])
    matches, _, line, header = found[delimiter]
    places, named = _places(path, header, needed, matches > 0), sum(map(bool, header))
    for end, row in _rows(file, delimiter, strict=False):
        if end >= line:
            break
        if sum(map(bool, row)) >= max(named, 2):
            tell(f"skipped all above the header in line {line} of {path}, though line {end} is a full row")
            break

    cells, lines = list[str](), array("q")
    width, size, start = len(header), file.seek(0, io.SEEK_END), line + 1
    try:
        for end, row in _rows(file, delimiter, strict=True, after=line):
            # A note of one cell is filled up to a row, but not to more cells than the file could hold.
            filled = sum(map(bool, row))
            if any(row[width:]) or (len(row) < width and filled > (len(cells) < size)):
                raise FormatError(
                    f"line {end} of {path} has {len(row)} cells, and the header {width}. Each column needs "
                    f"a cell in the header, and a cell that holds {delimiter!r} must be in quotes"
                )
            if end > start and any(cell.count(delimiter) >= width - 1 and "\n" in cell for cell in row):
                tell(f"quotes join lines {start} to {end} of {path} into one row: is one of them stray?")
            if filled and row[:width] != header:
                cells += row[:width] + [""] * (width - len(row))
                lines.append(end)
            start = end + 1
    except csv.Error as error:
        raise FormatError(
            f"{path} is not valid CSV from line {start} on, perhaps for a stray quote: {error}"
        ) from None
    if not lines:
        raise FormatError(f"{path} has no rows below its header")
    return Sheet(path, delimiter, header, places, cells, lines)


def code_pages_for(words: Sequence[str]) -> list[str]:
    """A table has too few words to tell code pages apart, so the names that it should hold decide."""
    text = "".join(words)
    fitting = [
        page for page in (*_WESTERN, *_OTHER_PAGES) if text.encode(page, "ignore").decode(page) == text
    ]
    return _WESTERN if fitting[:1] in (_WESTERN, []) else fitting


def encoding_of(content: bytes, words: Sequence[str]) -> str | None:
    candidates = *_UNICODE, *code_pages_for(words)
    return chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=candidates, no_match_encoding=candidates[-1]
    )["encoding"]


def _text_of(path: Path, encoding: str | None, words: Sequence[str]) -> str:
    with reading(path) as file:
        expect_room(path, path.stat().st_size, _BYTES_PER_BYTE)
        content = file.read()
    name = encoding or encoding_of(content, words)
    if name is None:
        raise FormatError(
            f"{path} is not text: save a workbook as CSV, unpack an archive, or pass --encoding"
        )
    try:
        text = content.decode(name)
    except (LookupError, UnicodeError) as error:
        raise (ArgumentError if encoding else FormatError)(
            f"{path} cannot be read as {name!r} ({error}): name its own with --encoding, or save it as UTF-8"
        ) from None
    if not encoding and not name.lower().startswith(("ascii", "utf")):
        tell(
            f"{path} is not UTF-8, and was read as {codecs.lookup(name).name}. For other languages pass "
            "--encoding, such as cp1250, cp1251, cp932 or gbk"
        )
    return text


def _rows(file: io.StringIO, delimiter: str, strict: bool, after: int = 0) -> Iterator[tuple[int, list[str]]]:
    file.seek(0)
    reader = csv.reader(islice(file, after, None), delimiter=delimiter, skipinitialspace=True, strict=strict)
    clean = lru_cache(1 << 14)(_clean)  # so that equal cells share one string
    return ((after + reader.line_num, list(map(clean, row))) for row in reader)


def _find_header(
    file: io.StringIO, delimiter: str, needed: Sequence[str], least: int
) -> tuple[int, int, int, list[str]]:
    """The best row: how many names it has, its width, its line, and its cells."""
    best: tuple[int, int, int, list[str]] = 0, 0, 0, []
    wanted = set(map(folded, needed))
    with suppress(csv.Error):  # with the wrong delimiter, quotes pair up wrongly
        for line, row in islice(_rows(file, delimiter, strict=False), _MOST_TITLE_ROWS):
            while row and not row[-1]:
                row.pop()
            matches = len(wanted.intersection(map(folded, row))) if sum(map(bool, row)) >= least else 0
            if (matches, len(row)) > best[:2]:  # of equals the first, as a class may have the target's name
                best = matches, len(row), line, row
    return best


def _places(path: Path, header: list[str], needed: Sequence[str], is_header: bool) -> dict[str, int]:
    """A name in another case stands for a column only where it can mean no other."""
    places, asked = {name: place for place, name in enumerate(header)}, set(needed)
    others = {folded(name): place for name, place in places.items() if name not in asked}
    rivals = Counter(map(folded, header))
    for name in needed:
        if name not in places and rivals[folded(name)] == 1 and folded(name) in others:
            places[name] = others.pop(folded(name))
        if name not in places or not is_header:
            names = ", ".join(map(repr, header[:12])) + ", ..." * (len(header) > 12)
            raise FormatError(f"{path} has no column {name!r}: its header seems to be {names or 'missing'}")
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise FormatError(f"{path} has two columns named {repeated[0]!r}: rename one of them")
    return places
