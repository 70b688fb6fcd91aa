"""The attributes that convolutions and pools share."""

from collections.abc import Sequence

from ...kernels.spatial.windows import Axis, slide
from ...opencl.shapes import Shape
from .node import Node, refuse_if

_AUTO_PADS = "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"


class Window:
    def __init__(self, node: Node, most_axes: int = 3) -> None:
        self.auto_pad = node.get("auto_pad", "NOTSET", among=_AUTO_PADS)
        self.kernel, self._pads = node.get("kernel_shape"), node.get("pads")
        self._strides, self._dilations = node.get("strides"), node.get("dilations")
        rank = len(self.kernel or self._strides or self._dilations or ()) or len(self._pads or ()) // 2
        refuse_if(rank > most_axes, f"{rank} spatial axes")
        refuse_if(min(self._pads or [0]) < 0, "negative pads")

    def strides(self, rank: int) -> list[int]:
        return self._strides or [1] * rank

    def dilations(self, rank: int) -> list[int]:
        return self._dilations or [1] * rank

    def spans(self, kernel: Sequence[int]) -> list[int]:
        return [(taps - 1) * gap + 1 for taps, gap in zip(kernel, self.dilations(len(kernel)), strict=True)]

    def stated_pads(self, rank: int) -> list[tuple[int, int]]:
        pads = self._pads if self._pads and self.auto_pad == "NOTSET" else [0] * 2 * rank
        return list(zip(pads[:rank], pads[rank:], strict=True))

    def shared_out(self, total: int) -> tuple[int, int]:
        less, more = total // 2, total - total // 2
        return (less, more) if self.auto_pad == "SAME_UPPER" else (more, less)

    def pads(self, sizes: Shape, kernel: Sequence[int]) -> list[tuple[int, int]]:
        if not self.auto_pad.startswith("SAME"):
            return self.stated_pads(len(sizes))
        return [
            self.shared_out(max((-(-size // stride) - 1) * stride + span - size, 0))
            for size, stride, span in zip(sizes, self.strides(len(sizes)), self.spans(kernel), strict=True)
        ]

    def axes(self, sizes: Shape, ceil_mode: bool) -> tuple[Axis, ...]:
        """Of a pool."""
        geometry = self.strides(len(sizes)), self.pads(sizes, self.kernel), self.dilations(len(sizes))
        return slide(sizes, self.kernel, *geometry, ceil_mode=ceil_mode and self.auto_pad == "NOTSET")
