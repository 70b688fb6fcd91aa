"""The core of upsampling and adaptive pooling: each pixel written combines a box of the pixels read."""

from .core import resample
from .rules import Rule

__all__ = ["Rule", "resample"]
