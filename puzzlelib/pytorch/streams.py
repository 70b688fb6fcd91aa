"""A random stream on its way from a forward to a backward pass, where only tensors can go."""

from typing import Any

import torch

from ..kernels.pointwise.random import Stream
from ..opencl.symbols import value_of


def as_tensor(stream: Stream) -> torch.Tensor:
    tensor = torch.tensor(list(map(value_of, stream)), dtype=torch.uint64, device="cpu")
    tensor.stream = stream  # which is symbolic while a replay is recorded
    return tensor


def unknown_stream() -> torch.Tensor:
    """For an operator's rule of shapes."""
    return torch.empty(len(Stream._fields), dtype=torch.uint64, device="cpu")


def is_stream(value: Any) -> bool:
    is_wide = isinstance(value, torch.Tensor) and value.dtype == torch.uint64
    return is_wide and value.device.type == "cpu" and value.shape == (len(Stream._fields),)


def stream_in(tensor: torch.Tensor) -> Stream:
    return getattr(tensor, "stream", None) or Stream(*tensor.tolist())
