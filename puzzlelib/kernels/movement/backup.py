"""The launcher of backup.cl."""

import itertools
from collections.abc import Sequence

from ...opencl import INT32, Tensor
from ..cores.multi_tensor import MultiTensor

WORD = INT32
_BACKUP = MultiTensor("movement/backup.cl", shared=1)


class Backup:
    """Each call copies `tensors`, which hold WORDs on one Driver, into `copies`, which share one buffer."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        *starts, size = itertools.accumulate((each.size for each in tensors), initial=0)
        self._flat = tensors[0]._new((size,))
        self.copies = [self._flat._view(each.shape, at) for each, at in zip(tensors, starts, strict=True)]
        members = [((each,), (copy,), ()) for each, copy in zip(tensors, self.copies, strict=True)]
        self._batches = _BACKUP.batches(members)

    def __call__(self) -> None:
        for batch in self._batches:
            batch.launch("back_up", writes=(self._flat,))
