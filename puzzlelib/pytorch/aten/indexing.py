"""Look-ups, writes and scatters by indices and masks."""

from typing import Any

import torch

from ... import kernels
from ...errors import ArgumentError, DTypeError
from ...kernels.movement import gather as gathering
from ...kernels.movement import searching
from ...kernels.movement.indices import IndexRule
from ...kernels.movement.put import put
from ...opencl import BOOL, INT64, Tensor
from ...opencl.dtypes import UINT8
from ...opencl.shapes import broadcast_shapes
from ...ops.movement.gathering import flat_indices, gather, index
from ...ops.movement.keys import ALL, parsed
from ...ops.movement.scattering import scatter
from ...ops.movement.writing import Indexed, part_for
from ..arguments import along, as_dtype, as_element, expect_integers
from ..device import DEVICE
from ..registry import adapted, on_their_tensors, operator


def _key(indices: Any) -> tuple[Any, ...]:
    return tuple(ALL if x is None else as_dtype(x, BOOL) if x.dtype == UINT8 else x for x in indices)


def _on_device(tensors: Any) -> list[Any]:
    """Indices may come from the host."""
    return [None if each is None else each.to(DEVICE) for each in tensors]


def put_at(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False, unsafe: bool = False) -> None:
    if values.dtype != x.dtype:
        raise DTypeError(f"the values are {values.dtype}, and the destination {x.dtype}")
    if not accumulate:
        part_for(x, _key(indices), values).write(x, values)
        return
    key = parsed(x, _key(indices))
    places, rule = flat_indices(key, x.driver)
    part = Indexed(key._replace(entries=list(key.cuts)), places, rule)
    part.add(x, values)


_index, _index_put = adapted(lambda x, indices: index(x, _key(indices))), adapted(put_at, writes=(0,))


@on_their_tensors("index.Tensor", "_unsafe_index")
def look_up(x: torch.Tensor, indices: Any) -> Any:
    if x.is_cpu:
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
        )
    return _index(x, _on_device(indices))


@on_their_tensors("_index_put_impl_")
def index_put_(x: torch.Tensor, indices: Any, values: torch.Tensor, *how: bool) -> Any:
    return _index_put(x, _on_device(indices), values if values.ndim else values.to(DEVICE), *how)


@operator("index_select")
def index_select(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    rows, axis = along(x, dim)
    y = gathering.take(rows, axis, expect_integers(along(indices, 0)[0], 1), IndexRule(rows.shape[axis]))
    return y if x.shape else y.reshape(())


@operator("gather")
def gather_elements(x: Tensor, dim: int, indices: Tensor, sparse_grad: bool = False) -> Tensor:
    if not indices.size:
        return x._new(indices.shape)
    return gather(*along(x, dim), along(indices, 0)[0])._view(indices.shape)


REDUCTIONS = {"add": "sum", "multiply": "prod", "amax": "max", "amin": "min"}


@operator("scatter", "scatter_reduce")
def scatter_elements(
    x: Tensor, dim: int, indices: Tensor, src: Any, reduce: Any = None, include_self: bool = True
) -> Tensor:
    if not indices.size:
        return x
    if isinstance(src, Tensor):
        if src.dtype != x.dtype:
            raise DTypeError(f"src is {src.dtype}, and the destination {x.dtype}")
        src = along(src, 0)[0]
    else:
        src = as_element(src, x.dtype)
    reduce = REDUCTIONS.get(reduce, reduce)
    return scatter(*along(x, dim), along(indices, 0)[0], src, reduce, include_self)._view(x.shape)


@operator("scatter_add")
def scatter_add(x: Tensor, dim: int, indices: Tensor, src: Tensor) -> Tensor:
    return scatter_elements(x, dim, indices, src, "sum")


@operator("nonzero")
def nonzero(x: Tensor) -> Tensor:
    if not x.shape:
        return x._new((searching.flat_nonzero(x._view((1,))).size, 0), INT64)
    return kernels.concatenate([each._view((each.size, 1)) for each in searching.nonzero(x)], 1)


def _broadcast(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Both flat."""
    if mask.dtype != BOOL:
        raise DTypeError(f"the mask is {mask.dtype}")
    shape = broadcast_shapes(x.shape, mask.shape)
    return x.broadcast_to(shape).reshape(-1), mask.broadcast_to(shape).reshape(-1)


@operator("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    return index(*_broadcast(x, mask))


@operator("masked_scatter_", writes=(0,))
def masked_scatter_(x: Tensor, mask: Tensor, source: Tensor) -> None:
    places = searching.flat_nonzero(_broadcast(x, mask)[1])
    if places.size > source.size or source.dtype != x.dtype or mask.size > x.size:
        raise ArgumentError("the source or the mask does not fit")
    put(x._view((x.size,)), 0, places, IndexRule(x.size, distinct=True), source._view((places.size,)))
