"""Numbers as they are written in tables, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

from ..errors import FormatError
from .notices import tell
from .sheet import Sheet

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "\u2013", "\u2014", "\\n"}
# Gaps among numbers only: among texts, "None" is a category like any other.
_NO_NUMBER = _MISSING | {"none", "<na>", ".", "#nv"}
_USUAL_MARKS = {",": ".", ";": ","}  # by the delimiter
_SPACES = " \u00a0\u202f'\u2019"


def _pattern(mark: str, others: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{others}{_SPACES}]\d{{3}})+"
    whole += rf"|[1-9]\d?(?:[{others}]\d\d)+[{others}]\d{{3}}" * (mark == ".")  # as in India
    return re.compile(rf"[-+\u2212]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "\u2212": "-", **dict.fromkeys(other + _SPACES)})
    for mark, other in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def parse(cell: str, mark: str) -> float | None:
    """With that decimal mark. None if it is no number, and NaN if it is missing."""
    if _PATTERNS[mark].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[mark]))
    return math.nan if cell.lower() in _NO_NUMBER else None


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def decimal_mark(sheet: Sheet, names: Iterable[str], usual: str | None = None) -> str | None:
    """A cell such as 1,5 decides. Of 1,234 or 1.234 alone, only the `usual` mark can."""
    proofs: dict[str, tuple[str, int]] = {}
    doubts: dict[str, tuple[str, int]] = {}
    climbing: dict[str, tuple[str, int]] = {}  # by the mark, in a column like 990, 1.000, 1.010
    for name in names:
        own, is_proved, has_hundreds = dict[str, tuple[str, int]](), False, False
        for cell, line in zip(sheet.column(name), sheet.lines, strict=True):
            has_hundreds |= len(cell) == 3 and cell.isdigit()
            if "," in cell or "." in cell:
                marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
                is_proved |= len(marks) == 1
                if len(marks) == 1:
                    proofs.setdefault(marks[0], (cell, line))
                elif marks:
                    own.setdefault("," if "," in cell else ".", (cell, line))
        doubts = own | doubts
        climbing = own | climbing if has_hundreds and not is_proved else climbing
    if len(proofs) == 2:
        (point, point_line), (comma, comma_line) = proofs["."], proofs[","]
        raise FormatError(
            f"{sheet.path} has a decimal point in line {point_line} ({point}) and a decimal comma in line "
            f"{comma_line} ({comma}): use one of them throughout"
        )
    for mark in proofs.keys() & climbing.keys():
        cell, line = climbing[mark]
        tell(
            f"{cell} in line {line} of {sheet.path} stands among whole hundreds, but is read as "
            f"{parse(cell, mark):g}, since another column has a decimal {mark!r}. If it means thousands, "
            f"save the column without that mark; if not, pass --decimal {mark}"
        )
    if proofs or not doubts:
        return next(iter(proofs), usual)
    cell, line = doubts.get(",") or doubts["."]
    doubt = (
        f"{cell} in line {line} of {sheet.path} may have a decimal mark or one for thousands: "
        "say which is the decimal one with --decimal , or --decimal ."
    )
    if not usual and ("," in doubts or sheet.delimiter == ";"):
        raise FormatError(doubt)
    if not usual or (len(sheet.header) > 1 and usual != _USUAL_MARKS.get(sheet.delimiter)):
        tell(f"{doubt} For now it is read as {parse(cell, usual or '.'):g}")
    return usual
