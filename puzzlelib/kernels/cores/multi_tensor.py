"""The launcher of multi_tensor.cl, which works on many Tensors in each launch.

Members come as columns, a list for each of their operands. How they divide into launches is kept for as long
as their shapes and places stay the same, so a steady call does nothing for a member but read its fields.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, count, repeat
from operator import add, attrgetter, itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...opencl import Driver, Kernel, Target
from ...opencl.bulk import BulkLaunch, buffers_of
from ...opencl.dtypes import C_NAMES, UINT8, DType
from ...opencl.tensor import Tensor, allocate
from ..launch import make_kernel, pack, planned, vec_size_for
from ..launch.lru import entry_for
from ..launch.structs import offset_of, packer
from ..pointwise.elementwise import overlaps

CHUNK = 8192
# OpenCL promises 1,024 bytes of arguments, which is all that AMD gives. This leaves 96 for the others.
POINTERS = 116
_TABLE_BYTES = 56 << 10  # of the 64 KiB of constant memory that it promises; the pool rounds sizes up
_LAYOUTS_KEPT = 256  # PyTorch's optimizers take about ten for each group of parameters
_BANK = 16

_storage_of, _size_of, _byte_offset_of = map(attrgetter, ("_storage", "size", "_byte_offset"))

# A member has one place in each column. All its Tensors have one Driver, and the first one's size
# unless the kernel reads them as SINGLE.
Own: TypeAlias = Sequence[Sequence[Tensor]]
Shared: TypeAlias = Sequence[Sequence[Tensor | None]]


def enum_of(macro: str, names: Iterable[str]) -> tuple[str, str]:
    """With it, `enum { macro };` in OpenCL C has these names, in capitals and in this order."""
    return macro, ", ".join(names).upper()


def pointers_of(own: int) -> list[str]:
    """What OpenCL C calls each column of a slot, after FIND_CHUNK."""
    return ["chunk.own", *(f"chunk.other[{index}]" for index in range(own - 2)), "chunk.partner"][:own]


def are_independent(written: Own, read: Own) -> bool:
    """Whether no Tensor that is written overlaps another. `batches` sees only to its first column."""
    tensors, writes = [*chain(*written, *read)], sum(map(len, written))
    homes = list(map(id, buffers_of(list(map(_storage_of, tensors)))))
    written_homes = set(homes[:writes])
    if len(written_homes) == writes and written_homes.isdisjoint(homes[writes:]):
        return True
    latest = end = written_end = 0
    for home, offset, index in sorted(zip(homes, map(_byte_offset_of, tensors), count())):
        if home != latest:
            latest, end, written_end = home, 0, 0
        if nbytes := tensors[index].nbytes:
            if offset < (end if index < writes else written_end):
                return False
            end = max(end, offset + nbytes)
            if index < writes:
                written_end = offset + nbytes
    return True


class MultiTensor(NamedTuple):
    """The kernels of `file`, and what each of their members consists of: see multi_tensor.cl."""

    file: str
    own: int = 1
    shared: int = 0
    numbers: int = 0
    enums: tuple[tuple[str, Any], ...] = ()  # further definitions, such as those from `enum_of`
    sources: tuple[str, ...] = ()  # what must come before `file`

    def kernel(self, like: Tensor, function: str) -> Kernel:
        return _kernel(like.driver.runtime.target, self, like.dtype, like.dtype, function, None)

    def batches(
        self,
        own: Own,
        shared: Shared = (),
        numbers: Sequence[Sequence[float]] = (),
        choices: Sequence[int] = (),
        check: Callable[[], object] = tuple,
    ) -> list["Batch"]:
        """The members, sorted into as few launches as can be. Empty Tensors are left out.

        Each member has the row of `numbers` that `choices` names. `check` raises for wrong types, dtypes,
        shapes or Drivers, and is skipped for those that have passed.
        """
        if not own[0]:
            return []
        try:
            places = [
                None if x is None else (x.driver, x.dtype, x.shape, x._offset) for x in chain(*own, *shared)
            ]
            buffers = buffers_of(list(map(_storage_of, chain(*own))))
        except AttributeError:
            check()
            raise
        # Which of the first Tensors, and which of the shared ones, are in one buffer.
        homes = [
            *map(id, buffers[: len(own[0])]),
            *map(getattr, chain(*shared), repeat("_storage"), repeat(None)),
        ]
        latest = dict(zip(homes, count()))
        first = own[0][0]
        signature = places, list(map(latest.__getitem__, homes)), not first.driver.runtime.interceptors.upload
        use = self, first.dtype, *map(_size_of, own[0])
        entry = entry_for(first.driver, "layouts", _LAYOUTS_KEPT, use)
        layout: _Layout | None = entry.value
        if layout is None or layout.signature != signature:
            check()
            layout = entry.value = _Layout(self, own, shared, signature)
        tables: dict[_Table, Tensor] = {}
        for table in layout.tables:
            tables[table] = table.on_device(numbers, choices)
        batches: list[Batch] = []
        for part in layout.parts:
            batches += (Batch(part, own[0], shared, buffers, tables[part.table]),)
        return batches


class Batch:
    """The members of one launch."""

    def __init__(
        self, part: "_Part", tensors: Sequence[Tensor], shared: Shared, buffers: list[Any], table: Tensor
    ) -> None:
        self.tensors = list(map(tensors.__getitem__, part.members))  # the first of each, which may be written
        self.shared = list(map(itemgetter(part.members[0]), shared))
        self.like, self.groups = self.tensors[0], part.groups
        self._part, self._last = part, (part.pick_buffers(buffers), table, part.entries)

    def members_of(self, column: Sequence[Tensor]) -> Iterable[Tensor]:
        return map(column.__getitem__, self._part.members)

    def launch(
        self,
        function: str,
        *arguments: Tensor | bytes | None,
        writes: Sequence[Tensor],
        label: str | None = None,
        groups: int | None = None,
    ) -> BulkLaunch:
        """For `launch_in_bulk`. The kernel takes `arguments`, shared operands first, then MANY_TENSORS."""
        part, runtime = self._part, self.like.driver.runtime
        kernel = _kernel(runtime.target, part.core, self.like.dtype, part.partner, function, label)
        return runtime, kernel, groups or part.groups, arguments + self._last, writes


class _Part:
    """What stays the same of a Batch. It holds none of the members' memory."""

    table: "_Table"
    entries: bytes
    pick_buffers: Callable[[list[Any]], tuple[Any, ...]]  # from those of all columns, end to end

    def __init__(self, core: MultiTensor, partner: DType) -> None:
        self.core, self.partner = core, partner
        self.members: list[int] = []
        self.first_groups: list[int] = []
        self.groups = 0
        self._occupied: set[int] = set()

    def takes(self, tensor: Tensor, tensors: Sequence[Tensor]) -> bool:
        """Tensors that overlap, as tied weights do, would race in one launch."""
        if len(self.members) == POINTERS // self.core.own:
            return False
        return id(tensor._storage.memory) not in self._occupied or not any(
            overlaps(tensor, tensors[member]) for member in self.members
        )

    def add(self, member: int, tensor: Tensor) -> None:
        self.members.append(member)
        self.first_groups.append(self.groups)
        self.groups += (tensor.size + CHUNK - 1) // CHUNK
        self._occupied.add(id(tensor._storage.memory))


