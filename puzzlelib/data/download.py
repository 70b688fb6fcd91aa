"""Fetching a file of known content into a folder, once."""

import hashlib
import http.client
import urllib.error
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from ..errors import FileError, FormatError
from ..files import atomic_write

_TIMEOUT_SECONDS = 30.0
_CHUNK_BYTES = 1 << 16


@dataclass(frozen=True)
class RemoteFile:
    """A published file: its name on every mirror, its size in bytes and its SHA-256."""

    name: str
    size: int
    sha256: str


def fetch(remote: RemoteFile, mirrors: Sequence[str], folder: Path) -> None:
    """Make `folder` hold an intact copy of `remote`, downloading it if it is missing or damaged."""
    path = folder / remote.name
    try:
        _verify(path.read_bytes(), remote)
        return
    except FormatError:
        problem = f"{path} is damaged and cannot be downloaded again"
    except OSError:
        problem = f"cannot download {remote.name}"
    try:
        # Opened first, so that an unwritable cache is found before the wait.
        with atomic_write(path) as file:
            file.write(_download_from_any(remote, mirrors, folder, problem))
    except FileError:
        raise
    except OSError as error:
        raise FileError(
            f"cannot write {path}: {error.strerror}. Set PUZZLELIB_CACHE_DIR to a writable folder with room"
        ) from error


def _download_from_any(remote: RemoteFile, mirrors: Sequence[str], folder: Path, problem: str) -> bytes:
    failures = []
    for url in (mirror + remote.name for mirror in mirrors):
        try:
            return _download(url, remote)
        except urllib.error.HTTPError as error:
            error.close()
            failures.append(f"{url}: {error}")
        except urllib.error.URLError as error:
            failures.append(f"{url}: {error.reason}")
        except (OSError, http.client.HTTPException, FormatError) as error:
            failures.append(f"{url}: {error}")
    raise FileError("\n  ".join([f"{problem}:", *failures]) + f"\nTry again, or put the file in {folder}")


def _download(url: str, remote: RemoteFile) -> bytes:
    content = bytearray()
    with (
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
        tqdm(desc=remote.name, total=remote.size, unit="B", unit_scale=True) as bar,
    ):
        while len(content) <= remote.size and (chunk := response.read(_CHUNK_BYTES)):
            content += chunk
            bar.update(len(chunk))
    _verify(content, remote)
    return bytes(content)


def _verify(content: bytes | bytearray, remote: RemoteFile) -> None:
    if len(content) < remote.size:
        raise FormatError(f"truncated, got {len(content)} of {remote.size} bytes")
    digest = hashlib.sha256(content).hexdigest()
    if digest != remote.sha256:
        raise FormatError(f"wrong checksum, expected SHA-256 {remote.sha256}, got {digest}")
