"""Reading the file: /params has the arrays, /links their names, /attrs statistics, /blueprint the net."""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ...errors import FormatError, PuzzleError
from ...extras import require
from ...files import expect_room, reading

_STATISTICS = "mean", "var"


class Variable(NamedTuple):
    values: NDArray[Any]
    number: int | None  # layers that share it have the same one, and a statistic has none


class Checkpoint(NamedTuple):
    path: Path
    layers: dict[str, dict[str, Variable]]  # by their dotted names below the root
    blueprint: Any


def read_checkpoint(path: Path) -> Checkpoint:
    h5py = require("h5py")
    with reading(path) as raw:
        try:
            with h5py.File(raw, "r") as file:
                return _Reader(h5py, path).read(file)
        except PuzzleError:
            raise
        except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
            raise FormatError(f"{path} is truncated, damaged or not an HDF5 file: {error}") from None


class _Reader:
    def __init__(self, h5py: Any, path: Path) -> None:
        self._h5py, self._path, self._claimed = h5py, path, 0

    def read(self, file: Any) -> Checkpoint:
        names = set(file)
        if not names & {"links", "blueprint"}:
            raise FormatError(
                f"{self._path} is not a net of PuzzleLib's: it has no links, but {sorted(names)[:5]}"
            )
        groups: Any = (
            self._member(file, name, self._h5py.Group) if name in names else {}
            for name in ("params", "links", "attrs")
        )
        params, links, attrs = groups
        arrays = {name: self._array(params, name) for name in params}
        found = {name: int(self._array(links, name)) for name in links}
        variables = {name: Variable(arrays[str(number)], number) for name, number in found.items()}
        for name in attrs:
            if name.rpartition(".")[2] in _STATISTICS:
                variables[name] = Variable(self._array(attrs, name), None)
        blueprint = json.loads(self._dataset(file, "blueprint", ())[()]) if "blueprint" in names else None

        # The root's name may have dots. Without a blueprint, only its group of attributes tells.
        roots = [name.removeprefix("attrs.") for name in names if name.startswith("attrs.")]
        root = min(roots, key=len, default=next(iter(variables), "").rpartition(".")[0])
        layers: dict[str, dict[str, Variable]] = defaultdict(dict)
        for name, variable in variables.items():
            layer, _, own = name.removeprefix(f"{root}.").rpartition(".")
            layers[layer][own] = variable
        return Checkpoint(self._path, dict(layers), blueprint)

    def _member(self, group: Any, name: str, kind: type) -> Any:
        is_here = isinstance(group.get(name, getlink=True), self._h5py.HardLink)
        if not is_here or not isinstance(group[name], kind):
            raise ValueError(f"{name} is a link to another place, or of the wrong kind")
        return group[name]

    def _dataset(self, group: Any, name: str, shape: tuple[int, ...] | None = None) -> Any:
        dataset = self._member(group, name, self._h5py.Dataset)
        is_elsewhere = dataset.is_virtual or dataset.external
        if is_elsewhere or dataset.shape is None or shape not in (None, dataset.shape):
            raise ValueError(f"{name} has its data in another file, or the wrong shape")
        self._claimed += max(dataset.nbytes, dataset.dtype.itemsize * math.prod(dataset.chunks or ()))
        expect_room(self._path, self._claimed)
        return dataset

    def _array(self, group: Any, name: str) -> Any:
        dataset = self._dataset(group, name)
        if dataset.dtype.kind not in "fiu":
            raise ValueError(f"{name} holds {dataset.dtype}, not numbers")
        return dataset[()]
