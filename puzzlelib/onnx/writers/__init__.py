"""How each operation is written in ONNX. Importing a file enters its writers into WRITERS."""

from . import (  # noqa: F401
    arranging,
    declared,
    dot_product_attention,
    elementary,
    ordering,
    random,
    resizing,
    sequences,
    statistics,
    tensors,
    vision,
    windows,
)
from .table import WRITERS as WRITERS
