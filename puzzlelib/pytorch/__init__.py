"""Importing this gives PyTorch the device "opencl", and `torch.compile` the backend "puzzlelib"."""

from . import versions  # noqa: F401, as it refuses a PyTorch that the others would fail on

# isort: split
import torch

from . import accelerator, aten, autocast, device, hugging_face, patches, vision  # noqa: F401
from .fallback import fallbacks

if torch.distributed.is_available():
    from . import distributed  # noqa: F401

__all__ = ["fallbacks"]
