"""From what the user asked for, a name or a path, to a data set."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import ArgumentError, DTypeError, FileError, FormatError, MissingFileError, PuzzleError
from ..files import cache_dir
from .catalog import CATALOG, FASHION_CLASSES
from .cifar import cifar_files, read_cifar
from .download import fetch
from .idx_folder import has_idx_files, read_idx_folder
from .image_folder import read_image_folder, subfolders
from .npz import read_npz
from .preprocessing import Preprocessing
from .splits import Splits
from .splitting import Options
from .tables import read_table

_SAMPLE = Path(__file__).with_name("sample")
_TABLES = ".csv", ".tsv", ".txt"


def load(
    source: str | os.PathLike[str] | None = None,
    *,
    preprocessing: Preprocessing | None = None,
    image_size: int | None = None,
    augment: bool | None = None,
    split_seed: int = 0,
    target: str | None = None,
    ignore: Sequence[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    text: Sequence[str] = (),
) -> Splits:
    """Load a data set for classification. Whatever is left out or guessed gives a warning.

    `source` is None for the sample of Fashion-MNIST in the package, "fashion-mnist" or "mnist" for a full
    set (downloaded on first use), or a path: a folder with a subfolder of pictures for each class, a folder
    of IDX or CIFAR-10 files, an .npz file, or a CSV file. A name wins over a folder of that name.

    Images get a pretrained net's `preprocessing`, or else one that is measured, for squares of `image_size`
    if that is given. `augment` crops and flips training images at random; by default, those of picture
    folders and CIFAR-10. Without validation data, `split_seed` picks a tenth of each class.

    In a CSV file, `target` names the column of classes and `ignore` those to leave out. In the columns that
    `text` names, each value is a category as it is written. The `decimal` mark is found out unless it is
    given, and so is the `encoding` if that is UTF-8, UTF-16 or cp1252.
    """
    if not isinstance(source, str | os.PathLike | None):
        raise DTypeError(f"a data source is a name, a path or None, got {type(source).__name__}")
    if preprocessing is not None and image_size not in (None, preprocessing.shape[1]):
        raise ArgumentError(
            f"the preprocessing is for images of size {preprocessing.shape[1:]}, not {image_size}"
        )
    if decimal not in (None, ".", ",") or not 0 <= split_seed < 2**32:
        raise ArgumentError(
            f"decimal is '.' or ',', and split_seed 0 to 2³² − 1, got {decimal!r} and {split_seed}"
        )
    options = Options(preprocessing, image_size, augment, split_seed)
    is_named = source is None or (isinstance(source, str) and source in CATALOG)
    path = Path(source or ".")
    ignore, text = ([names] if isinstance(names, str) else names for names in (ignore, text))
    try:
        if not is_named and not path.exists():
            names = ", ".join(CATALOG)
            raise MissingFileError(
                f"{path} is neither a file, a folder nor the name of a data set; the names are {names}"
            )
        if target is not None and not is_named and not path.is_dir() and path.suffix.lower() != ".npz":
            return read_table(path, target, ignore, text, encoding, decimal, options)
        if target is not None or ignore or text or encoding or decimal:
            raise ArgumentError(
                "a CSV file needs a target column; ignore, text, encoding and decimal are only for those"
            )
        if source is None:
            return read_idx_folder(_SAMPLE, "fashion-mnist-sample", options, FASHION_CLASSES)
        if is_named:
            return read_idx_folder(
                _folder_of_named(str(source)), str(source), options, CATALOG[str(source)].class_names
            )
        return _read_folder(path, options) if path.is_dir() else _read_file(path, options)
    except PuzzleError:
        raise
    except OSError as error:
        raise FileError(f"cannot read {error.filename or path}: {error.strerror}") from error


def _folder_of_named(name: str) -> Path:
    named = CATALOG[name]
    # Debian recompresses the files, so the published checksums do not apply; gzip's CRC still does.
    if named.installed and all(os.access(named.installed / file.name, os.R_OK) for file in named.files):
        return named.installed
    folder = cache_dir() / "datasets" / name
    for file in named.files:
        fetch(file, named.mirrors, folder)
    return folder


def _read_folder(folder: Path, options: Options) -> Splits:
    if has_idx_files(folder):
        return read_idx_folder(folder, folder.resolve().name, options)
    if files := cifar_files(folder):
        return read_cifar(files, options)
    if subfolders(folder):
        return read_image_folder(folder, options)
    names = sorted(path.name for path in folder.iterdir())
    content = f"it holds {', '.join(names[:5])}{', ...' * (len(names) > 5)}" if names else "it is empty"
    raise MissingFileError(
        f"{folder} has no subfolders for classes, no CIFAR-10 files and no IDX files such as "
        f"train-images-idx3-ubyte ({content})"
    )


def _read_file(path: Path, options: Options) -> Splits:
    ending = path.suffix.lower()
    if ending == ".npz":
        return read_npz(path, options)
    if ending == ".bin":
        return read_cifar([path], options)
    if ending in _TABLES:
        raise ArgumentError(f"{path} is a table: name the column of its classes with --target")
    raise FormatError(
        f"{path} is a file, but not .npz, .csv or CIFAR-10's .bin. Unpack an archive, save a workbook as "
        "CSV, or give the folder that holds the pictures or the IDX files"
    )
