"""A CSV file as people save it, cut into a header and rows of text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from ..errors import ArgumentError, FormatError
from ..files import expect_room, reading
from .splitting import tell

_DELIMITERS = ",;\t|"
_ENCODINGS = [
    "ascii",
    "utf_8",
    "utf_16",
    "utf_16_le",
    "cp1252",
    "cp1250",
    "cp1251",
    "cp932",
    "gb18030",
    "cp949",
]
# How other scripts and Polish look in the commonest code page, which statistics mistake in short texts.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{3}|[¹³¥£¿¯¾¼][a-z]|[\x01-\x08]")
_MOST_TITLE_ROWS = 50
_BYTES_PER_BYTE = 20  # of Python's strings and lists, for a file of short cells


class Sheet(NamedTuple):
    path: Path
    delimiter: str
    header: list[str]
    rows: list[list[str]]  # each as long as the header
    lines: list[int]  # where each row ends in the file

    def place_of(self, name: str) -> int:
        return self.header.index(name) if name in self.header else _folded(self.header).index(_key(name))

    def column(self, name: str) -> list[str]:
        place = self.place_of(name)
        return [row[place] for row in self.rows]


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.replace("\r\n", "\n")).strip().strip("\ufeff\u200b")


def _key(name: str) -> str:
    return " ".join(_clean(name).casefold().split())


def _folded(names: Sequence[str]) -> list[str]:
    return list(map(_key, names))


def read_sheet(path: Path, needed: Sequence[str], encoding: str | None, least_columns: int = 1) -> Sheet:
    """The header is the first row with the `needed` names, in any case. It also tells the delimiter."""
    text = _text_of(path, encoding)
    found = {delimiter: _find_header(text, delimiter, needed, least_columns) for delimiter in _DELIMITERS}
    delimiter = max(found, key=lambda each: found[each][:2])
    matches, _, line, header = found[delimiter]
    if matches < len(needed):
        missing = next(name for name in needed if _key(name) not in _folded(header) or not matches)
        names = ", ".join(map(repr, header[:12])) + ", ..." * (len(header) > 12)
        raise FormatError(f"{path} has no column {missing!r}: its header seems to be {names or 'missing'}")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise FormatError(f"{path} has two columns named {repeated[0]!r} in line {line}")

    sheet = Sheet(path, delimiter, header, [], [])
    try:
        for end, row in _rows(text, delimiter, strict=True, after=line):
            if any(row[len(header) :]) or (len(row) < len(header) and sum(map(bool, row)) > 1):
                raise FormatError(
                    f"line {end} of {path} has {len(row)} cells, and the header {len(header)}. "
                    f"A cell that holds {delimiter!r} must be in quotes"
                )
            if any(row) and row[: len(header)] != header:
                sheet.rows.append((row + [""] * len(header))[: len(header)])
                sheet.lines.append(end)
    except csv.Error as error:
        start = max([line, *sheet.lines[-1:]]) + 1
        raise FormatError(
            f"{path} is not valid CSV from line {start} on, perhaps for a stray quote: {error}"
        ) from None
    if not sheet.rows:
        raise FormatError(f"{path} has no rows below its header")
    return sheet


def _text_of(path: Path, encoding: str | None) -> str:
    with reading(path) as file:
        expect_room(path, path.stat().st_size, _BYTES_PER_BYTE)
        content = file.read()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FormatError(f"{path} is a workbook or an archive: save the sheet as CSV")
    if encoding is not None:
        try:
            return content.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ArgumentError(f"{path} cannot be read in the encoding {encoding!r}: {error}") from None
    if b"\0" not in content:
        with suppress(UnicodeError):
            return content.decode()
        with suppress(UnicodeError):
            if not _NOT_WESTERN.search(text := content.decode("cp1252")):
                return _guessed(path, text, "cp1252")
    best = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    if best is None:
        raise FormatError(
            f"{path} is not text in a usual encoding: save it as UTF-8, or name one with --encoding"
        )
    return (
        str(best) if best.encoding.startswith(("ascii", "utf")) else _guessed(path, str(best), best.encoding)
    )


def _guessed(path: Path, text: str, encoding: str) -> str:
    tell(f"{path} is not UTF-8, and was read as {encoding}. If names look wrong, pass --encoding")
    return text


def _rows(text: str, delimiter: str, strict: bool, after: int = 0) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text.removeprefix("\ufeff").removesuffix("\x1a"), newline="")
    for _ in range(after):
        lines.readline()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((after + reader.line_num, list(map(_clean, row))) for row in reader)


def _find_header(
    text: str, delimiter: str, needed: Sequence[str], least: int
) -> tuple[int, int, int, list[str]]:
    """The best row: how many names it has, its width, its line, and its cells."""
    best: tuple[int, int, int, list[str]] = 0, 0, 0, []
    wanted = _folded(needed)
    try:
        for _, (line, row) in zip(
            range(_MOST_TITLE_ROWS), _rows(text[: 1 << 22], delimiter, strict=False), strict=False
        ):
            while row and not row[-1]:
                row.pop()
            filled, keys = sum(map(bool, row)), set(_folded(row))
            matches = sum(name in keys for name in wanted) if filled >= least else 0
            if (matches, len(row)) > best[:2]:  # of equals the first, as a class may have the target's name
                best = matches, len(row), line, row
    except csv.Error:  # with the wrong delimiter, quotes pair up wrongly
        pass
    return best
