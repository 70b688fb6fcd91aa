"""How each operation is written in ONNX. Importing a file enters its writers into WRITERS."""

from . import declared, dot_product_attention, resizing, sequences, tensors, windows  # noqa: F401
from .table import WRITERS as WRITERS
