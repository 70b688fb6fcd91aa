"""Packing and padding sequences by one look-up or write. PyTorch makes copies for each step."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ..bridge import is_transformed
from ..device import DEVICE, KEY
from ..registry import ATEN


def are_counts(counts: torch.Tensor) -> bool:
    """Whether they can be the lengths of sorted samples, or the batch sizes of steps."""
    if is_transformed([counts]) or not counts.is_cpu or (counts.dtype, counts.ndim) != (torch.int64, 1):
        return False
    return bool(len(counts) and counts[-1] > 0 and (counts.diff() <= 0).all())


def presence(counts: torch.Tensor) -> torch.Tensor:
    """On the host. Row i starts with counts[i] times True."""
    return torch.arange(int(counts[0]), device="cpu") < counts[:, None]


def _rows(is_present: torch.Tensor, shape: Any, batch_first: bool) -> torch.Tensor:
    """The places of the packed rows in the first two axes of a padded tensor."""
    step, sample = is_present.nonzero().T
    return (sample * shape[1] + step if batch_first else step * shape[1] + sample).to(DEVICE)


def _pack(x: torch.Tensor, lengths: torch.Tensor, batch_first: bool) -> Any:
    if not (are_counts(lengths) and x.ndim > 1 and x.numel()):
        return None
    if len(lengths) != x.shape[not batch_first] or lengths[0] > x.shape[batch_first]:
        return None
    is_present = presence(lengths).T
    return x.flatten(0, 1)[_rows(is_present, x.shape, batch_first)], is_present.sum(1)


def _pad(data: torch.Tensor, sizes: torch.Tensor, batch_first: bool, value: Any, total_length: int) -> Any:
    if not are_counts(sizes) or data.shape[:1] != (sizes.sum(),) or 0 < total_length < len(sizes):
        return None
    is_present, shape = presence(sizes), (max(total_length, len(sizes)), int(sizes[0]))
    shape = shape[::-1] if batch_first else shape
    padded = data.new_full((shape[0] * shape[1], *data.shape[1:]), value)
    padded.index_put_((_rows(is_present, shape, batch_first),), data)
    return padded.unflatten(0, shape), is_present.sum(0)


def _unless_unusual(function: Callable[..., Any], op: Any, key: str, *args: Any) -> Any:
    """What `function` leaves goes to PyTorch's kernel under `key`, and to its checks."""
    return function(*args) or op._op_dk(getattr(torch._C.DispatchKey, key), *args)


_PACK, _PAD = torch.ops.aten._pack_padded_sequence.default, torch.ops.aten._pad_packed_sequence.default
for _function, _op, _key, _theirs in (
    (_pack, _PACK, KEY, "CompositeExplicitAutograd"),
    (_pack, _PACK, f"Autograd{KEY}", "Autograd"),
    (_pad, _PAD, KEY, "CompositeImplicitAutograd"),
    (_pad, _PAD, f"Autograd{KEY}", "CompositeImplicitAutograd"),
):
    ATEN.impl(_op, functools.partial(_unless_unusual, _function, _op, _theirs), _key)
