"""The launcher of nms.cl."""

from ...errors import ArgumentError, DTypeError
from ...opencl import INT32, INT64, DType, Target, Tensor, compute_dtype, is_float
from ...opencl.watchdog import work_of
from ..launch import Launch, ceil_div, expect_floats, expect_shape, make_kernel, pack, planned, vec_size_for
from ..launch.primitive import pack_number
from ..launch.structs import macro_value
from ..launch.workspaces import spans
from ..movement.gather import take
from ..movement.indices import IndexRule
from ..movement.searching import flat_nonzero
from ..movement.sorting import first_in_order
from ..pointwise.elementwise import convert

_ROUND = 2048  # boxes, whose mask has 512 KiB
_WORK_OF_PAIR = 16  # in multiply-adds


def nms(boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float) -> Tensor:
    """The indices of the boxes that stay, the best first. It waits for their number."""
    order, kept = survivors(boxes, scores, labels, iou_threshold)
    return take(order, 0, flat_nonzero(kept), IndexRule(len(order))) if order.size else order


def survivors(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, round_size: int = _ROUND
) -> tuple[Tensor, Tensor]:
    """The indices by falling score, and for each whether its box stays. Only equal `labels` compete.

    `round_size` is a multiple of 32 up to the default, and has no effect on the result.
    """
    expect_floats(boxes=boxes)
    expect_floats(scores=scores)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ArgumentError(f"boxes must have shape (N, 4), got {boxes.shape}")
    count, real = boxes.shape[0], compute_dtype(boxes.dtype)
    expect_shape("scores", scores, (count,))
    expect_shape("idxs", labels, (count,))
    if labels is not None and labels.dtype != INT64:
        if is_float(labels.dtype):
            raise DTypeError(f"idxs must be integers, got {labels.dtype}: use astype(np.int64)")
        labels = convert(labels, INT64)
    _, order = first_in_order(scores, 0, count, True)
    arrange, rounds, mask_size = _plan(boxes.driver.runtime.target, boxes.dtype, count, round_size)
    arranged = edges, classes, kept = boxes._new((4, count), real), order._new(), order._new(dtype=INT32)
    arrange(boxes, labels, order, *arranged, writes=arranged)
    mask, threshold = kept._new((mask_size,)), pack_number(iou_threshold, real)
    for compare, settle in rounds:
        compare(edges, classes, kept, mask, threshold, writes=(kept, mask))
        settle(mask, kept, writes=(kept,))
    return order, kept


@planned
def _plan(
    target: Target, dtype: DType, count: int, round_size: int
) -> tuple[Launch, list[tuple[Launch, Launch]], int]:
    """The first launch, the two of each round, and the words of the mask."""
    vec_size = vec_size_for(target, dtype, on_gpu=1)
    arrange = make_kernel(
        target, ("detection/nms.cl",), "nms_arrange", dtype, vec_size=vec_size, ROUND=_ROUND
    )
    compare, settle = (arrange._replace(function=name, label=name) for name in ("nms_compare", "nms_settle"))
    word, per_group, rounds = macro_value(arrange, "WORD"), arrange.group_size * vec_size, []
    work = work_of(_WORK_OF_PAIR * word * per_group, 8 * per_group, compute_dtype(dtype))
    for first, length in spans(count, round_size):
        groups = ceil_div(length, per_group)
        own = pack(arrange, "Round", boxes=count, first=first, count=length, groups=groups)
        words = ceil_div(first + length, word)
        rounds.append((Launch(compare, words * groups, own, work), Launch(settle, 1, own)))
    longest = min(count, round_size)
    first_launch = Launch(arrange, ceil_div(count, arrange.group_size), pack_number(count, INT32))
    return first_launch, rounds, ceil_div(longest, word) * longest
