"""Fetching a file of known content into a folder, once."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from ..errors import FileError
from ..files import is_writable_folder

_TIMEOUT_SECONDS = 30.0
_ASK_FOR_ROOM = "Set PUZZLELIB_CACHE_DIR to a writable folder with room"


@dataclass(frozen=True)
class RemoteFile:
    """A published file: its name on every mirror, its size in bytes and its SHA-256."""

    name: str
    size: int
    sha256: str


def fetch(remote: RemoteFile, mirrors: Sequence[str], folder: Path) -> None:
    """Make `folder` hold an intact copy of `remote`, downloading it if it is missing or damaged."""
    import ssl

    import pooch

    path = folder / remote.name
    is_there = os.access(path, os.R_OK)
    if is_there and pooch.file_hash(path) == remote.sha256:
        return
    if not is_writable_folder(folder):
        raise FileError(f"cannot write {path}. {_ASK_FOR_ROOM}")

    def download(url: str, partial: str, _: object) -> None:
        with tqdm(desc=remote.name, total=remote.size, unit="B", unit_scale=True) as bar:
            pooch.HTTPDownloader(
                bar,
                timeout=_TIMEOUT_SECONDS,
                headers={"Accept-Encoding": "identity"},  # the checksum is that of the packed file
                verify=ssl.get_default_verify_paths().cafile or True,  # the system's, or SSL_CERT_FILE
            )(url, partial, None)

    failures = []
    for url in (mirror + remote.name for mirror in mirrors):
        try:
            pooch.retrieve(url, remote.sha256, remote.name, folder, downloader=download)
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno:  # those of the network have no number
                raise FileError(f"cannot write {path}: {error.strerror}. {_ASK_FOR_ROOM}") from error
            failures.append(f"{url}: {error}")
        else:
            with suppress(OSError):  # pooch's files are private, and a cache may be shared
                path.chmod(folder.stat().st_mode & 0o666)
            return
    problem = (
        f"{path} is damaged and cannot be downloaded again" if is_there else f"cannot download {remote.name}"
    )
    raise FileError("\n  ".join([f"{problem}:", *failures]) + f"\nTry again, or put the file in {folder}")
