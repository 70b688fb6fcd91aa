"""Copying in one launch the many small buffers that each step overwrites, such as batch norms' statistics."""

import itertools
from collections.abc import Mapping
from typing import Any

from ..kernels.movement.backup import WORD, Backup
from ..opencl import Tensor
from ..opencl.storage import Storage
from ..opencl.tensor import on_storage

_LARGEST_BYTES = 64 << 10
_FEWEST = 16  # fewer are copied one by one, which is no slower and needs no program


class Backups:
    def __init__(self) -> None:
        self._written: list[Storage] = []
        self._backups: list[Backup] = []
        self._copies: dict[Storage, Tensor] = {}

    def __reduce__(self) -> Any:
        return Backups, ()

    def copy_ahead(self) -> dict[Storage, Tensor]:
        """For a transaction that starts now."""
        for backup in self._backups:
            backup()
        return self._copies

    def expect(self, written: Mapping[Storage, Tensor]) -> None:
        """The next step will write what this one has."""
        small = [each for each in written if each.nbytes <= _LARGEST_BYTES and not each.shared]
        if small == self._written:
            return
        words = [
            on_storage(written[each].driver, each, 0, (-(-each.nbytes // WORD.itemsize),), WORD)
            for each in (small if len(small) >= _FEWEST else ())
        ]
        backups = [Backup(list(own)) for _, own in itertools.groupby(words, lambda each: each.driver)]
        copies = itertools.chain.from_iterable(backup.copies for backup in backups)
        by_storage = {each._storage: copy for each, copy in zip(words, copies, strict=True)}
        self._written, self._backups, self._copies = small, backups, by_storage
