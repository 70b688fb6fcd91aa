"""How each Function is written in ONNX. Importing a file enters its writers into WRITERS."""

from . import resizing, sequences, tensors, windows  # noqa: F401
from .table import WRITERS as WRITERS
