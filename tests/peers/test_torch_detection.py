"""Three orders of derivatives of box_iou and the focal loss, against their formulas in PyTorch."""

import numpy as np
import pytest

from puzzlelib import vision
from tests.autograd.oracle import normal
from tests.peers.test_torch_higher_order import compare

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("any_driver")]


def test_box_iou_with_equal_edges_and_boxes_that_touch(torch):
    def theirs(a, b):
        a, b = a[..., None, :], b[..., None, :, :]
        sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
        shared = sides.clamp(min=0).prod(-1)
        return shared / (sum((each[..., 2:] - each[..., :2]).prod(-1) for each in (a, b)) - shared)

    first = np.float32([[[0, 0, 2, 3], [1, 1, 4, 2]], [[2, 0, 3, 3], [5, 5, 6, 7]]])
    compare(torch, vision.box_iou, theirs, first, np.float32([[0, 0, 2, 3], [1, 0.5, 3, 2], [0, 2, 7, 6]]))


@pytest.mark.parametrize(("alpha", "gamma"), [(0.25, 2), (-1, 0.5)])
def test_the_focal_loss(torch, alpha, gamma):
    def theirs(x, t):
        loss = (x.exp().log1p() - x * t) * (t * (-x).sigmoid() + (1 - t) * x.sigmoid()) ** gamma
        return loss if alpha < 0 else loss * (alpha * t + (1 - alpha) * (1 - t))

    def ours(x, t):
        return vision.sigmoid_focal_loss(x, t, alpha, gamma)

    compare(torch, ours, theirs, 3 * normal(3, 7), normal(3, 7, seed=1).clip(0, 1))
