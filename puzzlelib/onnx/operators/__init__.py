"""ONNX's operators, one family a file. Importing a file enters its operators into OPERATORS."""

from . import (  # noqa: F401
    constants,
    convolution,
    declared,
    elementwise,
    indexing,
    normalization,
    pooling,
    products,
    recurrent,
    reductions,
    resize,
    shapes,
)
from .node import OPERATORS as OPERATORS

declared.enter_the_rest()
