"""One good file of each kind that puzzlelib reads, lying ones, and a process with a cap to read them in."""

import gzip
import io
import json
import resource
import struct
import sys
import time
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import onnx
from PIL import Image

import puzzlelib as pz
from puzzlelib import compat, data
from puzzlelib import modules as nn
from puzzlelib.cli import run_folder
from puzzlelib.opencl import tuning
from puzzlelib.training import checkpoints

TERABYTE = 1 << 40
PIXELS = np.arange(4 * 6 * 6, dtype=np.uint8).reshape(4, 6, 6)
LABELS = np.uint8([0, 1, 0, 1])
RUN = Path(__file__).parents[1] / "cli" / "run-version-1.zip"


def idx(shape, content=b""):
    return struct.pack(f">3xB{len(shape)}I", len(shape), *shape).replace(b"\0\0\0", b"\0\0\x08", 1) + content


def read_idx(path):
    path.with_name("train-labels-idx1-ubyte").write_bytes(idx([4], LABELS.tobytes()))
    data.load(path.parent)


def gzip_bomb(header):
    """Four gigabytes of zeros."""
    return gzip.compress(header) + gzip.compress(bytes(1 << 24)) * 256


def written_by(write):
    write(file := io.BytesIO())
    return file.getvalue()


def npz(shape):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name in "xy":
                with archive.open(f"{name}.npy", "w") as member:
                    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(member, header)

    return written_by(write)


def safetensors(shape, size, metadata=None):
    entry = {"dtype": "F32", "shape": shape, "data_offsets": [0, size]}
    header = json.dumps({"weight": entry, "__metadata__": metadata or {}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(min(size, 64))


def run_claiming(shape):
    preprocessing = json.dumps({"shape": shape, "mean": [0], "std": [1]})
    return safetensors([1], 4, {"model": "cnn", "class_names": '["a"]', "preprocessing": preprocessing})


def onnx_model(operator="Add", dims=(2,), values=(1, 2), kind=onnx.TensorProto.FLOAT, inputs=("x", "w")):
    weight = onnx.TensorProto(name="w", dims=dims, data_type=kind)
    (weight.float_data if kind == onnx.TensorProto.FLOAT else weight.int64_data).extend(values)
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node(operator, inputs, ["y"])], "g", [x], [y], [weight])
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 19)]).SerializeToString()


def hdf(width=2, **weights):
    def write(raw):
        scheme = {"insize": width, "outsize": width, "useBias": False, "transpose": False, "name": "fc"}
        with h5py.File(raw, "w") as file:
            file.create_dataset("params/0", **weights or {"data": np.eye(2, dtype=np.float32)})
            file["links/fc.W"], file["blueprint"] = 0, json.dumps({"classname": "Linear", "scheme": scheme})

    return written_by(write)


def png(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"IDAT" + zlib.compress(bytes(999)), b"IEND"]))


def from_run(name):
    with zipfile.ZipFile(RUN) as archive:
        return archive.read(name)


class Kind(NamedTuple):
    name: str
    read: Callable[[Path], object]
    good: Callable[[], bytes]
    lies: Callable[[], list[bytes]] = list


