"""CIFAR-10's binary files: records of a label's byte and 3×32×32 bytes of pixels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import FormatError
from ..files import expect_room, reading
from .splits import Splits
from .splitting import Labelled, Options, image_splits

_CLASSES = "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"
_RECORD = 1 + 3 * 32 * 32


def cifar_files(folder: Path) -> list[Path]:
    """The training files, here or where the published archive unpacks them."""
    for place in folder, folder / "cifar-10-batches-bin":
        if files := sorted(place.glob("data_batch_*.bin")):
            return files
    if any((place / "data_batch_1").exists() for place in (folder, folder / "cifar-10-batches-py")):
        raise FormatError(f"{folder} holds CIFAR-10 as pickles, which can run code: get its binary version")
    return []


def read_cifar(files: Sequence[Path], options: Options) -> Splits:
    test = files[0].with_name("test_batch.bin")
    val = _read([test]) if test.exists() and test not in files else None
    options = dataclasses.replace(options, augment=options.augment is not False)
    return image_splits(files[0].parent, "cifar-10", _read(files), val, _CLASSES, options)


def _read(files: Sequence[Path]) -> Labelled:
    parts = []
    for path in files:
        with reading(path) as file:
            size = path.stat().st_size
            if size == 0 or size % _RECORD:
                raise FormatError(
                    f"{path} is truncated or not CIFAR-10: {size:,} bytes are not records of {_RECORD:,}"
                )
            expect_room(path, size)
            parts.append(np.frombuffer(file.read(size), np.uint8).reshape(-1, _RECORD))
        if (label := parts[-1][:, 0].max()) >= len(_CLASSES):
            raise FormatError(f"{path} is damaged or not CIFAR-10: it has the label {label}")
    records = np.concatenate(parts)
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]
