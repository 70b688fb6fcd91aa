"""The fuser of element-wise work and reductions, and `fuse`. The compiler uses the same graph and rules."""

from .fused import fuse

__all__ = ["fuse"]
