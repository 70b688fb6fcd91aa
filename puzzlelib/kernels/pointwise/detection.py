"""The launchers of detection.cl."""

from ...errors import ArgumentError
from ...opencl import Shape, Tensor, View
from ...opencl.dispatch_cache import cached
from ...opencl.lazy_copies import view_of
from ...opencl.shapes import broadcast_shapes
from ..cores.map import Map
from ..cores.map_reduce import add_up_terms
from ..launch import expect_floats, expect_shape, expect_tensor
from ..movement.axes import transpose
from .functions import float_function

_FILE = "pointwise/detection.cl"


def expect_boxes(name: str, boxes: Tensor) -> None:
    expect_tensor(name, boxes)
    if boxes.ndim < 2 or boxes.shape[-1] != 4:
        raise ArgumentError(f"{name} must have shape (..., N, 4), got {boxes.shape}")


@cached
def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """For each pair of (..., N, 4) and (..., M, 4) boxes of one type, as x1, y1, x2, y2."""
    iou = boxes1._new(_shape_of_pairs(boxes1, boxes2))
    Map(_FILE, "box_iou")([*_edges(boxes1, 0), *_edges(boxes2, 1)], iou)
    return iou


@cached
def box_iou_backward(dy: Tensor, boxes1: Tensor, boxes2: Tensor, which: int) -> Tensor:
    """The gradient of boxes1 (0) or boxes2 (1), with the batch axes of dy."""
    expect_shape("dy", dy, _shape_of_pairs(boxes1, boxes2))
    edges, shape = (_edges(boxes1, 0), _edges(boxes2, 1)), (*dy.shape[:-2], dy.shape[which - 2])
    sides = dy._new((4, *shape))
    sums = [sides._view(shape, side * (sides.size // 4)) for side in range(4)]
    inputs: list[Tensor | View] = [dy, *edges[which], *edges[1 - which]]
    add_up_terms(_FILE, "box_iou_backward", inputs, (dy.ndim - 1 - which,), *sums)
    return transpose(sides, (*range(1, sides.ndim), 0))


def _shape_of_pairs(boxes1: Tensor, boxes2: Tensor) -> Shape:
    expect_boxes("boxes1", boxes1)
    expect_boxes("boxes2", boxes2)
    expect_floats(boxes1=boxes1, boxes2=boxes2)
    try:
        return *broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2]), boxes1.shape[-2], boxes2.shape[-2]
    except ArgumentError:
        raise ArgumentError(
            f"the batch axes of the boxes must broadcast, got shapes {boxes1.shape} and {boxes2.shape}"
        ) from None


def _edges(boxes: Tensor, which: int) -> list[View]:
    """Each coordinate where it lies: as a column for boxes1, and as a row for boxes2."""
    tensor, (*batch, count, _), (*outer, step, side_step) = view_of(boxes)
    sizes, steps = ((1, count), (0, step)) if which else ((count, 1), (step, 0))
    return [
        View(tensor._view((0,), side * side_step), (*batch, *sizes), (*outer, *steps)) for side in range(4)
    ]


def focal_loss(x: Tensor, target: Tensor, of_yes: float, of_no: float, gamma: float) -> Tensor:
    """Of each logit. `of_yes` and `of_no` weigh targets of 1 and 0."""
    return float_function("focal_loss", x, target, of_yes, of_no, gamma, file=_FILE)


def focal_loss_backward(
    dy: Tensor, x: Tensor, target: Tensor, of_yes: float, of_no: float, gamma: float
) -> Tensor:
    return float_function("focal_loss_backward", dy, x, target, of_yes, of_no, gamma, file=_FILE)


def focal_target_backward(
    dy: Tensor, x: Tensor, target: Tensor, of_yes: float, of_no: float, gamma: float
) -> Tensor:
    return float_function("focal_target_backward", dy, x, target, of_yes, of_no, gamma, file=_FILE)
