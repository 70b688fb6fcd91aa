"""A table as a data set: one column names each row's class, and the others describe it."""

import dataclasses
import re
from array import array
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError, FormatError
from .columns import Column, Columns
from .dataset import Batch, checked_rows
from .notices import tell
from .numbers import is_missing, is_number, parse
from .sheet import Sheet, folded, read_sheet
from .splits import Splits
from .splitting import MOST_CLASSES, Labelled, Options, split_off

_MOST_CATEGORIES = 256
_FEW = 20  # distinct values, which are categories even if they look like numbers or each is rare
_LIKE_A_NUMBER = re.compile(r"[-+($€£¥\s]*[.,]?\d")
_HOLDS_A_NUMBER = re.compile(r"^\W*\d|^\D{1,6}[\s$.]\d|^(USD|EUR|GBP|CHF)\d|\d[.,]\d")  # <5, CHF 5, Rp5.000


class Rows:
    """Holds one value for each cell. Only a batch gets an input for each category."""

    def __init__(self, columns: Columns, values: NDArray[Any], labels: NDArray[Any]) -> None:
        self.columns, self.values, self.labels = columns, values, labels.astype(np.int64)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: NDArray[np.integer[Any]], /) -> Batch:
        rows = checked_rows(indices, len(self))
        return self.columns._inputs(self.values[rows]), self.labels[rows]

    def __repr__(self) -> str:
        return f"Rows({len(self)} rows of {self.columns.shape[0]} inputs)"


def read_table(
    path: Path,
    target: str,
    ignore: Sequence[str],
    text: Sequence[str],
    encoding: str | None,
    decimal: str | None,
    options: Options,
) -> Splits:
    sheet = read_sheet(path, [target, *ignore, *text], encoding, least_columns=2)
    left_out, as_text = ({sheet.places[name] for name in names} for names in ([target, *ignore], text))
    is_text = sheet.places[target] in as_text
    sheet = _with_a_class(sheet, target, is_text)
    class_names, labels = _classes(sheet, target, is_text)
    for row in np.flatnonzero(np.bincount(labels)[labels] == 1)[-3:]:
        name = class_names[labels[row]]
        tell(f"only line {sheet.lines[row]} has the class {name!r}: is it a total or a note?")

    places = (place for place in range(len(sheet.header)) if place not in left_out)
    columns = Columns(tuple(filter(None, (_column_of(sheet, place, place in as_text) for place in places))))
    if not columns.columns:
        raise FormatError(f"{path} has no column to predict {target!r} from")
    columns = Columns(columns.columns, decimal or columns._mark_of(sheet))
    values = columns._values(sheet, columns.decimal)
    del sheet  # which takes most of the memory
    return _splits(path, columns, (values, labels), None, class_names, options)


def _with_a_class(sheet: Sheet, target: str, is_text: bool) -> Sheet:
    cells = sheet.column(target)
    kept = [bool(cell) if is_text else cell == "-" or not is_missing(cell) for cell in cells]  # as in + and -
    if all(kept):
        return sheet
    word = next((cell for cell, is_kept in zip(cells, kept, strict=True) if cell and not is_kept), None)
    tell(
        f"skipped {kept.count(False):,} rows without a {target!r}, the first in line "
        f"{sheet.lines[kept.index(False)]}" + f". If {word!r} is a class, pass --text {target!r}" * bool(word)
    )
    return sheet._replace(
        cells=[*compress(sheet.cells, np.repeat(kept, len(sheet.header)))],
        lines=array("q", compress(sheet.lines, kept)),
    )


