"""torch.compile with our backend gives what eager calls give, from the first call to the replayed ones."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import puzzlelib as pz
from puzzlelib.pytorch.compiling import graphs
from tests.pytorch.architectures import bert, each_architecture
from tests.pytorch.test_models import expect_as_on_the_cpu

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning",
    "ignore::FutureWarning",
    "ignore:The .grad attribute",
    "ignore:Dynamo detected a call",
)
CALLS = 4


@pytest.fixture(autouse=True)
def fresh(any_driver):
    torch.compiler.reset()


@pytest.fixture
def runs(monkeypatch):
    """An entry for each time that a graph's Python runs."""
    found, run = [], graphs._Variant._run
    monkeypatch.setattr(graphs._Variant, "_run", lambda *args: found.append(1) or run(*args))
    return found


def compiled(function, **settings):
    return torch.compile(function, backend="puzzlelib", **settings)


def randn(*shape):
    return torch.randn(shape).to("opencl")


def results_of(function, inputs, seed, parameters=()):
    torch.manual_seed(seed)
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    y = function(*inputs)
    leaves = [x for x in (*inputs, *parameters) if x.requires_grad]
    return y, torch.autograd.grad(y, leaves, torch.randn(y.shape).to(y))


def expect_as_eager(function, make_inputs, **settings):
    fast, pairs = compiled(function, **settings), []
    for call in range(CALLS):
        inputs = make_inputs(call)
        pairs.append([results_of(each, inputs, call) for each in (fast, function)])
    for ours, eager in pairs:  # only now, as a later call must not overwrite them
        assert_close(ours, eager)


def convolutional():
    block = nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
    return nn.Sequential(*block, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 5)).to("opencl")


def test_training_is_fused_and_replayed(runs):
    eager = convolutional()
    own = copy.deepcopy(eager)
    nets = compiled(own), eager
    optimizers = [torch.optim.SGD(each.parameters(), 0.1) for each in nets]
    for _ in range(CALLS):
        x, dy, labels = randn(4, 3, 8, 8), randn(4, 5), []
        for net, optimizer in zip(nets, optimizers, strict=True):
            optimizer.zero_grad()
            with pz.profile() as profile:
                net(x).backward(dy)
            optimizer.step()
            labels.append([each.kernel for each in profile.launches])
    assert_close(own.state_dict(), eager.state_dict(), rtol=1e-4, atol=1e-4)
    assert len(runs) == 2
    assert "standardize+relu" in labels[0]
    assert "add" not in labels[0], "the batches are counted with their statistics"
    assert len(labels[0]) < len(labels[1])


def test_inference_folds_norms_and_follows_the_weights(runs):
    net, x = convolutional().eval(), randn(4, 3, 8, 8)
    fast = compiled(net)
    with torch.no_grad():
        for changed in (net[0].weight, net[1].running_mean, net[1].bias.data):
            changed.add_(torch.rand_like(changed))
            assert_close(fast(x), net(x), rtol=1e-4, atol=1e-4)
        with pz.profile() as profile:
            fast(x)
    assert not any("standardize" in each.kernel for each in profile.launches)
    assert len(runs) == 1


def test_dropout_draws_anew_in_replays_and_backward_has_the_same_masks(runs):
    def function(x):
        heads = F.dropout(x, 0.3).unflatten(2, (2, -1)).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.4)

    fast, x = compiled(function), randn(2, 12, 16)
    torch.manual_seed(1)
    state = torch.opencl.get_rng_state()
    found = []
    for each in fast, function:
        torch.opencl.set_rng_state(state)
        leaves = [x.clone().requires_grad_() for _ in range(8)]
        found.append([(y := each(leaf), *torch.autograd.grad(y, leaf, y.detach())) for leaf in leaves])
    assert_close(*found)
    assert not torch.equal(found[0][-1][0], found[0][-2][0])
    assert len(runs) <= 4


def test_changing_sizes_and_strides():
    def inputs(call):
        return [randn(5, 3 + call).T if call % 2 else randn(3 + call, 5)]

    expect_as_eager(lambda x: (x * x.shape[0]).softmax(1).reshape(-1)[1:], inputs, dynamic=True)


def across_a_break(x):
    y = x.sin()
    torch._dynamo.graph_break()
    return y.T * 2 if y.sum() > 0 else y.T - 1


def into_slices(x):
    y = x * 3
    y[:, 1:3] += x[:, :2]
    return y


def with_constants(x):
    return x * torch.tensor([1.0, 2.0, 3.0, 4.0], device=x.device) + torch.tensor(0.5)


def by_strides(x):
    image = x.reshape(1, 2, 2, 4).contiguous(memory_format=torch.channels_last)
    return torch.cat([image, image], 1).as_strided((3, 2), (2, 5), 1) + 1


