"""The operators on lists of tensors, against the CPU."""

import math

import pytest
import torch
from torch.testing import assert_close

import puzzlelib as pz
from puzzlelib.kernels.cores.multi_tensor import CHUNK, POINTERS
from puzzlelib.pytorch.aten.foreach import _NAMES

SHAPES = (7, 151), (), (0, 3), (CHUNK + 5,), (2, 3, 4, 5)
NUMBERS = [0.5, 2, -1.5, 3.0, 0.25]
UNARY = [
    name for name in _NAMES.split() if "default" in getattr(torch.ops.aten, f"_foreach_{name}").overloads()
]
sweep = pytest.mark.sweep


def tensors(shapes=SHAPES, dtype=torch.float32, low=-2.0):
    return [torch.empty(shape, dtype=dtype).uniform_(low, 2) for shape in shapes]


def singles():
    return tensors([()] * len(SHAPES), low=0.5)


class OnHost:
    def __init__(self, value):
        self.value = value


def moved(value, device):
    if isinstance(value, list):
        return [moved(each, device) for each in value]
    if isinstance(value, OnHost):
        return value.value
    return value.to(device, copy=True) if isinstance(value, torch.Tensor) else value


def is_among(x, others):
    """Some operators return what they have written in place."""
    return any(x is each or x._base is each for each in others)


def compare(function, *args, **kwargs):
    """Results, arguments and their versions. Returns the kernels that were launched."""
    outcomes = []
    for device in "cpu", "opencl":
        given = moved(list(args), device)
        lists = [x for each in given if isinstance(each, list) for x in each if isinstance(x, torch.Tensor)]
        before = [each._version for each in lists]
        with pz.profile() as profile:
            results = function(*given, **kwargs)
        results = [each for each in results or () if not is_among(each, lists)]
        assert all(each.device.type == device for each in results)
        strides = [
            [step for size, step in zip(x.shape, x.stride(), strict=True) if size > 1]
            for x in results
            if x.numel()
        ]
        writes = [each._version - earlier for each, earlier in zip(lists, before, strict=True)]
        outcomes.append((moved([results, lists], "cpu"), strides, writes))
    (expected, *their_facts), (actual, *our_facts) = outcomes
    assert_close(actual, expected, equal_nan=True)
    assert our_facts == their_facts
    return [each.kernel for each in profile.launches]


def in_one_launch(name, *args, **kwargs):
    assert len(compare(getattr(torch, f"_foreach_{name}"), *args, **kwargs)) == 1


def test_each_kind_of_operand(driver):
    in_one_launch("mul_", tensors(), 0.9)
    in_one_launch("mul_", tensors(), OnHost(torch.tensor(0.9)))
    in_one_launch("mul_", tensors(), torch.tensor(0.9))
    in_one_launch("mul_", tensors(), singles())
    in_one_launch("add_", tensors(), tensors(), alpha=-0.5)
    in_one_launch("addcdiv_", tensors(), tensors(), tensors(low=0.5), NUMBERS)
    in_one_launch("addcdiv_", tensors(), tensors(), tensors(low=0.5), OnHost(torch.tensor(NUMBERS)))
    in_one_launch("sqrt", tensors())


@sweep
@pytest.mark.parametrize("name", UNARY)
def test_every_function_of_one_list(any_driver, name):
    in_one_launch(name, tensors())


@sweep
@pytest.mark.parametrize(
    "name", ["add", "sub_", "mul", "div_", "pow", "clamp_min", "clamp_max_", "maximum_", "minimum"]
)
def test_every_overload_of_two_operands(any_driver, name):
    for other in 2, 1.7, NUMBERS, tensors():
        in_one_launch(name, tensors(low=0.5), other)


@sweep
def test_the_other_overloads(any_driver):
    for weight in 0.7, NUMBERS, tensors():
        in_one_launch("lerp", tensors(), tensors(), weight)
    in_one_launch("pow", 0.9, tensors())
    in_one_launch("add", tensors(), torch.tensor(3.0), alpha=2)
    in_one_launch("div_", tensors(), torch.tensor(3.0))
    in_one_launch("div_", tensors(), [0.0, -0.0, 0.0, -0.0, 0.0])
    in_one_launch("addcmul", tensors(), tensors(), tensors())


