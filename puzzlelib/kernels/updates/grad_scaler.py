"""The launchers of grad_scaler.cl. The scale, its inverse and the overflow flag are one float32 each."""

from collections.abc import Sequence

from ...opencl import Kernel, Tensor
from ...opencl.transaction import launch_in_bulk
from ..cores.multi_tensor import MultiTensor
from ..launch import Launch, expect_floats, pack, planned

_GRADIENTS = MultiTensor("updates/grad_scaler.cl")


def unscale(gradients: Sequence[Tensor], overflowed: Tensor, factor: Tensor) -> None:
    def check() -> None:
        for gradient in gradients:
            expect_floats(gradient=gradient)

    launch_in_bulk(
        [
            batch.launch("unscale", overflowed, factor, writes=[*batch.tensors, overflowed])
            for batch in _GRADIENTS.batches([gradients], check=check)
        ]
    )


def adapt_scale(
    scale: Tensor, clean: Tensor, overflowed: Tensor, growth: float, backoff: float, interval: int
) -> None:
    """Times `backoff` after an overflow, and times `growth` when `clean`, an int32, reaches `interval`."""
    launch = _plan(_GRADIENTS.kernel(scale, "adapt_scale"), growth, backoff, interval)
    launch(scale, clean, overflowed, writes=(scale, clean))


@planned
def _plan(kernel: Kernel, growth: float, backoff: float, interval: int) -> Launch:
    reachable = min(interval, 2**31 - 1)
    policy = pack(kernel, "Policy", growth=growth, backoff=backoff, interval=reachable)
    return Launch(kernel._replace(group_size=1), 1, policy)
