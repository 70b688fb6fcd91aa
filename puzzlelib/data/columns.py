"""How a table's cells become a net's input. It is saved with the weights, so prediction matches training."""

import json
import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import FormatError
from .numbers import decimal_mark, is_missing, parse
from .sheet import Sheet, read_sheet
from .splitting import tell

_LARGEST = 1e38  # of float32


@dataclass(frozen=True)
class Column:
    name: str
    mean: float = 0.0
    std: float = 1.0
    categories: tuple[str, ...] | None = None  # of a column of text


@dataclass(frozen=True)
class Columns:
    """A number becomes (x − mean) / std, and a text one input for each category. A gap becomes 0.

    `decimal` is the training file's mark, which holds for other files unless their cells say otherwise.
    """

    columns: tuple[Column, ...]
    decimal: str | None = field(default=None, compare=False)

    @property
    def shape(self) -> tuple[int]:
        """Of one sample's input."""
        return (sum(1 if each.categories is None else len(each.categories) for each in self.columns),)

    def to_json(self) -> str:
        """The text that `from_json` reads back exactly."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read the text of `to_json`."""
        try:
            content = json.loads(text)
            if content["decimal"] not in (None, ".", ","):
                raise ValueError("its decimal mark is unknown")
            return cls(tuple(_checked(Column(**each)) for each in content["columns"]), content["decimal"])
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise FormatError(f"invalid columns {text!r:.200}: {error}") from error

    def read_csv(
        self, path: str | os.PathLike[str], *, encoding: str | None = None, decimal: str | None = None
    ) -> tuple[NDArray[np.float32], list[int]]:
        """The input for each row of a file that has these columns among its own, and each row's line."""
        sheet = read_sheet(Path(path), [column.name for column in self.columns], encoding)
        return self._inputs(self._values(sheet, decimal)), sheet.lines

    def _values(self, sheet: Sheet, decimal: str | None) -> NDArray[np.float64]:
        """Numbers as they are and categories by their place, with NaN for the missing."""
        numeric = [each.name for each in self.columns if each.categories is None]
        mark = decimal or decimal_mark(sheet, numeric, self.decimal) or "."
        values = np.empty((len(sheet.rows), len(self.columns)))
        for index, column in enumerate(self.columns):
            cells = sheet.column(column.name)
            if column.categories is None:
                values[:, index] = [
                    _number(sheet, column, *each, mark) for each in zip(cells, sheet.lines, strict=True)
                ]
                continue
            places = {category: place for place, category in enumerate(column.categories)}
            values[:, index] = [places.get(cell, math.nan) for cell in cells]
            if unknown := [cell for cell in cells if cell not in places and not is_missing(cell)]:
                tell(
                    f"{column.name!r} has values that are new, such as {unknown[0]!r}: they count as missing"
                )
        return values

    def _inputs(self, values: NDArray[Any]) -> NDArray[np.float32]:
        parts = [
            np.nan_to_num((own - column.mean) / column.std)[:, np.newaxis]
            if column.categories is None
            else own[:, np.newaxis] == np.arange(len(column.categories))
            for column, own in zip(self.columns, values.T, strict=True)
        ]
        return np.hstack(parts).clip(-_LARGEST, _LARGEST).astype(np.float32)


def _number(sheet: Sheet, column: Column, cell: str, line: int, mark: str) -> float:
    value = parse(cell, mark)
    if value is None or abs(value) > _LARGEST:
        raise FormatError(
            f"line {line} of {sheet.path} has {cell!r:.40} in the column {column.name!r}, which is not a "
            f"number like 1{mark}5. Correct it, or train without the column: --ignore {column.name!r}"
        )
    return value


def _checked(column: Column) -> Column:
    names = [column.name, *(column.categories or ())]
    if not (
        all(isinstance(name, str) for name in names)
        and math.isfinite(column.mean)
        and 0 < column.std < math.inf
    ):
        raise ValueError(f"{column} is no column")
    return Column(
        column.name, column.mean, column.std, None if column.categories is None else tuple(names[1:])
    )