class _Table:
    """The entries of some launches. Each is a head that stays, and a tail with the member's numbers."""

    def __init__(self, core: MultiTensor, like: Tensor) -> None:
        self._driver: Driver = like.driver
        self._kernel = core.kernel(like, "")
        self._entry = _entry_packer(self._kernel)
        self._no_head, self._no_numbers = (0,) * (core.own + core.shared + 2), (0,) * core.numbers
        self._entry_bytes = len(self._entry(*self._no_head, *self._no_numbers))
        self._head_bytes = offset_of(self._kernel, "Entry", "number") if core.numbers else self._entry_bytes
        self._members: list[int] = []
        self._heads: list[bytes] = []
        self._latest: tuple[Any, Tensor] | None = None

    def takes(self, part: _Part) -> bool:
        return (len(self._members) + len(part.members)) * self._entry_bytes <= _TABLE_BYTES

    def add(self, part: _Part, columns: Sequence[Sequence[Any]]) -> None:
        part.table = self
        part.entries = _entries(self._kernel, len(self._members), len(part.members))
        self._members += part.members
        for member, first_group in zip(part.members, part.first_groups, strict=True):
            offsets = [0 if column[member] is None else column[member]._offset for column in columns]
            entry = self._entry(*offsets, columns[0][member].size, first_group, *self._no_numbers)
            self._heads.append(entry[: self._head_bytes])

    def on_device(self, numbers: Sequence[Sequence[float]], choices: Sequence[int]) -> Tensor:
        """Uploaded only if the numbers have changed, and then to a new Tensor: the old one may be in use."""
        tails: list[bytes] = []
        for row in numbers:
            tails += (self._entry(*self._no_head, *row)[self._head_bytes :],)
        latest, content = self._latest, (tails, list(choices))
        if latest is None or latest[0] != content:
            chosen = map(tails.__getitem__, map(choices.__getitem__, self._members))
            entries = np.frombuffer(b"".join(map(add, self._heads, chosen) if tails else self._heads), UINT8)
            table = allocate(self._driver, entries.shape, UINT8)
            self._driver.runtime.upload(table, entries)
            latest = self._latest = content, table
        return latest[1]


