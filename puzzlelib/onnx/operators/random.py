"""Random operators. Their numbers are ours, since ONNX prescribes no generator."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from ...kernels.pointwise.random import Stream, drawing_from
from ...kernels.pointwise.sampling import rand, randn
from ...opencl import FLOAT32, INT32, INT64, Driver, DType, Tensor, is_float
from ...ops.reducing import softmax
from ...ops.sampling import multinomial
from ..reading import dtype_of
from .node import Node, Run, as_type, operator, refuse_if, widened


class _Seeded:
    """As in onnxruntime, each call draws anew, and each loading of the file starts the same sequence."""

    def __init__(self, draw: Run, seed: float) -> None:
        self._draw, self._next = draw, Stream(int(np.float64(seed).view(np.uint64)), 0)

    def __call__(self, *inputs: Any) -> Any:
        stream, self._next = self._next, Stream(self._next.seed, self._next.number + 1)
        with drawing_from(stream):
            return self._draw(*inputs)


def _seeded(node: Node, draw: Run) -> Run:
    """`draw` takes one stream."""
    seed = node.get("seed")
    return draw if seed is None else _Seeded(draw, seed)


def _result_type(node: Node, default: DType) -> DType:
    number = node.get("dtype", onnx.TensorProto.UNDEFINED)
    node.dtypes = [dtype := dtype_of(number) if number else default]
    return dtype


def _floats(source: Callable[..., Tensor], placing: Callable[[Node], tuple[float, float]]) -> Any:
    """`placing` gives the factor and the offset for the numbers of `source`."""

    def build(node: Node) -> Run:
        dtype = _result_type(node, node.inputs[0] or FLOAT32 if node.has(0) else FLOAT32)
        refuse_if(not is_float(dtype), f"{dtype} results")
        (factor, offset), fixed = placing(node), node.get("shape")

        def draw(like: Tensor | Driver) -> Tensor:
            shape, driver = (like.shape, like.driver) if isinstance(like, Tensor) else (fixed, like)
            y = source(shape, dtype, driver=driver)
            return y if (factor, offset) == (1, 0) else y * factor + offset

        return _seeded(node, draw)

    return build


def _between(node: Node) -> tuple[float, float]:
    low = node.get("low", 0.0)
    return node.get("high", 1.0) - low, low


for _suffix in "", "Like":
    operator(f"RandomUniform{_suffix}")(_floats(rand, _between))
    operator(f"RandomNormal{_suffix}")(
        _floats(randn, lambda node: (node.get("scale", 1.0), node.get("mean", 0.0)))
    )


@operator("Bernoulli")
def bernoulli(node: Node) -> Run:
    node.expect_floats()
    dtype = _result_type(node, node.inputs[0] or FLOAT32)
    return _seeded(node, lambda chances: as_type(rand(chances.shape, driver=chances.driver) < chances, dtype))


@operator("Multinomial")
def read_multinomial(node: Node) -> Run:
    node.expect_floats()
    dtype, count = _result_type(node, INT32), node.get("sample_size", 1)
    refuse_if(dtype not in (INT32, INT64), f"{dtype} results")
    return _seeded(
        node, lambda logits: as_type(multinomial(softmax(widened(logits), -1), count, True), dtype)
    )
