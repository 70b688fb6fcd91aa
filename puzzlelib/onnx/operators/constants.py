"""Operators that make values from nothing, or from shapes."""

import math
from typing import Any, Literal

import numpy as np

from ...opencl.dtypes import FLOAT32, INT64
from .node import Node, Run, ints, number, operator, plain


@operator("ConstantOfShape", settings=(0,), also_on_host=True)
def constant_of_shape(node: Node) -> Run:
    value = node.get("value", np.zeros(1, FLOAT32))
    node.dtypes = [value.dtype]
    # A view that takes no memory. Whoever needs it on the device fills a Tensor.
    return lambda shape: np.broadcast_to(value.reshape(()), ints(shape))


@operator("Shape", also_on_host=True)
def shape(node: Node) -> Run:
    axes, node.dtypes, node.on_host = slice(node.get("start"), node.get("end")), [INT64], True
    return lambda x: np.array(x.shape[axes], INT64)


@operator("Size", also_on_host=True)
def size(node: Node) -> Run:
    node.dtypes, node.on_host = [INT64], True
    return lambda x: np.array(math.prod(x.shape), INT64)


@plain("Range", settings=(0, 1, 2), also_on_host=True)
def range_(start: Any, limit: Any, delta: Any, stash_type: Literal[1] = 1) -> Any:
    count = max(math.ceil((number(limit) - number(start)) / number(delta)), 0)
    return (number(start) + np.arange(count) * number(delta)).astype(start.dtype)
