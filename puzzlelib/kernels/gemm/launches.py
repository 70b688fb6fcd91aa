"""What the launches of products and convolutions have in common."""

from typing import NamedTuple

from ...opencl import Tensor, compute_dtype
from ...opencl.runtime import Argument
from ..cores.map_reduce import add_up
from ..cores.workers import ticket
from ..launch import Launch
from .epilogue import Epilogue


class ProductLaunch(NamedTuple):
    launch: Launch
    parts: int = 0  # that it leaves of each channel's statistics, or of the weights' gradient
    scratch: int | None = None  # the elements of each worker, for a kernel whose workers draw tasks

    def run(self, arguments: tuple[Argument, ...], writes: tuple[Tensor, ...]) -> None:
        if self.scratch is not None:
            scratch = writes[0]._new((self.launch.groups * self.scratch,), compute_dtype(writes[0].dtype))
            arguments, writes = (*arguments, scratch, ticket(scratch.driver)), (*writes, scratch)
        self.launch(*arguments, writes=writes)

    def forward(self, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        output = epilogue.output(y, self.parts)
        self.run((x, weight, *output.arguments), output.written)
        output.finish()

    def backward_weights(self, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
        real = compute_dtype(x.dtype)
        is_final = self.parts == 1 and x.dtype == real
        partials = dweight if is_final else x._new((self.parts, dweight.size), real)
        self.run((dy, x, partials), (partials,))
        if not is_final:
            add_up(partials, (0,), dweight, real)
