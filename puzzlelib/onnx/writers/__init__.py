"""How each operation is written in ONNX. Importing a file enters its writers into WRITERS."""

from . import declared, resizing, sequences, tensors, windows  # noqa: F401
from .table import WRITERS as WRITERS
