"""torchvision's operators."""

import subprocess
import sys

import pytest
import torch

from puzzlelib import errors
from puzzlelib.pytorch.compiling import backend
from tests.pytorch.against_cpu import assert_as_on_cpu, assert_close, both_passes, on_device

pytestmark = pytest.mark.torchvision


@pytest.fixture(scope="module")
def ops():
    import torchvision

    return torchvision.ops


def leaf(*shape):
    return torch.randn(*shape, requires_grad=True)


def boxes_within(size, count):
    corners = torch.rand(count, 2) * size
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * size / 2], 1)


def deformation(batch=2):
    """Input, offset, weight, bias and mask, for two groups of each kind and `deform`'s geometry."""
    return leaf(batch, 4, 7, 6), leaf(batch, 24, 4, 4), leaf(6, 2, 3, 2), leaf(6), leaf(batch, 12, 4, 4)


def deform(ops):
    def run(x, offset, weight, bias=None, mask=None):
        return ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask)

    return run


def regions(count=5):
    return leaf(2, 3, 9, 8), torch.cat([torch.randint(2, (count, 1)), boxes_within(14, count)], 1)


def align(ops):
    return lambda x, boxes: ops.roi_align(x, boxes, (3, 2), 0.5)


@pytest.mark.parametrize("given", [3, 5])
def test_deform_conv2d(ops, driver, given):
    assert_as_on_cpu(deform(ops), *deformation()[:given])


def test_the_layer_with_strided_operands(ops):
    def run(layer, x, both):
        return layer(x.permute(0, 3, 1, 2), both[:, :18], both[:, 18:].sigmoid())

    assert_as_on_cpu(run, ops.DeformConv2d(3, 4, 3, padding=1), leaf(2, 5, 6, 3), leaf(2, 27, 5, 6))


@pytest.mark.parametrize(("sampling_ratio", "aligned"), [(-1, False), (2, True)])
def test_roi_align(ops, driver, sampling_ratio, aligned):
    def run(x, boxes):
        return ops.roi_align(x, boxes, (3, 2), 0.5, sampling_ratio, aligned)

    x, boxes = regions()
    assert_as_on_cpu(run, x, boxes)
    assert_as_on_cpu(run, x, [boxes[:3, 1:], boxes[3:, 1:]])


@pytest.mark.parametrize("count", [0, 1, 300])
def test_nms(ops, driver, count):
    boxes, scores, classes = boxes_within(50, count), torch.rand(count), torch.randint(3, (count,))
    for function, arguments in (ops.nms, (boxes, scores)), (ops.batched_nms, (boxes, scores, classes)):
        assert_close([function(*on_device(arguments), 0.3)], [function(*arguments, 0.3)], 0)


def test_empty_inputs(ops):
    assert_as_on_cpu(deform(ops), *deformation(batch=0))
    assert_as_on_cpu(align(ops), *regions(count=0))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_computes_in_float32_and_keeps_the_type_of_the_input(ops, dtype):
    for function, (x, *others) in (deform(ops), deformation()), (align(ops), regions()):
        arguments = x.detach().to(dtype).requires_grad_(), *others
        ours = both_passes(torch.autocast("opencl", dtype)(function), *on_device(arguments))
        expected = both_passes(lambda x, *others, f=function: f(x.float(), *others).to(dtype), *arguments)
        assert_close(ours[:2], expected[:2], torch.finfo(dtype).eps)
        assert_close(ours[2:], expected[2:])
    boxes, scores = boxes_within(50, 100), torch.rand(100).to(dtype)
    with torch.autocast("opencl", dtype):
        assert_close([ops.nms(*on_device([boxes, scores]), 0.3)], [ops.nms(boxes, scores.float(), 0.3)], 0)


@pytest.mark.sweep
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2e-2), (torch.float64, 1e-12)])
def test_other_types(ops, dtype, tolerance):
    def converted(tensors, dtype):
        return [x.detach().to(dtype).requires_grad_(x.requires_grad) for x in tensors]

    for function, arguments in (deform(ops), deformation()), (align(ops), regions()):
        arguments = converted(arguments, dtype)
        ours = both_passes(function, *on_device(arguments))
        assert {each.dtype for each in ours} == {dtype}
        assert_close(
            ours, both_passes(function, *converted(arguments, torch.float64)), tolerance, check_dtype=False
        )


def test_bad_arguments(ops):
    x, offset, weight, bias, mask = on_device(deformation())
    with pytest.raises(RuntimeError, match="mask"):
        deform(ops)(x, offset, weight, bias, mask[:, :5])
    with pytest.raises(RuntimeError, match="same device"):
        deform(ops)(x, offset.cpu(), weight)
    with pytest.raises(RuntimeError, match="4 elements"):
        ops.nms(x[0, 0], bias, 0.5)
    with pytest.raises(errors.OutOfRangeError):
        ops.roi_align(x, torch.tensor([[2.0, 0, 0, 1, 1]], device="opencl"), 2).cpu()


def test_compiled(ops):
    for function, arguments in (deform(ops), deformation()), (align(ops), regions()):
        compiled = torch.compile(function, backend=backend, fullgraph=True)
        assert_close(both_passes(compiled, *on_device(arguments)), both_passes(function, *arguments))


@pytest.mark.parametrize(
    "imports",
    [
        "import torchvision, puzzlelib.pytorch",
        "import sys, puzzlelib.pytorch; assert 'torchvision' not in sys.modules; import torchvision",
    ],
    ids=["before", "after"],
)
def test_either_order_of_imports(ops, imports):
    use = (
        "torchvision.ops.nms(torch.eye(4, device='opencl'), torch.arange(4., device='opencl'), 0.5).tolist()"
    )
    script = f"import torch; {imports}; assert {use} == [3, 2, 1, 0]"
    subprocess.run([sys.executable, "-c", script], check=True)
