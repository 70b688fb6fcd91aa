import errno
import hashlib
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pooch  # here, as its log keeps the stderr of its import, which capsys would close
import pytest

from puzzlelib import data
from puzzlelib.data import download
from puzzlelib.data.catalog import CATALOG, NamedSet
from puzzlelib.errors import FileError

IMAGES = "train-images-idx3-ubyte.gz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut_at])

    def log_message(self, *args):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "datasets" / "mnist"


@pytest.fixture
def server(archives, cache, monkeypatch):
    """A loopback server that stands in for the mirrors of "mnist"."""
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut_at = dict(archives), [], None
        server.url = f"http://127.0.0.1:{server.server_port}/"
        files = tuple(
            download.RemoteFile(name, len(body), hashlib.sha256(body).hexdigest())
            for name, body in archives.items()
        )
        monkeypatch.setitem(CATALOG, "mnist", NamedSet(tuple("abcd"), (server.url,), files))
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def change_entry(monkeypatch, **changes):
    monkeypatch.setitem(CATALOG, "mnist", replace(CATALOG["mnist"], **changes))


def content_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_downloads_once_with_progress(server, cache, archives, arrays, capsys):
    splits = data.load("mnist")
    assert (splits.name, splits.class_names) == ("mnist", tuple("abcd"))
    np.testing.assert_array_equal(splits.train.images[:, 0], arrays["train-images-idx3-ubyte"])
    assert content_of(cache) == archives
    assert f"{IMAGES}: 100%" in capsys.readouterr().err
    data.load("mnist")
    assert server.requests == list(archives)
    assert capsys.readouterr() == ("", "")


def test_others_may_read_a_download_as_they_may_its_folder(server, cache):
    cache.mkdir(parents=True)
    cache.chmod(0o750)
    data.load("mnist")
    assert {path.stat().st_mode & 0o777 for path in cache.iterdir()} == {0o640}


def test_files_that_were_put_there_are_not_fetched(server, cache, archives):
    cache.mkdir(parents=True)
    for name, body in archives.items():
        (cache / name).write_bytes(body)
    assert len(data.load("mnist").train) == 40
    assert server.requests == []


def test_a_cache_without_room_is_named(server, cache, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(pooch.downloaders, "open", refuse, raising=False)
    with pytest.raises(FileError, match=r"cannot write .*quota.*PUZZLELIB_CACHE_DIR"):
        data.load("mnist")
    assert content_of(cache) == {}


def test_truncated_body_then_a_retry(server, cache):
    server.cut_at = 100
    with pytest.raises(FileError, match="100 bytes read"):
        data.load("mnist")
    assert content_of(cache) == {}
    server.cut_at = None
    assert len(data.load("mnist").train) == 40


@pytest.mark.parametrize("damage", [lambda body: body[::-1], lambda body: body + b"more"])
def test_wrong_checksum(server, cache, damage):
    server.files[IMAGES] = damage(server.files[IMAGES])
    with pytest.raises(FileError, match="does not match the known hash"):
        data.load("mnist")
    assert content_of(cache) == {}


def test_not_found_says_where_to_put_the_file(server, cache):
    del server.files[IMAGES]
    with pytest.raises(FileError, match=f"{IMAGES}: 404") as caught:
        data.load("mnist")
    assert str(caught.value).endswith(str(cache))


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused|timed out"), (True, "timed out")])
def test_no_server_or_a_silent_one(server, cache, monkeypatch, listens, cause):
    monkeypatch.setattr(download, "_TIMEOUT_SECONDS", 0.1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        change_entry(monkeypatch, mirrors=(f"http://127.0.0.1:{port.getsockname()[1]}/",))
        with pytest.raises(FileError, match=cause):
            data.load("mnist")
    assert content_of(cache) == {}


def test_next_mirror_is_tried(server, cache, archives, monkeypatch):
    change_entry(monkeypatch, mirrors=(server.url + "moved/", server.url))
    data.load("mnist")
    assert content_of(cache) == archives


def test_damaged_cached_file_is_fetched_again(server, cache, archives):
    data.load("mnist")
    (cache / IMAGES).write_bytes(archives[IMAGES][::-1])
    server.cut_at = 0
    with pytest.raises(FileError, match="is damaged and cannot be downloaded again"):
        data.load("mnist")
    server.cut_at = None
    data.load("mnist")
    assert content_of(cache) == archives
    assert server.requests[4:] == [IMAGES, IMAGES]


def test_unwritable_cache_fails_before_downloading(server, tmp_path):
    (tmp_path / "cache").write_text("a file in the way stops root too")
    with pytest.raises(FileError, match=r"cannot write .*PUZZLELIB_CACHE_DIR"):
        data.load("mnist")
    assert server.requests == []


def test_installed_folder_comes_first_if_complete(server, cache, tmp_path, arrays, idx_bytes, monkeypatch):
    installed = tmp_path / "installed"
    installed.mkdir()
    for name, array in arrays.items():
        (installed / f"{name}.gz").write_bytes(idx_bytes(array))  # Other bytes than the published ones.
    change_entry(monkeypatch, installed=installed)
    assert data.load("mnist").class_names == tuple("abcd")
    assert server.requests == []
    assert not cache.exists()
    (installed / IMAGES).unlink()
    data.load("mnist")
    assert len(server.requests) == 4
