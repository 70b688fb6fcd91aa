"""torchvision's operators against NumPy, and their edge cases."""

import re

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import functional as F
from puzzlelib import modules as nn
from puzzlelib import optim, vision
from puzzlelib.checks.records.detection.nms import suppressed
from puzzlelib.checks.records.detection.overlaps import iou
from puzzlelib.checks.records.detection.roi_align import pooled
from tests.autograd.oracle import assert_close, assert_same, check_gradients, leaf, normal
from tests.compiler.conftest import replays  # noqa: F401
from tests.compiler.twins import Net, compiled_launches

pytestmark = pytest.mark.usefixtures("any_driver")
e = pz.empty
REGIONS = np.float32([[1, 0.3, 0.9, 7.1, 5.3], [0, -3.1, 2.2, 4.4, 12.9], [1, 2.6, 2.6, 2.8, 2.7]])


def floats(values):
    return pz.to_device(values, np.float32)


def random_boxes(count, extent, seed=0):
    corners = np.random.default_rng(seed).uniform(0, [extent, extent, 10, 10], (count, 4))
    return np.hstack([corners[:, :2], corners[:, :2] + corners[:, 2:]]).astype(np.float32)


MISTAKES = {
    "iou_threshold must be finite": lambda: vision.nms(e((2, 4)), e(2), np.nan),
    "boxes must be a Tensor": lambda: vision.nms(np.ones((2, 4)), e(2), 0.5),
    "idxs must be a Tensor": lambda: vision.batched_nms(e((2, 4)), e(2), None, 0.5),
    "boxes2 must have shape (..., N, 4)": lambda: vision.box_iou(e((2, 4)), e(4)),
    "got shapes (2, 1, 4) and (3, 5, 4)": lambda: vision.box_iou(e((2, 1, 4)), e((3, 5, 4))),
    "got 'xywhr'": lambda: vision.box_iou(e((2, 5)), e((2, 5)), "xywhr"),
    "an (L, 4) Tensor for each image": lambda: vision.roi_align(e((1, 1, 3, 3)), [e((2, 5))], 2),
    "output_size must be": lambda: vision.roi_align(e((1, 1, 3, 3)), e((2, 5)), 0),
    "index -1 is out of range": lambda: vision.roi_align(e((1, 1, 3, 3)), pz.full((1, 5), -1.0), 2).get(),
    "alpha is between 0 and 1": lambda: vision.sigmoid_focal_loss(e(3), e(3), 2),
    "the output's shape (3, 1)": lambda: vision.sigmoid_focal_loss(e((3, 1)), e(3)),
    "channels / groups": lambda: vision.deform_conv2d(e((1, 3, 4, 4)), e((1, 2, 4, 4)), e((2, 2, 1, 1))),
}


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_is_named(text):
    with pytest.raises(pz.PuzzleError, match=re.escape(text)):
        MISTAKES[text]()


def test_a_suppressed_box_suppresses_nothing_and_the_threshold_itself_passes():
    chain, scores = leaf(np.float32([[2, 0, 5, 1], [1, 0, 4, 1], [0, 0, 3, 1]])), leaf(np.float32([1, 2, 3]))
    assert_same(kept := vision.nms(chain, scores, 0.4), np.array([2, 0]))
    assert not kept.requires_grad
    assert_same(vision.nms(chain, scores, 0.5), np.array([2, 1, 0]))
    assert_same(vision.batched_nms(chain, scores, pz.to_device(np.int32([7, 7, 8])), 0.4), np.array([2, 1]))
    assert_same(vision.nms(e((0, 4)), e(0), 0.5), np.zeros(0, np.int64))


def test_ties_and_boxes_without_an_area():
    boxes = floats([[0, 0, 2, 2], [0, 0, 2, 2], [1, 1, 1, 1], [1, 1, 1, 1], [np.nan, 0, 2, 2], [2, 2, 0, 0]])
    assert_same(vision.nms(boxes, pz.ones(6), 0), np.array([0, 2, 3, 4, 5]))


@pytest.mark.full
def test_several_rounds(driver):
    boxes, scores, classes = random_boxes(4500, 60), normal(4500), np.arange(4500) % 3
    order, kept = suppressed(boxes, scores, classes, np.float32(0.3))
    with pz.profile() as profile:
        found = vision.batched_nms(*map(pz.to_device, (boxes, scores, classes)), 0.3)
    assert_same(found, order[kept == 1])
    assert sum(each.kernel.startswith("nms") for each in profile.launches) == 7


