"""Local response and local contrast normalisation, and subtracting a moving average."""

from typing import Literal, NamedTuple, TypeAlias

from ...errors import ArgumentError
from ...opencl import Tensor, compute_dtype
from ..launch import expect_floats, expect_shape, expect_tensor, unrecorded
from .normalize import expect_wide
from .stencil import Stencil, Window, plan_stencil, window_over

Mode: TypeAlias = Literal["cross", "map"]

_LRN = Stencil("lrn", kept=1, sums=1)
_LRN_BACKWARD = Stencil("lrn_backward", kept=3, sums=1, mirrored=True)
_LCN = Stencil("lcn", kept=1, sums=3)
_LCN_BACKWARD = Stencil("lcn_backward", kept=4, sums=2, mirrored=True)
_SUBTRACT_MEAN = Stencil("subtract_mean", kept=1, sums=1)
_SUBTRACT_MEAN_BACKWARD = Stencil("subtract_mean_backward", kept=2, sums=1, mirrored=True)


class Response(NamedTuple):
    """The constants of x / (k + alpha · mean of squares)^beta."""

    alpha: float = 0
    beta: float = 0
    k: float = 0

    def checked(self) -> "Response":
        if not (self.alpha >= 0 and self.k >= 0):
            raise ArgumentError(f"expected alpha and k of 0 or more, got {self.alpha} and {self.k}")
        return self


@unrecorded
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
    """x / scale^beta, and the scale = k + alpha / n · Σ x² that the backward pass needs, if `with_scale`.

    The sum is over a window of n elements, with zeros past the edges: `size` channels in the mode "cross",
    and in the mode "map", `size` along each of 1 or 2 spatial axes. It starts `lead` before its element:
    by default (size − 1) // 2, where PyTorch has size // 2. For a half `x`, the scale is float32.
    """
    window, scale = lrn_window(x, size, mode, lead), _wide_like(x, with_scale)
    return _apply(_LRN, window, Response(alpha, beta, k), x=x, scale=scale), scale


@unrecorded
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
    """The gradient of `lrn`, given the scale that it returned."""
    window = lrn_window(x, size, mode, lead)
    expect_saved(dy, x, scale=scale)
    return _apply(_LRN_BACKWARD, window, Response(alpha, beta), x=x, dy=dy, scale=scale)


def lcn(
    x: Tensor, size: int, response: Response, include_pad: bool, with_statistics: bool = True
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """As `lrn` within maps, but of the deviations from the window's average. Also that scale and average."""
    window = _map_window(x, size, include_pad)
    scale, mean = _wide_like(x, with_statistics), _wide_like(x, with_statistics)
    return _apply(_LCN, window, response, x=x, scale=scale, mean=mean), scale, mean


def lcn_backward(
    dy: Tensor, x: Tensor, scale: Tensor, mean: Tensor, size: int, response: Response, include_pad: bool
) -> Tensor:
    window = _map_window(x, size, include_pad)
    expect_saved(dy, x, scale=scale, mean=mean)
    return _apply(_LCN_BACKWARD, window, response, x=x, dy=dy, scale=scale, mean=mean)


def subtract_mean(x: Tensor, size: int, include_pad: bool) -> Tensor:
    """`x` minus its moving average within each map. With `include_pad`, zeros past the edges count in it."""
    return _apply(_SUBTRACT_MEAN, _map_window(x, size, include_pad), Response(), x=x)


def subtract_mean_backward(dy: Tensor, size: int, include_pad: bool) -> Tensor:
    return _apply(_SUBTRACT_MEAN_BACKWARD, _map_window(dy, size, include_pad), Response(), x=dy, dy=dy)


def lrn_window(x: Tensor, size: int, mode: Mode, lead: int | None) -> Window:
    expect_floats(x=x)
    if mode not in ("cross", "map"):
        raise ArgumentError(f"mode is 'cross' or 'map', got {mode!r}")
    return window_over(x.shape, size, across=mode == "cross", lead=lead)


def _map_window(x: Tensor, size: int, include_pad: bool) -> Window:
    expect_floats(x=x)
    return window_over(x.shape, size, across=False, include_pad=bool(include_pad))


def _wide_like(x: Tensor, wanted: bool) -> Tensor | None:
    return x._new(dtype=compute_dtype(x.dtype)) if wanted else None


def expect_saved(dy: Tensor, x: Tensor, **saved: Tensor) -> None:
    expect_floats(dy=dy, x=x)
    expect_shape("dy", dy, x.shape)
    for name, tensor in saved.items():
        expect_tensor(name, tensor)
    expect_wide(x, x.shape, "that shape", **saved)


def _apply(
    stencil: Stencil,
    window: Window,
    response: Response,
    *,
    x: Tensor,
    dy: Tensor | None = None,
    scale: Tensor | None = None,
    mean: Tensor | None = None,
) -> Tensor:
    """A forward pass writes `scale` and `mean`, and a backward pass reads them."""
    result, (alpha, beta, k) = x._new(), response.checked()
    saved = [each for each in (scale, mean) if each is not None and dy is None]
    numbers = map(compute_dtype(x.dtype).type, (alpha / window.size, beta, k))
    launch = plan_stencil(x.driver.runtime.target, stencil, x.dtype, window)
    launch(x, dy, scale, mean, result, *numbers, writes=(result, *saved))
    return result
