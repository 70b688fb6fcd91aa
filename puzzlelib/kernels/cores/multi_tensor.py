"""The launcher of multi_tensor.cl, which works on many Tensors in each launch."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...opencl import Driver, Kernel, Target
from ...opencl.dtypes import C_NAMES, UINT8, DType
from ...opencl.runtime import Argument
from ...opencl.tensor import Tensor, allocate
from ..launch import Launch, make_kernel, pack, planned, vec_size_for
from ..launch.lru import entry_for
from ..launch.structs import packer
from ..pointwise.elementwise import overlaps

CHUNK = 8192
# OpenCL promises 1,024 bytes of arguments, which is all that AMD gives. This leaves 96 for the others.
POINTERS = 116
_TABLE_BYTES = 56 << 10  # of the 64 KiB of constant memory that it promises; the pool rounds sizes up
_TABLES_KEPT = 32
_BANK = 16

# The own Tensors, the shared operands, and the numbers. All Tensors have one size and one Driver.
Member: TypeAlias = tuple[Sequence[Tensor], Sequence[Tensor | None], Sequence[float]]


def enum_of(macro: str, names: Iterable[str]) -> tuple[str, str]:
    """With it, `enum { macro };` in OpenCL C has these names, in capitals and in this order."""
    return macro, ", ".join(names).upper()


class MultiTensor(NamedTuple):
    """The kernels of `file`, and what each of their members consists of: see multi_tensor.cl."""

    file: str
    own: int = 1
    shared: int = 0
    numbers: int = 0
    enums: tuple[tuple[str, Any], ...] = ()  # further definitions, from `enum_of`

    def kernel(
        self, like: Tensor, function: str, label: str | None = None, partner: DType | None = None
    ) -> Kernel:
        dtypes = like.dtype, like.dtype if partner is None else partner
        return _kernel(like.driver.runtime.target, self, *dtypes, function, label)

    def batches(self, members: Iterable[Member]) -> list["Batch"]:
        """The members, sorted into as few launches as can be. Empty Tensors are left out."""
        batches: list[Batch] = []
        filling: dict[Hashable, Batch] = {}
        for own, shared, numbers in members:
            tensor = own[0]
            if tensor.size:
                storages = [None if x is None else x._storage for x in shared]
                key = tensor.driver, tensor.dtype, own[-1].dtype, *storages
                batch = filling.get(key)
                if batch is None or not batch.takes(tensor):
                    batch = filling[key] = Batch(self, own, shared)
                    batches.append(batch)
                batch.add(own, shared, numbers)
        _give_tables(batches)
        return batches


class Batch:
    """The members of one launch."""

    table: Tensor
    first_entry: int

    def __init__(self, core: MultiTensor, own: Sequence[Tensor], shared: Sequence[Tensor | None]) -> None:
        self.core, self.like, self.shared, self._partner = core, own[0], shared, own[-1].dtype
        self.tensors: list[Tensor] = []  # the first of each member, which a kernel may write
        self.entries: list[bytes] = []
        self.groups = 0
        self._buffers: list[Argument] = []
        self._occupied: set[int] = set()
        self._entry = _entry_packer(self.like.driver.runtime.target, core, self.like.dtype, self._partner)

    def takes(self, tensor: Tensor) -> bool:
        """Tensors that overlap, as tied weights do, would race in one launch."""
        if len(self._buffers) == POINTERS:
            return False
        return id(tensor._storage.buffer) not in self._occupied or not any(
            overlaps(tensor, other) for other in self.tensors
        )

    def add(self, own: Sequence[Tensor], shared: Sequence[Tensor | None], numbers: Sequence[float]) -> None:
        tensor = own[0]
        offsets = [0 if x is None else x._offset for x in (*own, *shared)]
        self.entries.append(self._entry(*offsets, tensor.size, self.groups, *numbers))
        self.tensors.append(tensor)
        self.groups += (tensor.size + CHUNK - 1) // CHUNK
        self._occupied.add(id(tensor._storage.buffer))
        for each in own:
            self._buffers.append(each._storage.buffer)

    def launch(
        self, function: str, *arguments: Argument, writes: Sequence[Tensor], label: str | None = None
    ) -> None:
        """The kernel's parameters are the shared operands, then `arguments`, then MANY_TENSORS."""
        unused = self._buffers[:1] * (POINTERS - len(self._buffers))
        kernel = self.core.kernel(self.like, function, label, self._partner)
        launch = Launch(kernel, self.groups, _entries(kernel, self.first_entry, len(self.entries)))
        launch(*self.shared, *arguments, *self._buffers, *unused, self.table, writes=tuple(writes))


@planned
def _entry_packer(target: Target, core: MultiTensor, dtype: DType, partner: DType) -> Callable[..., bytes]:
    kernel = _kernel(target, core, dtype, partner, "", None)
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
        ("cores/multi_tensor.cl", core.file),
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


def _give_tables(batches: list[Batch]) -> None:
    """Launches share a table where they can, since each table may cost an upload."""
    tables: list[list[Batch]] = []
    filling: dict[Hashable, list[Batch]] = {}
    for batch in batches:
        key = batch.like.driver, batch.like.dtype
        users = filling.get(key)
        batch.first_entry = sum(len(user.entries) for user in users or ())
        if users is None or (batch.first_entry + len(batch.entries)) * len(batch.entries[0]) > _TABLE_BYTES:
            users, batch.first_entry = [], 0
            filling[key] = users
            tables.append(users)
        users.append(batch)
    for users in tables:
        first = users[0]
        sizes = tuple(tensor.size for user in users for tensor in user.tensors)
        content = b"".join([entry for user in users for entry in user.entries])
        table = _on_device(first.like.driver, (first.core, first.like.dtype, sizes), content)
        for user in users:
            user.table = table


def _on_device(driver: Driver, use: Hashable, content: bytes) -> Tensor:
    """The latest table of each `use` is kept, so one that stays the same is uploaded only once."""
    entry = entry_for(driver, "tables", _TABLES_KEPT, use)
    table: Tensor | None
    before, table = entry.value or (None, None)
    if table is None or before != content:
        table = allocate(driver, (len(content),), UINT8)
        driver.runtime.upload(table, np.frombuffer(content, UINT8))
        entry.value = content, table
    return table