KINDS = {
    "idx": Kind(
        "train-images-idx3-ubyte",
        read_idx,
        lambda: idx(PIXELS.shape, PIXELS.tobytes()),
        lambda: [
            idx([1 << 20, 1 << 10, 1 << 10]),
            gzip.compress(idx([1 << 20, 1 << 10, 1 << 10])),
            gzip_bomb(idx([1 << 12, 1 << 10, 1 << 10])),
            gzip_bomb(idx(PIXELS.shape)),
        ],
    ),
    "cifar": Kind(
        "data_batch_1.bin", data.load, lambda: bytes(3073 * 3), lambda: [b"\xff" * 3073, gzip_bomb(b"")]
    ),
    "npz": Kind(
        "a.npz",
        data.load,
        lambda: written_by(lambda file: np.savez(file, x=PIXELS, y=LABELS)),
        lambda: [npz((TERABYTE,)), npz((1 << 26,)), npz((0, TERABYTE))],
    ),
    "csv": Kind(
        "a.csv",
        lambda path: data.load(path, target="kind"),
        lambda: 'Title\r\nsize;lot;kind\r\n1,5;a;"x"\r\n2,5;b;"ü"\r\n;a;"x"\r\n-3e2;"b;c";"ü"'.encode(),
        lambda: [gzip_bomb(b""), b'size,kind\n"' + bytes(1 << 22), b"," * (1 << 22)],
    ),
    "weights": Kind(
        "a.safetensors",
        lambda path: pz.load(path, nn.Linear(2, 2, bias=False)),
        lambda: safetensors([2, 2], 16),
        lambda: [struct.pack("<Q", TERABYTE) + b"{}", safetensors([TERABYTE], 4 * TERABYTE)],
    ),
    "run": Kind(
        "model.safetensors",
        run_folder.read,
        lambda: from_run("model.safetensors"),
        lambda: [run_claiming([1, side, side]) for side in (1000, 1 << 20, 10**30)],
    ),
    "options": Kind(
        "run.json",
        lambda path: run_folder.read_options(path.parent),
        lambda: from_run("run.json"),
        lambda: [b"[" * 100_000],
    ),
    "checkpoint": Kind(
        "a.safetensors",
        checkpoints.read,
        lambda: from_run("checkpoint.safetensors"),
        lambda: [safetensors([1], 4, {"puzzlelib_checkpoint": "1", "state": "[" * 100_000})],
    ),
    "onnx": Kind(
        "a.onnx",
        lambda path: pz.from_onnx(path)(np.ones(2, np.float32)),
        onnx_model,
        lambda: [
            onnx_model(dims=[TERABYTE]),
            onnx_model(inputs=["x", "y"]),
            onnx_model("ConstantOfShape", [1], [TERABYTE], onnx.TensorProto.INT64, ["w"]),
            onnx_model("Tile", [1], [TERABYTE], onnx.TensorProto.INT64),
        ],
    ),
    "hdf": Kind(
        "a.hdf",
        compat.load_hdf,
        hdf,
        lambda: [
            hdf(shape=(1 << 19, 1 << 19), dtype="f4", chunks=(64, 64), compression="gzip"),
            hdf(width=20_000),
            hdf(width=1 << 20),
        ],
    ),
    "picture": Kind(
        "a.png",
        data.Preprocessing((1, 6, 6), (0,), (1,)).read_image,
        lambda: written_by(lambda file: Image.fromarray(PIXELS.reshape(12, 12) ** 3).save(file, "png")),
        lambda: [png(1 << 19, 1 << 19), png(9000, 9000), png(3000, 3000)],
    ),
    "tuning": Kind(
        "tuning.json",
        tuning._read,
        lambda: b'{"version": 1, "devices": {"a": {"b": [1, 2]}}}',
        lambda: [b"[" * 100_000, b'{"version": ' + b"9" * 100_000 + b"}", gzip_bomb(b"")],
    ),
}


def refusal(kind, path):
    """The error's text, or None if the file was read. Any other error than ours is raised."""
    try:
        with warnings.catch_warnings(action="ignore"):
            kind.read(path)
    except pz.PuzzleError as error:
        return str(error)
    return None


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def read_under_a_cap(folder):
    """The address space may grow by a gigabyte, the memory in use by 300 MB, and a file may take 10 s."""
    for name, kind in KINDS.items():
        (path := folder / name / kind.name).parent.mkdir()
        path.write_bytes(kind.good())
        assert refusal(kind, path) is None, refusal(kind, path)
    mapped, peak = (
        int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize(),
        peak_memory(),
    )
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (1 << 30), resource.RLIM_INFINITY))
    for name, kind in KINDS.items():
        good, path = kind.good(), folder / name / kind.name
        cut = good[: good.rindex(b'"')] if name == "csv" else good[: len(good) // 2]
        for number, content in enumerate([b"", cut, bytes(range(256)) * 9, *kind.lies(), TERABYTE]):
            with path.open("wb") as file:
                file.truncate(content) if content == TERABYTE else file.write(content)  # a sparse file
            start, text = time.process_time(), refusal(kind, path)
            print(name, number, text, flush=True)
            assert text and "out of host memory" not in text
            assert time.process_time() - start < 10 and peak_memory() - peak < 300e6
        path.unlink()


if __name__ == "__main__":
    read_under_a_cap(Path(sys.argv[1]))