class _Layout:
    """The launches for all members with one `signature`."""

    def __init__(self, core: MultiTensor, own: Own, shared: Shared, signature: object) -> None:
        self.signature, tensors = signature, own[0]
        self.parts: list[_Part] = []
        filling: dict[Hashable, _Part] = {}
        for member, (tensor, partner) in enumerate(zip(tensors, own[-1], strict=True)):
            if tensor.size:
                storages = [None if x is None else x._storage for x in map(itemgetter(member), shared)]
                key = tensor.driver, tensor.dtype, partner.dtype, *storages
                part = filling.get(key)
                if part is None or not part.takes(tensor, tensors):
                    part = filling[key] = _Part(core, partner.dtype)
                    self.parts.append(part)
                part.add(member, tensor)
        # Launches share a table where they can, since each table may cost an upload.
        self.tables: list[_Table] = []
        open_tables: dict[Hashable, _Table] = {}
        for part in self.parts:
            slots = [column * len(tensors) + member for member in part.members for column in range(core.own)]
            unused = POINTERS - POINTERS % core.own - len(slots)
            part.pick_buffers = itemgetter(*slots, *slots[:1] * unused)
            like = tensors[part.members[0]]
            table = open_tables.get((like.driver, like.dtype))
            if table is None or not table.takes(part):
                table = open_tables[like.driver, like.dtype] = _Table(core, like)
                self.tables.append(table)
            table.add(part, [*own, *shared])


@planned
def _entry_packer(kernel: Kernel) -> Callable[..., bytes]:
    return packer(kernel, "Entry", "offset", "size", "first_group", "number")


@planned
def _entries(kernel: Kernel, first: int, count: int) -> bytes:
    return pack(kernel, "Entries", first=first, count=count)


@planned
def _kernel(
    target: Target, core: MultiTensor, dtype: DType, partner: DType, function: str, label: str | None
) -> Kernel:
    slots = range(POINTERS // core.own)
    banks = (" ".join(f"PICK_SLOT({slot})" for slot in slots[first:][:_BANK]) for first in slots[::_BANK])
    return make_kernel(
        target,
        ("cores/multi_tensor.cl", *core.sources, core.file),
        function,
        dtype,
        vec_size=vec_size_for(target, dtype, on_gpu=4),
        label=label,
        SLOTS="(X) " + " ".join(f"X({slot})" for slot in slots),
        BANKS="(X) " + " ".join(f"X({bank}, {picks})" for bank, picks in enumerate(banks)),
        BANK=_BANK,
        OWN=core.own,
        PARTNER=C_NAMES[partner],
        SHARED=core.shared,
        NUMBERS=core.numbers,
        CHUNK=CHUNK,
        **dict(core.enums),
    )