@pytest.mark.full
def test_box_iou():
    first, second = random_boxes(6, 5).reshape(2, 3, 4), random_boxes(5, 5, seed=1)
    check_gradients(vision.box_iou, first, second, reference=iou)
    for fmt, share in ("xywh", 0), ("cxcywh", 0.5):
        sizes = second[:, 2:] - second[:, :2]
        boxes = floats(np.hstack([second[:, :2] + share * sizes, sizes]))
        assert_close(vision.box_iou(boxes, boxes[:2], fmt), iou(second, second[:2]))
    for dtype in np.float16, np.int32:  # the areas are beyond the range of half
        large = pz.to_device([[0, 0, 1000, 1000], [0, 0, 500, 1000]], dtype)
        assert_same(vision.box_iou(large, large), np.float32([[1, 0.5], [0.5, 1]]))
    assert vision.box_iou(e((0, 4)), e((3, 4))).shape == (0, 3)


@pytest.mark.full
def test_a_box_overlaps_itself_by_exactly_one_and_no_boxes_give_no_gradient():
    boxes = leaf(random_boxes(50, 1000))
    for fmt in "xyxy", "xywh", "cxcywh":
        assert_same(np.diag(vision.box_iou(boxes, boxes, fmt).get()), np.ones(50, np.float32))
    vision.box_iou(boxes, e((0, 4))).sum().backward()
    assert_same(boxes.grad, np.zeros((50, 4), np.float32))


@pytest.mark.full
def test_the_launches_of_box_iou_and_the_focal_loss():
    def launches(function, x, other):
        with pz.profile() as forward:
            y = function(leaf(x), other)
        dy = pz.ones(y.shape)
        with pz.profile() as backward:
            y.backward(dy)
        return len(forward.launches), len(backward.launches)

    assert launches(vision.box_iou, random_boxes(37, 9), floats(random_boxes(21, 9))) == (1, 2)
    assert launches(vision.sigmoid_focal_loss, normal(3, 7), pz.ones((3, 7), bool)) == (1, 1)


@pytest.mark.parametrize(("ratio", "aligned"), [(-1, False), (2, True)])
def test_roi_align(ratio, aligned):
    settings = (2, 3), 0.5, ratio, aligned
    check_gradients(
        lambda x: vision.roi_align(x, leaf(REGIONS), *settings),
        normal(2, 2, 4, 5),
        reference=lambda x: pooled(x, REGIONS.astype(float), *settings),
    )


def test_lists_of_boxes_and_none():
    x, edges = leaf(normal(2, 2, 4, 5)), floats(REGIONS[:, 1:])
    listed = vision.roi_align(x, [edges[1:2], edges[::2]], 2)
    assert_same(listed, vision.roi_align(x, floats(REGIONS[[1, 0, 2]]), 2))
    nothing = vision.roi_align(x, [], 2)
    nothing.sum().backward()
    assert nothing.shape == (0, 2, 2, 2)
    assert_same(x.grad, np.zeros(x.shape, np.float32))


def test_huge_boxes_end_soon_and_those_that_are_not_finite_give_zeros():
    x = leaf(np.ones((1, 1, 4, 4), np.float32))
    edges = [[-1e6, -1e6, 1e6, 1e6], [-1e30, 0, 1e30, 1e30], [0, 0, np.inf, 2], [np.nan, 0, 2, 2]]
    y = vision.roi_align(x, [floats(edges)], 1)
    y.sum().backward()
    assert_close(y.reshape(4), [25 / 4e12, 0, 0, 0])
    assert_close(x.grad.get().sum(), 25 / 4e12)


@pytest.mark.full
def test_roi_align_twice_and_in_16_bits():
    x, dy, u = leaf(normal(2, 2, 4, 5)), leaf(normal(3, 2, 2, 2)), floats(normal(2, 2, 4, 5, seed=1))
    (dx,) = pz.grad(vision.roi_align(x, floats(REGIONS), 2), x, dy, create_graph=True)
    assert_close(pz.grad(dx, dy, u)[0], expected := vision.roi_align(u, floats(REGIONS), 2).get())
    with pz.autocast(np.float16):
        y = vision.roi_align(u.astype(np.float16), floats(REGIONS), 2)
    assert y.dtype == np.float16
    assert_close(y, expected, 2e-3)


