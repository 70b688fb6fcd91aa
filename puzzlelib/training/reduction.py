"""Adding up the gradients of all ranks, bucket by bucket, while the backward pass is still running."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..kernels.pointwise.elementwise import assign
from ..modules.hooks import Handle
from ..opencl import Tensor, compute_dtype
from ..ranks import World

_BUCKET_BYTES = 8 << 20  # large enough to fill a network, and small enough to leave little for the end


class _Bucket:
    """Some gradients end to end, and last a place for the loss. Half ones are added in float32."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters, self.missing = parameters, len(parameters)
        sizes = [each.size for each in parameters]
        self.flat = parameters[0]._new((sum(sizes) + 1,), compute_dtype(parameters[0].dtype))
        starts = np.cumsum([0, *sizes]).tolist()
        self._views = [
            self.flat._view(each.shape, start) for each, start in zip(parameters, starts, strict=False)
        ]
        self.loss = self.flat._view((), starts[-1])
        self._mapping: Any = None

    def send(self, loss: Tensor | None) -> None:
        self._present = [each.grad is not None for each in self.parameters]
        for parameter, view in zip(self.parameters, self._views, strict=True):
            assign(view, 0 if parameter.grad is None else parameter.grad)
            parameter.grad = None
        assign(self.loss, 0 if loss is None else loss)
        self._mapping = self.flat.driver.runtime.start_mapping(self.flat)

    def add_up(self, world: World) -> None:
        """A parameter that no rank used keeps no gradient, so that the optimizer leaves it alone."""
        values, present = self._mapping.wait(), np.array(self._present, np.int32)
        world.add_up(values)
        world.add_up(present)
        self.flat.driver.runtime.stream.end_mapping(self._mapping)
        for parameter, view, count in zip(self.parameters, self._views, present, strict=True):
            parameter.grad = view if count else None


def _buckets(parameters: Sequence[Tensor]) -> list[_Bucket]:
    """The last layers first, whose gradients are the first to be ready."""
    groups: list[list[Tensor]] = []
    size, open_kind = 0, None
    for parameter in reversed(parameters):
        kind = parameter.driver, compute_dtype(parameter.dtype)
        if size >= _BUCKET_BYTES or kind != open_kind:
            groups.append([])
            size, open_kind = 0, kind
        groups[-1].append(parameter)
        size += parameter.nbytes
    return list(map(_Bucket, groups))


class AllReduce:
    """The sum of all ranks' gradients in one update."""

    def __init__(self, world: World, parameters: Sequence[Tensor]) -> None:
        self._world, self._buckets, self._sent = world, _buckets(parameters), 0
        # On a CPU, MPI's polling would only take the cores from the kernels.
        self._overlaps = parameters[0].driver.runtime.target.is_gpu

    @contextmanager
    def overlapping(self) -> Iterator[None]:
        """For the update's last backward pass. All ranks send in one order, and keep the last bucket."""

        def arrived(bucket: _Bucket) -> None:
            bucket.missing -= 1
            while self._sent < len(self._buckets) - 1 and not self._buckets[self._sent].missing:
                self._buckets[self._sent].send(None)
                self._sent += 1

        with ExitStack() as hooks:
            for bucket in self._buckets[:-1] if self._overlaps else ():
                for parameter in bucket.parameters:
                    parameter._hooks = parameter._hooks or {}
                    hooks.enter_context(Handle(parameter._hooks, lambda _, bucket=bucket: arrived(bucket)))
            yield

    def finish(self, loss: Tensor | None) -> Tensor:
        """The sum of all ranks' `loss`. The host adds each bucket while the device works on the next."""
        for bucket in self._buckets[self._sent :]:
            bucket.send(loss)
        if not self._overlaps:
            self._buckets[-1].flat.driver.runtime.stream.finish()
        for bucket in self._buckets:
            bucket.add_up(self._world)
        return self._buckets[-1].loss.copy()
