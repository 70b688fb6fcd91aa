"""The original's HDF5 checkpoints."""

import os
from pathlib import Path

from ...errors import DTypeError
from ...kernels.launch import one_of
from ...kernels.pointwise.random import keeping_streams
from ...modules import Module
from .blueprint import rebuild
from .checkpoint import read_checkpoint
from .weights import fill


def load_hdf(
    path: str | os.PathLike[str], net: Module | None = None, *, rnn_order: str | None = None
) -> Module:
    """Fill `net` from a checkpoint of the original PuzzleLib, or without one, build it from the blueprint.

    A built net is in eval mode. Layers are matched by name, or else in order. On any error `net` stays as
    it was. The file does not say how recurrent weights are ordered, so they need `rnn_order`: "cudnn" if
    it was saved with the CUDA back end, and "miopen" with the OpenCL or the HIP one.
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(net, Module | None):
        raise DTypeError(
            f"load_hdf takes a path and a Module, got a {type(path).__name__} and a {type(net).__name__}"
        )
    one_of("rnn_order", rnn_order, (None, "cudnn", "miopen"))
    checkpoint, is_new = read_checkpoint(Path(path)), net is None
    if net is None:
        with keeping_streams():
            net = rebuild(checkpoint).eval()
    fill(net, checkpoint, rnn_order, ties=is_new)
    return net
