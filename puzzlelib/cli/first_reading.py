"""A resumed run reads its data as it did at first, though an earlier version may have guessed otherwise."""

import argparse
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

from ..data import Columns, Preprocessing, Splits
from ..data.sheet import code_pages_for, encoding_of
from ..files import reading
from .run_folder import Stored

_Load = Callable[[argparse.Namespace], Splits]


def load_as_at_first(load: _Load, options: argparse.Namespace, stored: Stored) -> Splits:
    metadata = stored.metadata
    if "columns" in metadata:
        return _table(load, options, metadata)
    splits = load(options)
    if "preprocessing" in metadata:
        return _pictures(splits, Preprocessing.from_json(metadata["preprocessing"]))
    return splits


def _table(load: _Load, options: argparse.Namespace, metadata: dict[str, str]) -> Splits:
    """The stored names tell the code page, and which columns were text."""
    first = Columns.from_json(metadata["columns"])
    words = [*first._words, *json.loads(metadata.get("class_names", "[]"))]
    if options.target and not options.encoding and code_pages_for(words) != code_pages_for(()):
        with reading(Path(options.data)) as file:
            name = encoding_of(file.read(), words)
        options.encoding = name if name and not name.lower().startswith("utf") else None
    splits, texts = load(options), {each.name for each in first.columns if each.categories}
    columns = splits.preprocessing.columns if isinstance(splits.preprocessing, Columns) else ()
    if retyped := [each.name for each in columns if each.name in texts and not each.categories]:
        options.text = [*(options.text or ()), *retyped]
        return load(options)
    return splits


def _pictures(splits: Splits, first: Preprocessing) -> Splits:
    """Deep ones may each have had a white of their own, and statistics of 8 bits."""
    now = splits.preprocessing
    is_deep = isinstance(now, Preprocessing) and (now.white or min(now.std) < 1 / 255)
    if not is_deep or first.white is not None or first.shape != now.shape:
        return splits
    vars(splits.train)["preprocessing"] = vars(splits.val)["preprocessing"] = first
    return dataclasses.replace(splits, preprocessing=first)