@pytest.mark.parametrize(
    "dtype",
    [torch.float16, *(pytest.param(each, marks=sweep) for each in (torch.bfloat16, torch.float64))],
    ids=str,
)
def test_other_dtypes(any_driver, dtype):
    shapes = [shape for shape in SHAPES if shape]
    in_one_launch("mul_", tensors(shapes, dtype), torch.tensor(0.3))
    in_one_launch("copy_", tensors(dtype=dtype), tensors())


def test_a_single_tensor_widens_a_member_without_axes(any_driver):
    compare(torch._foreach_mul, tensors([(), (3,)], torch.float16), torch.tensor(0.3))


def test_launches_take_as_many_tensors_as_their_arguments_hold(driver):
    shapes = [(1 + index % 7,) for index in range(POINTERS + 1)]
    assert len(compare(torch._foreach_mul_, tensors(shapes), 0.9)) == 2
    assert len(compare(torch._foreach_add_, tensors(shapes), tensors(shapes), alpha=3)) == 3
    assert len(compare(torch._foreach_zero_, tensors(shapes))) == 2


def test_dense_tensors_with_equal_strides_share_a_launch_and_keep_them(any_driver):
    def permuted():
        images = [x.contiguous(memory_format=torch.channels_last) for x in tensors([(2, 3, 4, 5)] * 2)]
        return [*images, torch.randn(3, 5).T]

    in_one_launch("sqrt", permuted())
    pointwise_weights = torch.randn(4, 3, 1, 1), torch.randn(4, 1, 1, 3).permute(0, 3, 1, 2)
    in_one_launch("add_", [*permuted(), pointwise_weights[0]], [*permuted(), pointwise_weights[1]], alpha=2)


def _disjoint_views(flat):
    torch._foreach_add_([flat[0][:3], flat[0][6:9]], [flat[0][3:6], flat[0][9:]], alpha=2)


def test_views_of_one_buffer_share_a_launch(any_driver):
    assert len(compare(_disjoint_views, tensors([(12,)]))) == 1


LOOPED = {
    "strides differ": lambda x: torch._foreach_add_([x[0].T], [x[1]], alpha=2),
    "gaps": lambda x: torch._foreach_mul_([x[0][:, :2], x[1]], 3),
    "broadcast": lambda x: torch._foreach_add(x, [each[0] for each in x], alpha=2),
    "written twice": lambda x: torch._foreach_mul_([x[0], x[1], x[0]], 3),
    "written views overlap": lambda x: torch._foreach_mul_([x[0][:3], x[0][2:]], 3),
    "reads an earlier result": lambda x: torch._foreach_add_(x, x[::-1], alpha=2),
    "reads a part of one": lambda x: torch._foreach_add_(
        [x[0][:2], x[1][:2]], [x[1][2:], x[0][1:3]], alpha=2
    ),
    "the factor is in a member": lambda x: torch._foreach_mul_([x[0][0, 0], x[1]], x[0][0, 0]),
    "dtypes differ": lambda x: torch._foreach_mul([x[0], x[1].half()], 3),
    "integers": lambda x: torch._foreach_mul([each.int() for each in x], 0.5),
    "operands on the CPU": lambda x: torch._foreach_mul_(x, [torch.tensor(2.0), torch.tensor(3.0)]),
    "members on the CPU": lambda x: torch._foreach_mul_([x[0], torch.tensor(1.0)], 3)[:1],
    "copies swap": lambda x: torch._foreach_copy_(x, x[::-1]),
}


@pytest.mark.parametrize("case", LOOPED)
def test_other_lists_give_what_the_loop_gives(any_driver, case):
    compare(LOOPED[case], tensors([(4, 4)] * 2))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: torch._foreach_add_(x, x[:1]), "same number of tensors"),
        (lambda x: torch._foreach_mul_(x, [1.0]), "same number of elements"),
        (lambda x: torch._foreach_mul_(x, x[0]), "0 dim"),
        (lambda x: torch._foreach_addcmul_(x, x, x, x[0]), "on CPU"),
        (lambda x: torch._foreach_add_(x, [x[0], x[1][:2]]), "broadcast|size"),
        (lambda x: torch._foreach_add_(x, [each.cpu() for each in x]), "same device"),
        (lambda x: torch._foreach_norm([x[0][:0]], math.inf), "empty"),
    ],
)
def test_mistakes_are_errors(any_driver, call, text):
    with pytest.raises(RuntimeError, match=text):
        call(moved(tensors([(3,)] * 2), "opencl"))


