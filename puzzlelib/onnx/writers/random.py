"""Random numbers, which a runtime draws with its own generator."""

from typing import Any

import onnx

from ...kernels.pointwise.random import fill_normal, fill_uniform
from ...opencl import FLOAT32, Tensor
from ...ops.sampling import draw
from ..graph import Graph, integers
from ..reading import Unsupported
from .table import writes

# They are no constants, even if their arguments are. The first two are kernels.
DRAWS = fill_uniform, fill_normal, draw


def _drawn(kind: str, g: Graph, y: Tensor, **attributes: Any) -> str:
    """From a shape that is an input, and so may follow the batch."""
    name = g.add(kind, g.add("ConstantOfShape", integers(*y.shape)), **attributes)
    return g.narrowed(name, y.dtype, FLOAT32)


@writes(fill_uniform)
def uniform(g: Graph, y: Tensor, out: Tensor, low: float = 0.0, high: float = 1.0) -> str:
    return _drawn("RandomUniformLike", g, y, low=float(low), high=float(high))


@writes(fill_normal)
def normal(g: Graph, y: Tensor, out: Tensor, mean: float = 0.0, std: float = 1.0) -> str:
    return _drawn("RandomNormalLike", g, y, mean=float(mean), scale=float(std))


@writes(draw)
def multinomial(g: Graph, y: Tensor, weights: Tensor, count: int, replacement: bool) -> str:
    if count > 1 and not replacement:
        raise Unsupported("multinomial without replacement")
    logits = g.add("Log", g.reshape(g.cast(weights, FLOAT32), -1, weights.shape[-1]))
    name = g.add("Multinomial", logits, sample_size=int(count), dtype=onnx.TensorProto.INT64)
    return g.reshape(name, *y.shape)
