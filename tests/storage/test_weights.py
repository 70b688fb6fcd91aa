import errno
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from puzzlelib.errors import ArgumentError, DTypeError, FileError, FormatError, MissingFileError
from puzzlelib.modules import Linear
from puzzlelib.storage import load, read_metadata, save

VERSION_1 = Path(__file__).with_name("version-1.safetensors")
STATE = {
    "fc.weight": np.arange(6, dtype=np.float32).reshape(2, 3) / 4,
    "fc.bias": np.array([-1, 0.5], np.float16),
    "bn.num_batches_tracked": np.array(7, np.int64),
}
METADATA = {"model": "tiny", "class_names": '["été", "hiver"]'}


class Net:
    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.safetensors"


def loaded(path):
    net = Net()
    load(path, net)
    return net.state


def assert_same(state, expected):
    assert state.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(state[name], array, strict=True)


def assert_refused(path, error, cause):
    net = Net(STATE)
    for call in (lambda: load(path, net), lambda: read_metadata(path)):
        with pytest.raises(error, match=f"{path.name}.*{cause}"):
            call()
    assert net.state is STATE


def test_round_trip_into_a_new_folder(tmp_path):
    path = str(tmp_path / "runs" / "été" / "net.safetensors")
    save(path, Net(STATE), METADATA)
    assert_same(loaded(path), STATE)
    assert read_metadata(path) == METADATA


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i4", "i8", "u1", "?"])
def test_dtypes_and_layouts(path, dtype):
    base = np.random.default_rng(0).integers(0, 5, (4, 6)).astype(dtype)
    state = {
        "transposed": base.T,
        "strided": base[1::2, ::-1],
        "broadcast": np.broadcast_to(base[0], (3, 6)),
        "shared": base,
        "0-d": base[0, 0, ...],
        "scalar": base[0, 1],
        "empty": base[:0],
    }
    save(path, Net(state))
    assert_same(loaded(path), state)


def test_big_endian_and_special_values(path):
    values = np.array([np.nan, -np.inf, -0.0, 1e-45], "<f4")
    save(path, Net({"w": values.astype(">f4")}))
    assert loaded(path)["w"].tobytes() == values.tobytes()


def test_net_without_weights(path):
    save(path, Net({}))
    assert (loaded(path), read_metadata(path)) == ({}, {})


def test_loaded_weights_outlive_the_file(path):
    save(path, Net(STATE))
    state = loaded(path)
    path.write_bytes(bytes(path.stat().st_size))
    assert_same(state, STATE)


def test_bytes_do_not_depend_on_order(path):
    metadata = {f"key{i}": str(i) for i in range(20)}
    state = STATE | {"a": np.ones(1, np.float32), "b": np.zeros(1, np.float32)}
    save(path, Net(state), metadata)
    first = path.read_bytes()
    save(path, Net(dict(reversed(state.items()))), dict(reversed(metadata.items())))
    assert path.read_bytes() == first
    assert int.from_bytes(first[:8], "little") % 8 == 0


def test_version_1_file_is_read_and_written_unchanged(path):
    assert_same(loaded(VERSION_1), STATE)
    assert read_metadata(VERSION_1) == METADATA
    save(path, Net(STATE), METADATA)
    assert path.read_bytes() == VERSION_1.read_bytes()


def test_other_programs_read_our_files():
    assert_same(safetensors.numpy.load_file(VERSION_1), STATE)


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}])
def test_plain_safetensors_file(path, metadata):
    safetensors.numpy.save_file(STATE, path, metadata)
    assert_same(loaded(path), STATE)
    assert read_metadata(path) == (metadata or {})


@pytest.mark.parametrize(
    ("version", "cause"), [("2", "version 2.*upgrade"), ("10", "upgrade"), ("0", "invalid"), ("x", "invalid")]
)
def test_other_versions(path, version, cause):
    safetensors.numpy.save_file(STATE, path, {"puzzlelib_format": version})
    assert_refused(path, FormatError, cause)


def test_every_truncation_is_refused(path):
    good = VERSION_1.read_bytes()
    for size in range(len(good)):
        path.write_bytes(good[:size])
        assert_refused(path, FormatError, "truncated" if size > 8 else "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>", "not a safetensors file"),
        (b"\x89HDF\r\n\x1a\n" + bytes(30), "HDF5"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (pickle.dumps({"w": [1.0]}, protocol=2), "pickle"),
        (pickle.dumps({"w": [1.0]}, protocol=5), "pickle"),
        (b"\x80\x02" + bytes(6) + b'{"w"', "truncated"),
        (VERSION_1.read_bytes().replace(b"[2,3]", b"[3,3]"), "damaged"),
    ],
    ids=range(8),
)
def test_other_files(path, content, cause):
    path.write_bytes(content)
    assert_refused(path, FormatError, cause)


def test_pytorch_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "net.pt", "w") as archive:
        archive.writestr("net/data.pkl", pickle.dumps({}))
    assert_refused(tmp_path / "net.pt", FormatError, "pickle.*save_file")


def test_unsupported_dtype_in_a_file(path):
    header = json.dumps({"w": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(2))
    with pytest.raises(FormatError, match="'w' as F8_E4M3"):
        load(path, Net())


@pytest.mark.parametrize(("dtype", "bits"), [("BF16", [0x3FC0, 0xC040]), ("F16", [0x3E00, 0xC200])])
def test_narrow_floats_load_into_a_float32_net(path, any_driver, dtype, bits):
    header = json.dumps({"weight": {"dtype": dtype, "shape": [1, 2], "data_offsets": [0, 4]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + np.array(bits, "<u2").tobytes())
    load(path, net := Linear(2, 1, bias=False))
    np.testing.assert_array_equal(net.weight.get(), np.float32([[1.5, -3]]), strict=True)


def test_missing_file_and_folder(path):
    assert_refused(path, MissingFileError, "does not exist")
    path.mkdir()
    assert_refused(path, FileError, "")
    with pytest.raises(FileError, match="is a folder"):
        save(path, Net(STATE))


def test_full_disk_keeps_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(path, Net(STATE))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FileError, match=r"net\.safetensors: No space left"):
        save(path, Net({"w": np.zeros(3)}))
    assert_same(loaded(path), STATE)
    assert list(path.parent.iterdir()) == [path]


def test_unwritable_folder(path):
    path.write_text("a file in the way stops root too")
    with pytest.raises(FileError, match=r"cannot write .* is not a folder"):
        save(path / "inner.safetensors", Net(STATE))


@pytest.mark.parametrize(
    ("state", "metadata", "error", "cause"),
    [
        (STATE, {"epoch": 3}, DTypeError, "'epoch': 3"),
        (STATE, "text", DTypeError, "got str"),
        (STATE, {"name": "\udcff"}, ArgumentError, "not valid Unicode"),
        (STATE, {"puzzlelib_format": "9"}, ArgumentError, "reserved"),
        ({"w": np.array([None])}, None, DTypeError, "'w'.*object"),
        ({"__metadata__": np.zeros(1)}, None, ArgumentError, "reserves"),
    ],
)
def test_bad_content_writes_nothing(path, state, metadata, error, cause):
    with pytest.raises(error, match=cause):
        save(path, Net(state), metadata)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("function", [save, load])
def test_arguments_in_pytorchs_order(path, function):
    with pytest.raises(DTypeError, match="a path and then a module"):
        function(Net(STATE), path)
