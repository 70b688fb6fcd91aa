"""How a table's cells become a net's input. It is saved with the weights, so prediction matches training."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError, FormatError
from .notices import tell
from .numbers import decimal_mark, is_missing, parse
from .sheet import Sheet, read_sheet

_LARGEST = 1e38  # of float32
_MOST_NAMED = 5
_ROWS_AT_ONCE = 32


@dataclass(frozen=True)
class Column:
    name: str
    mean: float = 0.0
    std: float = 1.0
    categories: tuple[str, ...] | None = None  # of a column of text

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)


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
        return (sum(each.width for each in self.columns),)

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
        values, lines = self._read(path, encoding, decimal)
        return self._inputs(values), list(lines)

    def _each_row(
        self, path: Path, encoding: str | None, decimal: str | None
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """As `read_csv`, without holding an input for every category of every row."""
        values, lines = self._read(path, encoding, decimal)
        parts = (values[start : start + _ROWS_AT_ONCE] for start in range(0, len(values), _ROWS_AT_ONCE))
        return zip(lines, chain.from_iterable(map(self._inputs, parts)), strict=True)

    def _read(
        self, path: str | os.PathLike[str], encoding: str | None, decimal: str | None
    ) -> tuple[NDArray[np.float64], Sequence[int]]:
        if decimal not in (None, ".", ","):
            raise ArgumentError(f"decimal is '.' or ',', got {decimal!r}")
        sheet = read_sheet(Path(path), [column.name for column in self.columns], encoding, known=self._words)
        return self._values(sheet, decimal or self._mark_of(sheet)), sheet.lines

    @property
    def _words(self) -> list[str]:
        return [word for each in self.columns for word in (each.name, *(each.categories or ()))]

    def _mark_of(self, sheet: Sheet) -> str | None:
        numeric = [each.name for each in self.columns if each.categories is None]
        return decimal_mark(sheet, numeric, self.decimal)

    def _values(self, sheet: Sheet, mark: str | None) -> NDArray[np.float64]:
        """Numbers as they are and categories by their place, with NaN for the missing."""
        values, gaps = np.empty((len(sheet.lines), len(self.columns))), []
        for column, own in zip(self.columns, values.T, strict=True):
            cells = sheet.column(column.name)
            if column.categories is None:
                rows = zip(cells, sheet.lines, strict=True)
                own[:] = np.fromiter((_number(sheet, column, *each, mark or ".") for each in rows), float)
            else:
                places = {category: place for place, category in enumerate(column.categories)}
                own[:] = [places.get(cell, math.nan) for cell in cells]
            if missing := np.flatnonzero(np.isnan(own)).tolist():
                row = next((row for row in missing if not is_missing(cells[row])), missing[0])
                example = f"{cells[row]!r:.40} in {column.name!r} (line {sheet.lines[row]})"
                gaps.append((is_missing(cells[row]), example))
        if gaps:  # what does not look like a gap is named first
            examples = ", ".join(example for _, example in sorted(gaps)[:_MOST_NAMED])
            tell(
                f"{np.isnan(values).sum():,} values are missing or unknown in {sheet.path}, such as "
                f"{examples}: a number counts as the mean, and a text as no category"
            )
        return values

    @cached_property
    def _layout(self) -> tuple[NDArray[Any], ...]:
        """For each column: whether it is text, its mean and deviation, and where its inputs begin."""
        is_text, mean, std, widths = zip(
            *((each.categories is not None, each.mean, each.std, each.width) for each in self.columns),
            strict=True,
        )
        return np.array(is_text), np.array(mean), np.array(std), np.cumsum([0, *widths])

    def _inputs(self, values: NDArray[Any]) -> NDArray[np.float32]:
        is_text, mean, std, starts = self._layout
        dtype = np.promote_types(np.result_type(values, 0.0), np.float32)
        scaled = np.nan_to_num((values - mean.astype(dtype)) / std.astype(dtype))
        inputs = np.zeros((len(values), starts[-1]), np.float32)
        inputs[:, starts[:-1][~is_text]] = scaled[:, ~is_text].clip(-_LARGEST, _LARGEST)
        rows, texts = np.nonzero(is_text & ~np.isnan(values))
        inputs[rows, starts[texts] + values[rows, texts].astype(int)] = 1
        return inputs


def _number(sheet: Sheet, column: Column, cell: str, line: int, mark: str) -> float:
    value = parse(cell, mark)
    if value is None or abs(value) > _LARGEST:
        raise FormatError(
            f"line {line} of {sheet.path} has {cell!r:.40} in the column {column.name!r}, which is not a "
            f"number like 1{mark}5. Correct it, or train with --text {column.name!r} for categories, or "
            f"without the column: --ignore {column.name!r}"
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
