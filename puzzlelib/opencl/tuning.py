"""The tuning table: what `tune` found fastest, for each device and driver. docs/formats.md has the format."""

import functools
import itertools
import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ..errors import FileError, FormatError
from ..files import atomic_write, cache_dir

Choice: TypeAlias = tuple[int, ...]

_VERSION = 1
_LARGEST_FILE = 64 << 20  # half a million choices
PROVIDER_ENDING = " provider"  # of the keys whose choice is our kernels, (0,), or MIOpen


class Tunable(NamedTuple):
    """One problem that a kernel can solve in several ways."""

    key: str
    candidates: Sequence[Choice]  # the default first, then the others, most promising first
    is_valid: Callable[[Choice], bool]  # a table may hold a valid choice that is no candidate


class TuningTable:
    """The choices of one device, by problem. With no device it is empty and stays off the disk."""

    def __init__(self, device: str | None) -> None:
        self.path = cache_dir() / "tuning.json"
        self.choices: dict[str, Choice] = {}
        self.revision = 0  # counts changes, so that plans notice
        self._device = device
        if device is not None:
            try:
                self.choices = {key: tuple(value) for key, value in _read(self.path).get(device, {}).items()}
            except (FormatError, OSError) as error:
                warnings.warn(f"{error}. It is ignored, and `puzzlelib tune` makes a new one", stacklevel=2)

    @functools.cached_property
    def has_miopen(self) -> bool:
        return any(key.endswith(PROVIDER_ENDING) and any(choice) for key, choice in self.choices.items())

    def get(self, problem: Tunable) -> Choice | None:
        choice = self.choices.get(problem.key)
        if choice is None or problem.is_valid(choice):
            return choice
        warnings.warn(f"the tuning table {self.path} has an invalid entry for {problem.key}", stacklevel=2)
        self.choices.pop(problem.key, None)
        return None

    def store(self, problem: str, choice: Choice) -> None:
        """Keep one choice, beside what other devices and processes have stored."""
        assert self._device is not None
        self.choices[problem] = choice
        self.revision += 1
        vars(self).pop("has_miopen", None)
        try:
            try:
                devices = _read(self.path)
            except FormatError:
                devices = {}
                self._set_aside()
            devices.setdefault(self._device, {})[problem] = list(choice)
            with atomic_write(self.path) as file:
                file.write(json.dumps({"version": _VERSION, "devices": devices}, sort_keys=True).encode())
        except OSError as error:
            raise FileError(
                f"cannot write the tuning table {self.path}: {error.strerror or error}"
            ) from error

    def _set_aside(self) -> None:
        """It may come from a newer version, or be worth mending."""
        names = (self.path.with_suffix(f".unreadable-{number}.json") for number in itertools.count(1))
        with suppress(FileNotFoundError):
            self.path.rename(next(name for name in names if not name.exists()))


def _read(path: Path) -> dict[str, dict[str, list[int]]]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is too large")
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, RecursionError) as error:
        raise FormatError(f"the tuning table {path} is damaged ({error})") from None
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > _VERSION:
        raise FormatError(f"the tuning table {path} has version {version}, from a newer puzzlelib")
    if version != _VERSION or not _is_table(content.get("devices")):
        raise FormatError(f"the tuning table {path} is damaged (its content is not a table)")
    devices: dict[str, dict[str, list[int]]] = content["devices"]
    return devices


def _is_table(devices: Any) -> bool:
    if not isinstance(devices, dict) or not all(isinstance(choices, dict) for choices in devices.values()):
        return False
    choices = [choice for each in devices.values() for choice in each.values()]
    return all(isinstance(choice, list) and all(type(n) is int for n in choice) for choice in choices)
