"""Turns traced work into plans: fused by rules, on buffers placed by lifetime, and replayed."""

from .compiled import compile
from .lazy import lazily

__all__ = ["compile", "lazily"]
