"""Averaging and copying many Tensors, in a few launches for any number."""

from collections.abc import Sequence

from ...errors import ArgumentError, DTypeError
from ...opencl import Tensor
from ...opencl.dtypes import compute_dtype, is_float
from ...opencl.transaction import launch_in_bulk
from ..cores.multi_tensor import Batch, MultiTensor
from ..launch.primitive import pack_number

_PAIRS = MultiTensor("updates/averages.cl", own=2)


def average(averages: Sequence[Tensor], newest: Sequence[Tensor], count: Tensor, share: float | None) -> None:
    """Take `newest` into averages of `count` values, an int64, with `share` or else with an equal share.

    A negative `count` leaves them as they are.
    """
    launches = []
    for batch in _batches(averages, newest):
        weight = pack_number(-1 if share is None else share, compute_dtype(batch.like.dtype))
        launches.append(batch.launch("average", count.to(batch.like.driver), weight, writes=batch.tensors))
    launch_in_bulk(launches)


def copy_all(targets: Sequence[Tensor], sources: Sequence[Tensor], count: Tensor) -> None:
    """Unless `count`, an int64, is negative."""
    launch_in_bulk(
        [
            batch.launch("copy_partners", count.to(batch.like.driver), writes=batch.tensors)
            for batch in _batches(targets, sources)
        ]
    )


def _batches(own: Sequence[Tensor], partners: Sequence[Tensor]) -> list[Batch]:
    def check() -> None:
        for mine, other in zip(own, partners, strict=True):
            if (mine.shape, mine.driver) != (other.shape, other.driver):
                raise ArgumentError(
                    f"an average of shape {mine.shape} on {mine.driver} cannot take a Tensor of shape "
                    f"{other.shape} on {other.driver}"
                )
            if mine.dtype != other.dtype and not (is_float(mine.dtype) and is_float(other.dtype)):
                raise DTypeError(f"an average in {mine.dtype} cannot take a Tensor in {other.dtype}")

    if len(own) != len(partners):
        raise ArgumentError(f"{len(own)} averages cannot take {len(partners)} Tensors")
    return _PAIRS.batches([own, partners], check=check)
