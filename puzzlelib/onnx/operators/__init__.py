"""ONNX's operators, one family a file. Importing a file enters its operators into OPERATORS."""

from . import (  # noqa: F401
    constants,
    control,
    convolution,
    declared,
    elementwise,
    indexing,
    normalization,
    pooling,
    products,
    random,
    recurrent,
    reductions,
    resize,
    scattering,
    shapes,
    signals,
    vision,
)
from .node import OPERATORS as OPERATORS

declared.enter_the_rest()
