"""A table as a data set: one column names each row's class, and the others describe it."""

import dataclasses
import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError, FormatError
from .columns import Column, Columns
from .dataset import Batch, Splits, checked_rows
from .numbers import decimal_mark, is_missing, is_number, parse
from .sheet import Sheet, read_sheet
from .splitting import MOST_CLASSES, Labelled, Options, split_off, tell

_MOST_CATEGORIES = 256
_FEW = 20  # distinct values, which are categories even if they look like numbers or each is rare
_LIKE_A_NUMBER = re.compile(r"[-+($€£¥\s]*[.,]?\d")


class Rows:
    def __init__(self, inputs: NDArray[np.float32], labels: NDArray[Any]) -> None:
        self.inputs, self.labels = inputs, labels.astype(np.int64)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: NDArray[np.integer[Any]], /) -> Batch:
        rows = checked_rows(indices, len(self))
        return self.inputs[rows], self.labels[rows]

    def __repr__(self) -> str:
        return f"Rows({len(self)} rows of {self.inputs.shape[1]} inputs)"


def read_table(
    path: Path,
    target: str,
    ignore: Sequence[str],
    encoding: str | None,
    decimal: str | None,
    options: Options,
) -> Splits:
    sheet = read_sheet(path, [target, *ignore], encoding, least_columns=2)
    left_out = {sheet.place_of(name) for name in (target, *ignore)}
    labelled = [cell == "-" or not is_missing(cell) for cell in sheet.column(target)]  # as in + and -
    if not all(labelled):
        first = sheet.lines[labelled.index(False)]
        tell(f"skipped {labelled.count(False):,} rows without a {target!r}, the first in line {first}")
        sheet = sheet._replace(
            rows=[*compress(sheet.rows, labelled)], lines=[*compress(sheet.lines, labelled)]
        )
    class_names, labels = _classes(sheet, target)
    for row in np.flatnonzero(np.bincount(labels)[labels] == 1)[-3:]:
        name = class_names[labels[row]]
        tell(f"only line {sheet.lines[row]} has the class {name!r}: is it a total or a note?")

    found = [_column_of(sheet, place) for place in range(len(sheet.header)) if place not in left_out]
    columns = Columns(tuple(filter(None, found)))
    if not columns.columns:
        raise FormatError(f"{path} has no column to predict {target!r} from")
    numeric = [each.name for each in columns.columns if each.categories is None]
    columns = Columns(columns.columns, decimal or decimal_mark(sheet, numeric))
    return table_splits(
        path, columns, (columns._values(sheet, columns.decimal), labels), None, class_names, options
    )


def _classes(sheet: Sheet, target: str) -> tuple[list[str], NDArray[np.int64]]:
    cells = sheet.column(target)
    names = {cell: cell for cell in cells}
    if all(map(is_number, names)):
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
    numbers = {name: number for number, name in enumerate(order)}
    return order, np.array([numbers[names[cell]] for cell in cells], np.int64)


def _column_of(sheet: Sheet, place: int) -> Column | None:
    name, cells = sheet.header[place], [row[place] for row in sheet.rows if not is_missing(row[place])]
    if not name or not cells:
        if name or cells:
            tell(f"left out column {place + 1} of {sheet.path}, which has no {'values' if name else 'name'}")
        return None
    values = sorted(set(cells))
    numeric = sum(bool(_LIKE_A_NUMBER.match(cell)) for cell in cells)
    if 2 * numeric > len(cells) and (len(values) > _FEW or 2 * sum(map(is_number, cells)) > len(cells)):
        return Column(name)  # reading it names any cell that is no number
    if len(values) > min(max(len(cells) // 2, _FEW), _MOST_CATEGORIES):
        raise FormatError(
            f"the column {name!r} of {sheet.path} has {len(values):,} different texts, too many for "
            f"categories. Train without it: --ignore {name!r}"
        )
    if 2 * numeric > len(cells):
        tell(f"the column {name!r} counts as text, since values like {values[-1]!r} are no plain numbers")
    return Column(name, categories=tuple(values))


def table_splits(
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
    if missing := int(np.isnan(train[0]).sum()):
        tell(f"{missing:,} values are missing in {source}: a number counts as the mean, and a text as none")
    if val is None:
        train, val = split_off(source, train, options.split_seed)
    columns = Columns(tuple(map(_measured, columns.columns, train[0].T)), columns.decimal)
    datasets = [Rows(columns._inputs(values), labels) for values, labels in (train, val)]
    return Splits(source.stem, datasets[0], datasets[1], tuple(class_names), columns)


def _measured(column: Column, values: NDArray[Any]) -> Column:
    known = values[~np.isnan(values)].astype(np.float64)
    if column.categories is not None or not known.size:
        return column
    return dataclasses.replace(
        column, mean=float(known.mean()), std=float(known.std()) if np.ptp(known) else 1.0
    )
