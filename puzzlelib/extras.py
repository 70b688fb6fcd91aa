"""Packages that only some features need."""

import importlib
from typing import Any

from .errors import MissingExtraError

# For each module: the extra that brings it, its own distribution, and what it is for.
_EXTRAS = {
    "onnx": ("onnx", "onnx", "ONNX files"),
    "h5py": ("hdf", "h5py", "PuzzleLib's HDF5 files"),
    "huggingface_hub": ("hub", "huggingface_hub", "downloading pretrained weights"),
    "matplotlib": ("plot", "matplotlib", "plots"),
    "torch": ("torch", "torch", "puzzlelib.pytorch"),
    "mpi4py": ("mpi", "mpi4py", "training under mpiexec"),
}


def require(module: str) -> Any:
    extra, distribution, purpose = _EXTRAS[module.partition(".")[0]]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{distribution} is needed for {purpose} ({error}). Run `pip install ".[{extra}]"` in '
            f"puzzlelib's folder, or `pip install {distribution}`"
        ) from None
