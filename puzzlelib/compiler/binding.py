"""Setting the arguments of a plan's launches. Bound kernels keep theirs, so a run sets only what changed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from ..kernels.fusion.graph import Node
from ..opencl import Driver
from ..opencl.faults import FAULTS
from ..opencl.programs import set_pointer, set_value
from ..opencl.runtime import Dynamic
from ..opencl.trace import Ref


class Buffer(NamedTuple):
    serial: int
    base: int
    memory: Any


class _Pointer(NamedTuple):
    """The two arguments of a Tensor."""

    buffer: int  # a slot, or after those a chunk of the arena
    offset: int
    from_base: bool


def arguments_of(launch: Node, places: dict[int, tuple[int, int]]) -> list[tuple[int, Any]]:
    """Each with its index among the kernel's parameters."""
    arguments, index = [], 0
    for item in launch.reads:
        if not isinstance(item, Ref):
            arguments.append((index, item))
        elif item.slot in places:
            buffer, start = places[item.slot]
            arguments.append((index, _Pointer(buffer, start // item.dtype.itemsize + item.offset, False)))
        else:
            arguments.append((index, _Pointer(item.slot, item.offset, True)))
        index += 2 if item is None or isinstance(item, Ref) else 1
    return arguments


class BoundKernels:
    """A kernel object for each launch, and where each buffer and value is among their arguments."""

    def __init__(self, driver: Driver, launches: list[Node], arguments: list[Any]) -> None:
        self.kernels = [driver.runtime.programs.lend(launch.primitive.kernel) for launch in launches]
        self._pointers: dict[int, list[tuple[cl.Kernel, int, _Pointer]]] = defaultdict(list)
        self._values: dict[int, list[tuple[cl.Kernel, int, Dynamic]]] = defaultdict(list)
        self._reporters: list[tuple[cl.Kernel, int]] = []  # of faults, into the record of each run's thread
        self._bound: dict[int, tuple[int, int]] = {}  # the serial and the base of each buffer
        self._latest: Sequence[bytes] | None = None
        for kernel, own in zip(self.kernels, arguments, strict=True):
            for index, item in own:
                if isinstance(item, _Pointer):
                    self._pointers[item.buffer].append((kernel, index, item))
                elif isinstance(item, Dynamic):
                    for value in (part for part in item.parts if isinstance(part, int)):
                        self._values[value].append((kernel, index, item))
                elif item is FAULTS:
                    self._reporters.append((kernel, index))
                else:
                    set_all(kernel, [(index, item)], [], [], None)

    def update(self, buffers: list[Buffer], values: Sequence[bytes], faults: Any) -> None:
        for kernel, index in self._reporters:
            kernel.set_arg(index, faults)
        bound, latest = self._bound, self._latest
        self._bound, self._latest = {}, None  # in case this is interrupted
        for buffer, uses in self._pointers.items():
            serial, base, memory = buffers[buffer]
            if bound.get(buffer) != (serial, base):
                bound[buffer] = serial, base
                for kernel, index, (_, offset, from_base) in uses:
                    set_pointer(kernel, index, memory, offset + base * from_base)
        if latest != values:
            for value, users in self._values.items():
                if latest is None or latest[value] != values[value]:
                    for kernel, index, dynamic in users:
                        set_value(kernel, index, bytes_of(dynamic, values))
        self._bound, self._latest = bound, values


def set_all(
    built: cl.Kernel, arguments: Any, buffers: list[Buffer], values: Sequence[bytes], faults: Any
) -> None:
    for index, item in arguments:
        if isinstance(item, _Pointer):
            _, base, memory = buffers[item.buffer]
            set_pointer(built, index, memory, item.offset + base * item.from_base)
        elif item is None:
            set_pointer(built, index, None, 0)
        elif item is FAULTS:
            built.set_arg(index, faults)
        else:
            set_value(built, index, bytes_of(item, values) if isinstance(item, Dynamic) else item)


def bytes_of(dynamic: Dynamic, values: Sequence[bytes]) -> bytes:
    return b"".join([values[part] if isinstance(part, int) else part for part in dynamic.parts])
