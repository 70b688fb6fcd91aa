"""Each writer of a Tensor operation, on other values and another batch than the example's."""

import numpy as np
import onnx
import pytest

import puzzlelib as pz
from puzzlelib import functional as F
from puzzlelib import vision
from puzzlelib.ops.pointwise.quotients import trunc_divide, trunc_mod
from tests.autograd.oracle import normal
from tests.compiler.twins import Net
from tests.peers.test_onnxruntime import run_theirs

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("any_driver")]


PADDINGS = "zeros", "border", "reflection"
NOT_IMPORTED = "unique", "batched_nms", "fold"  # for Unique and Col2Im


def whole(x, dtype=np.int64):
    return (x * 20).astype(dtype)


def places(x):
    return whole(abs(x[:, :3])) % 4


def octets(x):
    return whole(abs(x), np.uint8)


def boxes(x):
    return pz.cat([x[:, :2], x[:, :2] + 3 + abs(x[:, 2:])], 1)


def images(x):
    return (x[:, None, :, None] * x[:, None, None, :]).sin()


def sampled(x, *how):
    return F.grid_sample(images(x), x.reshape(-1, 1, 2, 2) / 2, *how)


CASES = {
    "grids": lambda x: (
        *(
            sampled(x, mode, padding, mode == "nearest")
            for mode in ("bilinear", "nearest")
            for padding in PADDINGS
        ),
        F.affine_grid(x.reshape(-1, 2, 2)[:, :, [0, 1, 0]], (len(x), 1, 2, 3)),
    ),
    "bicubic": lambda x: tuple(sampled(x, "bicubic", padding) / 4 for padding in PADDINGS),
    "regions": lambda x: (
        vision.roi_align(images(x), pz.cat([x[:, :1] > 0, boxes(x)], 1), (2, 3), 0.5, 2, True),
    ),
    "box_iou": lambda x: (vision.box_iou(boxes(x), boxes(x * x)[:1]),),
    "nms": lambda x: (boxes(x)[vision.nms(boxes(x), x[:, 0], 0.1)][:, 2],),
    "batched_nms": lambda x: (vision.batched_nms(boxes(x), x[:, 0].trunc(), whole(x[:, 1]) % 2, 0.1),),
    "fold": lambda x: (F.fold(images(x)[:, 0], (3, 4), 2, (1, 2), (0, 1), (1, 3)),),
    "unary": lambda x: (
        x.sign(),
        (3 * x).trunc(),
        x.exp2(),
        abs(x).log2(),
        abs(x).log10(),
        (1 / x.trunc()).isinf(),
    ),
    "small": lambda x: (
        x.expm1(),
        (x * 1e-9).expm1() * 1e9,
        (abs(x) - 0.9).log1p(),
        (x * 1e-9).log1p() * 1e9,
    ),
    "quotients": lambda x: (x // 0.3, x % -0.3, 2 % x, trunc_divide(x, 0.3), trunc_mod(x, 0.3)),
    "integer quotients": lambda x: (
        whole(x) // -3,
        whole(x, np.int8) % 7,
        trunc_divide(whole(x), 3),
        whole(x).sign(),
    ),
    "bits": lambda x: (
        whole(x) & 6,
        whole(x) | whole(x * x),
        ~whole(x, np.int32),
        whole(x) << 3,
        whole(x, np.int8) >> 2,
    ),
    "shifts": lambda x: (octets(x) << (octets(x) & 3), octets(x) >> 1),
    "arranging": lambda x: (
        x.flip(),
        x.roll((12, -1), (0, 1)),
        x.roll(3),
        x.tril(1),
        (x > 0).triu(-1),
        pz.repeat(x, 2, 1),
    ),
    "broadcast": lambda x: (x[:, :1].broadcast_to((2, len(x), 3)),),
    "einsum": lambda x: (pz.einsum("bi,bj->ij", x, x), pz.einsum("...ii->...i", x.reshape(-1, 2, 2))),
    "statistics": lambda x: (
        pz.var(x, 0, ddof=1),
        pz.std(x, 1, keepdims=True),
        x.norm(),
        x.norm(1, 1),
        x.norm(3, 0),
    ),
    "running": lambda x: (x.cumsum(), x.cumsum(0), (x > 0).cumsum(1), x.prod(1), x.logsumexp(0)),
    "sorts": lambda x: (
        pz.sort(x, 0),
        x.trunc().argsort(1, True),
        *x.topk(2),
        *whole(x, np.int8).topk(3, 1, False),
    ),
    "masks": lambda x: (x[x > 0], x[x[:, 0] < 9][:, 1], x[x > 0].mean(), *pz.nonzero(x.trunc())),
    "unique": lambda x: pz.unique(whole(x / 8), return_inverse=True, return_counts=True),
    "scatter": lambda x: (
        x.scatter(1, x.argsort(1)[:, :2], -x),
        x.scatter(1, places(x), 7),
        x.scatter(0, [[1, 0]], x),
    ),
    **{
        f"scatter {how}": lambda x, how=how: tuple(
            x.scatter(1, places(x), x + 1, how, own) for own in (True, False)
        )
        for how in ("sum", "prod", "mean", "max", "min")
    },
}


def exported(function, path):
    pz.to_onnx(Net(lambda net, x: function(x)), path, normal(3, 4) * 2)
    onnx.checker.check_model(path, full_check=True)
    return path


@pytest.mark.parametrize("name", CASES)
def test_an_operation(name, tmp_path):
    path, x = exported(CASES[name], tmp_path / "net.onnx"), normal(7, 4) * 2
    expected, theirs = CASES[name](pz.to_device(x)), run_theirs(path, x)
    for ours, other in zip(expected, theirs, strict=True):
        np.testing.assert_allclose(other, ours.get(), 1e-5, 1e-6, equal_nan=False, strict=True)
    if name not in NOT_IMPORTED:
        again = pz.from_onnx(path)(x)
        for ours, other in zip(expected, again if isinstance(again, tuple) else [again], strict=True):
            np.testing.assert_allclose(other.get(), ours.get(), 1e-5, 1e-6, equal_nan=False, strict=True)


def test_a_grid_in_bfloat16_has_the_newer_names(tmp_path):
    path = exported(lambda x: sampled(x.astype(pz.bfloat16), "bicubic"), tmp_path / "net.onnx")
    (node,) = (node for node in onnx.load(path).graph.node if node.op_type == "GridSample")
    assert onnx.helper.get_node_attr_value(node, "mode") == b"cubic"


def test_random_numbers_are_drawn_by_the_runtime(tmp_path):
    def function(x):
        weights = pz.to_device(np.float32([1, 0, 3]))
        return x + pz.randn(x.shape), pz.rand((len(x), 2)), weights.multinomial(9000, True)

    results = run_theirs(exported(function, tmp_path / "net.onnx"), np.ones((9000, 4), np.float32))
    assert [each.shape for each in results] == [(9000, 4), (9000, 2), (9000,)]
    assert [each.mean() for each in results] == pytest.approx([1, 1 / 2, 3 / 2], 0.05)
    assert [each.var() for each in results] == pytest.approx([1, 1 / 12, 3 / 4], 0.1)
    assert (tmp_path / "net.onnx").stat().st_size < 9000  # so that no draw is stored