FUNCTIONS = {
    "a graph break": across_a_break,
    "writes": into_slices,
    "constants": with_constants,
    "a view of the input": lambda x: x.T[1:],
    "bits": lambda x: x * ((x.detach() + 1).view(torch.int32) & 7),
    "a mask": lambda x: x[x > 0] * 2,
    "a checkpoint": lambda x: checkpoint(lambda x: (x @ x).tanh(), x, use_reentrant=False),
    "a checkpoint that draws": lambda x: checkpoint(lambda x: F.dropout(x.exp()) * x, x, use_reentrant=False),
    "the host's random numbers": lambda x: x * torch.rand(4).to(x.device),
    "the host's result": lambda x: (x * 2).cpu().sin(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_gives_what_eager_calls_give(name):
    expect_as_eager(FUNCTIONS[name], lambda call: [randn(4, 4)])


def test_as_strided_sees_the_strides_that_the_graph_was_traced_with():
    x = randn(4, 4)
    assert_close(compiled(by_strides)(x).cpu(), by_strides(x.cpu()))


def test_an_operator_without_a_kernel_runs_at_each_call(monkeypatch):
    monkeypatch.setenv("PUZZLELIB_TORCH_FALLBACK", "allow")
    expect_as_eager(lambda x: torch.linalg.matrix_exp(x / 4) + x, lambda call: [randn(4, 4)])


@pytest.mark.parametrize("shift", [1, 4])
def test_inputs_are_written_and_may_overlap(shift):
    def function(a, b):
        a.mul_(2)
        return a + b

    fast = compiled(function)
    for _ in range(CALLS):
        ours = randn(8)
        eager = ours.clone()
        results = [call(x[:4], x[shift : shift + 4]) for call, x in ((fast, ours), (function, eager))]
        assert_close((results[0], ours), (results[1], eager))


@pytest.mark.parametrize("records", [False, True])
@pytest.mark.parametrize("shifts", [(None, 1, 0, None), (1, 2, 4, None, 1)])
def test_written_inputs_may_overlap_otherwise_than_at_the_first_call(shifts, records):
    def function(a, b):
        a.mul_(2)
        return a + b

    def results(call, source, shift):
        source = source.clone().requires_grad_(records)
        x = source.clone()
        y = call(x[:4], x[4:].clone() if shift is None else x[shift : shift + 4])
        return y, x, torch.autograd.grad(y.square().sum(), source) if records else None

    fast = compiled(function)
    for shift in shifts:
        source = randn(8)
        assert_close(results(fast, source, shift), results(function, source, shift))


def test_backward_can_run_twice_and_notices_a_write():
    x = randn(4, 4).requires_grad_()
    y = compiled(lambda x: (x.exp() * x).sum())(x)
    first, second = (torch.autograd.grad(y, x, retain_graph=True) for _ in range(2))
    assert_close(first, second)
    x.detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_gradients_that_are_one_value_accumulate_apart():
    def function(a, b, c, x):
        return (a + b + c.T) * x

    found, x = [], randn(4, 4)
    for each in compiled(function), function:
        leaves = [x.clone().requires_grad_() for _ in range(2)]
        inner = x.clone().requires_grad_()
        for _ in range(CALLS):
            c = inner * 2
            (c.sin() + each(*leaves, c, x)).backward(x)
        found.append([leaf.grad for leaf in (*leaves, inner)])
    assert_close(*found)


@pytest.mark.parametrize("written", ["result", "weight"])
def test_backward_notices_a_write_to_what_it_saved_a_view_of(written):
    fast = compiled(lambda x, weight: F.linear(x, weight).exp())
    for _ in range(CALLS):
        x, weight = randn(4, 4).requires_grad_(), randn(4, 4)
        y = fast(x, weight)
        (y if written == "result" else weight).mul_(2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward(x.detach())


def test_a_result_can_be_written_where_the_graph_is_not_replayed():
    def function(x, scale):
        return (x * scale) @ x[0]

    found, x = [], randn(2, 4, 4)
    for each in compiled(function), function:
        leaf = x.clone().requires_grad_()
        found.append(torch.autograd.grad(each(leaf, torch.tensor(2.0)).relu_(), leaf, x))
    assert_close(*found)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_result_and_its_view_where_our_strides_are_not_pytorchs(dynamic):
    def function(x):
        y = torch.cat([x, x], 1)
        return y, y.permute(0, 2, 3, 1).view(-1, 6)

    x = torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last).requires_grad_()
    assert_close(compiled(function, dynamic=dynamic)(x.to("opencl")), function(x), check_device=False)


def test_inductor_is_refused_with_the_name_of_our_backend():
    with pytest.raises(Exception, match='backend="puzzlelib"'):
        torch.compile(torch.sin)(randn(2))


def test_autocast():
    layer = nn.Linear(8, 8).to("opencl")
    function = torch.autocast("opencl", torch.bfloat16)(lambda x: layer(x).softmax(1))
    fast, x = compiled(function), randn(4, 8)
    assert_close(
        *(results_of(each, [x], 0, layer.parameters()) for each in (fast, function)), rtol=0.02, atol=0.01
    )


def test_a_model_on_the_cpu_runs_there():
    x = torch.randn(4)
    assert_close(compiled(lambda x: x.sin() * 2)(x), x.sin() * 2)


def test_options_are_refused():
    with pytest.raises(Exception, match="takes no mode"):
        compiled(torch.sin, mode="max-autotune")(randn(2))


@each_architecture(in_ci=[bert])
def test_a_model_trains(architecture):
    expect_as_on_the_cpu(architecture, wrap=compiled)
