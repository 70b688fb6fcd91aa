"""Laying out an optimizer's state in a few flat buffers, so that many parameters can share a launch."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ..kernels.launch import round_up
from ..kernels.pointwise.elementwise import assign
from ..opencl import Tensor, compute_dtype, full
from .optimizer import State

# Every device allows a buffer of this size, and beyond it one more launch costs nothing.
_BUFFER_BYTES = 128 << 20
_ALIGNMENT = 32  # elements: whole cache lines


class Needs(NamedTuple):
    """What one parameter's state must hold."""

    parameter: Tensor
    state: State
    initial: dict[str, float]  # the first value of each Tensor, by name


def lay_out(needs: Sequence[Needs]) -> None:
    """Make each Tensor a view of a flat buffer on its parameter's Driver, with the values that it had."""
    alike: dict[Hashable, list[Needs]] = defaultdict(list)
    for each in needs:
        alike[each.parameter.driver, each.parameter.dtype, *each.initial.items()].append(each)
    for members in alike.values():
        for sharing in _per_buffer(members):
            for name in sharing[0].initial:  # one at a time, so that the old buffers go as the new come
                _move(sharing, name)


def _room(parameter: Tensor) -> int:
    return round_up(parameter.size, _ALIGNMENT)


def _per_buffer(members: list[Needs]) -> Iterator[list[Needs]]:
    capacity = _BUFFER_BYTES // compute_dtype(members[0].parameter.dtype).itemsize
    start = used = 0
    for index, each in enumerate(members):
        if used and used + _room(each.parameter) > capacity:
            yield members[start:index]
            start, used = index, 0
        used += _room(each.parameter)
    yield members[start:]


def _move(members: list[Needs], name: str) -> None:
    first, start = members[0].parameter, 0
    size = sum(_room(each.parameter) for each in members)
    flat = full(size, members[0].initial[name], compute_dtype(first.dtype), driver=first.driver)
    for parameter, state, _ in members:
        view = flat._view(parameter.shape, start)
        if name in state:
            assign(view, state[name].to(first.driver))
        state[name] = view
        start += _room(parameter)