def _classes(sheet: Sheet, target: str, is_text: bool) -> tuple[list[str], NDArray[np.int64]]:
    cells = sheet.column(target)
    names = {cell: cell for cell in cells}
    if not is_text and all(map(is_number, names)):
        # 1, 1.0 and 1,0 are one class. Other spellings, such as 007, are kept.
        names = {cell: re.sub(r"(?<=\d)[.,]0{1,2}$", "", cell) for cell in names}
        order = sorted(
            set(names.values()), key=lambda name: (parse(name, ".") or parse(name, ",") or 0, name)
        )
    else:
        order = sorted(names)
    if len(order) < 2 or len(order) > min(max(len(cells) // 2, _FEW), MOST_CLASSES):
        raise FormatError(
            f"the column {target!r} of {sheet.path} has {len(order):,} different values in "
            f"{len(cells):,} rows. `train` fits classes: two or more, each with several rows"
        )
    if not is_text:
        _tell_of_alike(target, order)
    numbers = {name: number for number, name in enumerate(order)}
    return order, np.array([numbers[names[cell]] for cell in cells], np.int64)


def _column_of(sheet: Sheet, place: int, is_text: bool) -> Column | None:
    name = sheet.header[place]
    cells = [cell for cell in sheet.column_at(place) if cell and (is_text or not is_missing(cell))]
    if not name or not cells:
        if name or cells:
            tell(f"left out column {place + 1} of {sheet.path}, which has no {'values' if name else 'name'}")
        return None
    values = set(cells)
    if not is_text:
        words = {value for value in values if not is_number(value)}
        if not words or _are_numbers(cells, values, words):
            return Column(name)  # reading it names any cell that is no number
        if len(values) > min(max(len(cells) // 2, _FEW), _MOST_CATEGORIES):
            raise FormatError(
                f"the column {name!r} of {sheet.path} has {len(values):,} different texts such as "
                f"{min(words)!r:.40}, too many for categories. Leave it out with --ignore {name!r}, "
                f"or keep them all with --text {name!r}"
            )
        if words != values or 2 * sum(bool(_HOLDS_A_NUMBER.search(word)) for word in words) > len(words):
            tell(
                f"the column {name!r} counts as text, since values like {min(words)!r:.40} are no plain "
                f"numbers. Correct them if it holds amounts, or pass --text {name!r} if these are categories"
            )
        _tell_of_alike(name, sorted(values))
    return Column(name, categories=tuple(sorted(values)))


def _are_numbers(cells: list[str], values: set[str], words: set[str]) -> bool:
    """Of a column in which some values, the `words`, are no numbers."""
    if len(values) <= min(_FEW, len(cells) // 2):  # a scale, such as 0, 1, 2, 3+
        return False
    if words != values and all(parse(word, ".") is not None for word in words):  # gaps, such as None
        return True
    numbers = filter(_LIKE_A_NUMBER.match if len(values) > _FEW else is_number, cells)
    return 2 * len(list(numbers)) > len(cells)


def _tell_of_alike(column: str, values: list[str]) -> None:
    """They stay apart, since a and A may well be two letters, and 1.1 and 1.10 two versions."""
    seen: dict[object, str] = {}
    for value in values:
        number = parse(value, ".")
        if (other := seen.setdefault(folded(value) if number is None else number, value)) != value:
            tell(
                f"{other!r} and {value!r} in the column {column!r} count as different. Spell them alike if "
                f"they mean the same, or else pass --text {column!r}"
            )
            break


def table_splits(
    source: Path,
    columns: Columns,
    train: Labelled,
    val: Labelled | None,
    class_names: Sequence[str],
    options: Options,
) -> Splits:
    """Of arrays of numbers, with NaN for the missing."""
    if missing := sum(int(np.isnan(values).sum()) for values, _ in filter(None, (train, val))):
        tell(f"{missing:,} values are missing in {source}: each counts as the mean")
    return _splits(source, columns, train, val, class_names, options)


def _splits(
    source: Path,
    columns: Columns,
    train: Labelled,
    val: Labelled | None,
    class_names: Sequence[str],
    options: Options,
) -> Splits:
    """Of values as `Columns` reads them. Only the training rows decide the means and deviations."""
    if options.preprocessing or options.image_size or options.augment:
        raise ArgumentError(
            f"{source} is a table, and pretrained models, image sizes and augmentation are for images"
        )
    if val is None:
        train, val = split_off(source, train, options.split_seed)
    columns = Columns(tuple(map(_measured, columns.columns, train[0].T)), columns.decimal)
    datasets = [Rows(columns, *part) for part in (train, val)]
    return Splits(source.stem, datasets[0], datasets[1], tuple(class_names), columns)


def _measured(column: Column, values: NDArray[Any]) -> Column:
    known = values[~np.isnan(values)].astype(np.float64)
    if column.categories is not None or not known.size:
        return column
    return dataclasses.replace(
        column, mean=float(known.mean()), std=float(known.std()) if np.ptp(known) else 1.0
    )
