"""A net's weights on disk, as safetensors files."""

from .weights import load, save
from .weights import read_metadata as read_metadata

__all__ = ["load", "save"]
