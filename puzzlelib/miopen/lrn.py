"""Local response normalisation. MIOpen's workspace is our `scale`."""

import ctypes
import math

from ..kernels.norms.response_norm import Mode, Response, expect_saved, lrn_window
from ..kernels.pointwise.elementwise import elementwise
from ..opencl import Tensor
from .api import LRNMode
from .call import ONE, ZERO, Call, decline_if, expect_usable
from .session import calling, session_of

_KEEPS_SIGNS = (2, 18)  # ROCm 5.3


def lrn(
    x: Tensor,
    size: int = 5,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    mode: Mode = "cross",
    lead: int | None = None,
    with_scale: bool = True,
) -> tuple[Tensor, Tensor | None]:
    response = Response(alpha, beta, k).checked()
    images = _as_images(x, size, mode, lead)
    decline_if(k == 0, "k = 0")
    y, scale = images._new(), x._new() if with_scale else None
    with calling(x.driver, "lrn") as call:
        inputs = _describe(call, size, response, mode), ONE, *call.reads(images)
        call.run("LRNForward", *inputs, ZERO, *call.writes(y), with_scale, call.output(scale))
    return y._view(x.shape), scale


def lrn_backward(
    dy: Tensor,
    x: Tensor,
    scale: Tensor,
    size: int = 5,
    alpha: float = 1e-4,
    beta: float = 0.75,
    mode: Mode = "cross",
    lead: int | None = None,
) -> Tensor:
    response = Response(alpha, beta, 1).checked()  # k is in the scale
    expect_saved(dy, x, scale=scale)
    images = _as_images(x, size, mode, lead)
    y, dx = elementwise("multiply", x, elementwise("power", scale, -beta)), images._new()
    with calling(x.driver, "lrn_backward") as call:
        inputs = [each for tensor in (y, dy, x) for each in call.reads(tensor._view(images.shape))]
        descriptor = _describe(call, size, response, mode)
        call.run("LRNBackward", descriptor, ONE, *inputs, ZERO, *call.writes(dx), call.input(scale))
    return dx._view(x.shape)


def _as_images(x: Tensor, size: int, mode: Mode, lead: int | None) -> Tensor:
    lrn_window(x, size, mode, lead)
    expect_usable(x)
    decline_if(size % 2 == 0 or lead not in (None, size // 2), "a window that is not centred")
    if mode == "map":
        decline_if(x.ndim != 4, "a window along one spatial axis")
        return x
    library = session_of(x.driver).library
    decline_if(library.version < _KEEPS_SIGNS, f"LRN across channels, since {library} loses the input's sign")
    decline_if(x.shape[1] < size, "a window that is wider than the channels")
    return x._view((*x.shape[:2], 1, math.prod(x.shape[2:])))


def _describe(call: Call, size: int, response: Response, mode: Mode) -> ctypes.c_void_p:
    descriptor = call.descriptor("LRN")
    kind = LRNMode.LRNCrossChannel if mode == "cross" else LRNMode.LRNWithinChannel
    call.set("SetLRNDescriptor", descriptor, kind, size, *response)
    return descriptor