def test_backward_notices_a_tensor_that_was_overwritten(any_driver):
    x = torch.ones(3, device="opencl", requires_grad=True)
    y = (x * x).sum()
    with torch.no_grad():
        torch._foreach_mul_([x], 0.9)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_gradients_pass_through(any_driver):
    def gradients(xs, upstream):
        leaves = [each.requires_grad_() for each in xs]
        return torch.autograd.grad(torch._foreach_sqrt(leaves), leaves, upstream)

    xs, upstream = tensors([(5,), (3, 2)], low=0.5), tensors([(5,), (3, 2)])
    expected, actual = (gradients(moved(xs, each), moved(upstream, each)) for each in ("cpu", "opencl"))
    assert_close(moved(list(actual), "cpu"), expected)


def test_norms(driver):
    filled = [shape for shape in SHAPES if 0 not in shape]
    for order in 2, 1, 0.5, math.inf:
        hosts = tensors(filled)
        given = moved(hosts, "opencl")
        with pz.profile() as profile:
            norms = torch._foreach_norm(given, order)
        exact = [torch.linalg.vector_norm(each.double(), order).float() for each in hosts]
        assert_close(moved(list(norms), "cpu"), exact)
        assert len(profile.launches) == 2
    compare(
        torch._foreach_norm, [*tensors(SHAPES[:3]), torch.tensor([1, math.nan]), torch.tensor([1, math.inf])]
    )


@sweep
def test_norms_of_other_dtypes_and_orders(any_driver):
    halves = [each * 300 for each in tensors(dtype=torch.float16)]
    compare(torch._foreach_norm, halves)
    compare(torch._foreach_norm, halves, dtype=torch.float32)
    compare(torch._foreach_norm, tensors(), dtype=torch.float64)
    for order in 0, -1, -math.inf:
        compare(torch._foreach_norm, tensors([(5,), (2, 3)]), order)


def with_gradients(gradients):
    parameters = [torch.zeros_like(each, requires_grad=True) for each in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    return parameters


@pytest.mark.parametrize(
    "clip",
    [
        lambda parameters: [torch.nn.utils.clip_grad_norm_(parameters, 1.5)],
        lambda parameters: torch.nn.utils.clip_grad_value_(parameters, 0.5),
        lambda parameters: torch.optim.SGD(parameters, foreach=True).zero_grad(set_to_none=False),
    ],
    ids=["norm", "value", "zero_grad"],
)
def test_clipping_takes_the_same_launches_for_any_number(any_driver, clip):
    def launches(count):
        gradients = tensors([(1 + index,) for index in range(count)])
        outcomes = []
        for device in "cpu", "opencl":
            parameters = with_gradients(moved(gradients, device))
            with pz.profile() as profile:
                results = clip(parameters) or []
            outcomes.append(moved([*results, *(each.grad for each in parameters)], "cpu"))
        assert_close(*outcomes[::-1])
        return len(profile.launches)

    assert launches(9) == launches(50)


@pytest.mark.parametrize(
    "options", [{}, {"multi_avg_fn": torch.optim.swa_utils.get_ema_multi_avg_fn(0.9)}], ids=["swa", "ema"]
)
def test_averaged_models(any_driver, options):
    values = [tensors([(3, 2)] * 20) for _ in range(3)]
    outcomes = []
    for device in "cpu", "opencl":
        nets = [torch.nn.ParameterList(moved(each, device)) for each in values]
        averaged = torch.optim.swa_utils.AveragedModel(nets[0], **options)
        for net in nets:
            with pz.profile() as profile:
                averaged.update_parameters(net)
        outcomes.append(moved([each.detach() for each in averaged.parameters()], "cpu"))
    assert_close(*outcomes[::-1])
    assert len(profile.launches) < 10