@pytest.mark.full
@pytest.mark.parametrize(
    ("alpha", "gamma", "reduction"), [(0.25, 2, "none"), (-1, 0.5, "mean"), (0.7, 0, "sum")]
)
def test_focal_loss(alpha, gamma, reduction):
    def reference(x, t):
        p = 1 / (1 + np.exp(-x))
        loss = -(t * np.log(p) + (1 - t) * np.log(1 - p)) * (1 - p * t - (1 - p) * (1 - t)) ** gamma
        loss *= 1 if alpha < 0 else alpha * t + (1 - alpha) * (1 - t)
        return loss if reduction == "none" else getattr(loss, reduction)()

    def ours(x, t):
        return vision.sigmoid_focal_loss(x, t, alpha, gamma, reduction)

    check_gradients(ours, normal(3, 7), normal(3, 7, seed=1).clip(0, 1), reference=reference)
    extreme = leaf(np.float32([1e4, -1e4, 1e4, -1e4]))
    ours(extreme, [1, 0, 0, 1]).sum().backward()
    assert_same(np.sign(extreme.grad.get()), np.float32([0, 0, 1, -1]))


@pytest.mark.full
def test_the_focal_loss_of_many_halves_is_summed_in_float32_and_that_of_none_is_zero():
    x, no = leaf(np.full(200_000, 3, np.float16)), pz.zeros(200_000, bool)
    each = 0.75 * np.logaddexp(0, 3) / (1 + np.exp(-3)) ** 2
    assert_same(vision.sigmoid_focal_loss(x, no, reduction="mean"), np.array(each, np.float16))
    with pz.autocast(np.float16):
        assert_close(vision.sigmoid_focal_loss(x, no, reduction="sum"), 200_000 * each)
    assert float(vision.sigmoid_focal_loss(x[:0], no[:0], reduction="sum")) == 0


@pytest.mark.full
def test_deform_conv2d_is_the_layer():
    layer = nn.DeformConv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2)
    x, offset, mask = (floats(normal(2, *shape)) for shape in [(4, 5, 6), (24, 3, 4), (12, 3, 4)])
    y = vision.deform_conv2d(x, offset, layer.weight, layer.bias, (2, 1), (1, 0), (1, 2), mask)
    assert_same(y, layer(x, offset, mask))


def sampling(x, y):
    grid = F.affine_grid(y.reshape(y.shape[0], 2, 3), (y.shape[0], 2, 3, 5))
    z = F.interpolate(F.grid_sample(x, grid, padding_mode="border"), (4, 7), mode="bicubic")
    return F.fold(F.unfold(z, 2, padding=1).tanh(), (4, 7), 2, padding=1).mean()


def detecting(x, y):
    boxes = pz.cat([y[:, :2], y[:, :2] + 1 + y[:, 2:4].exp()], 1)
    regions = vision.roi_align(x * y.mean(), [boxes, boxes + 1], 2)
    return (
        vision.sigmoid_focal_loss(regions, regions > 0, reduction="mean")
        + vision.box_iou(boxes, boxes + 0.3).mean()
    )


def suppressing(x, y):
    boxes = pz.cat([y[:, :2], y[:, :2] + 1 + y[:, 2:4].exp()], 1)
    return (y[vision.nms(boxes, y[:, 4], 0.3)] ** 2).mean()


def net_with(loss):
    pz.manual_seed(0)
    return Net(lambda net, x: loss(x, net.linear(x.reshape(x.shape[0], 40))), linear=nn.Linear(40, 6))


each_loss = pytest.mark.parametrize("loss", [sampling, detecting, suppressing])


@pytest.mark.full
@each_loss
def test_compiled_calls_equal_eager_ones(loss):
    assert all(compiled_launches(net_with(loss), normal(9, 2, 4, 5)))


@pytest.mark.full
@each_loss
@pytest.mark.parametrize(
    ("sizes", "precision"),
    [
        ([9] * 8, "fp32"),
        pytest.param([*range(18, 32), *[20] * 4], "fp32", marks=pytest.mark.sweep),
        pytest.param([9] * 8, "fp16", marks=pytest.mark.sweep),
        pytest.param([9] * 8, "bf16", marks=pytest.mark.sweep),
    ],
)
def test_replayed_steps_equal_traced_ones(replays, loss, sizes, precision):  # noqa: F811
    losses = []
    for replay in False, True:
        net = net_with(loss)
        optimizer = optim.SGD(net.parameters(), lr=1e-2)
        trainer = pz.Trainer(net, lambda y, _: y, optimizer, replay=replay, precision=precision)
        batches = [normal(size, 2, 4, 5, seed=seed) for seed, size in enumerate(sizes)]
        losses.append([float(trainer.step(x, x)) for x in batches])
    assert replays
    assert_close(np.array(losses[1]), losses[0], 1e-6)
