"""Recurrent layers and their cells, and through them the bridge."""

import gc
import itertools

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import puzzlelib as pz
from puzzlelib import errors
from puzzlelib.pytorch.compiling import backend
from tests.pytorch.against_cpu import (
    assert_as_on_cpu,
    assert_close,
    both_passes,
    gradients_of,
    launches,
    on_device,
)

STEPS, BATCH, FEATURES, UNITS = 5, 3, 4, 6
LAYERS = {
    "lstm": nn.LSTM,
    "gru": nn.GRU,
    "tanh": nn.RNN,
    "relu": lambda *sizes, **options: nn.RNN(*sizes, nonlinearity="relu", **options),
}

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections is not supported with oneDNN")


def leaf(*shape, **options):
    return torch.randn(*shape, requires_grad=True, **options)


def case(kind="lstm", has_state=False, **options):
    layer = LAYERS[kind](FEATURES, UNITS, **options)
    x = leaf(*((BATCH, STEPS) if layer.batch_first else (STEPS, BATCH)), FEATURES)
    chains = layer.num_layers * (1 + layer.bidirectional)
    h, c = leaf(chains, BATCH, layer.proj_size or UNITS), leaf(chains, BATCH, UNITS)
    return layer, x, ((h, c) if kind == "lstm" else h) if has_state else None


def padded(layer, x, state=None):
    return layer(x, state)


def packed(layer, x, state=None, lengths=(2, STEPS, 1)):
    y, state = layer(pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False), state)
    return pad_packed_sequence(y, layer.batch_first)[0], state


@pytest.mark.parametrize("run", [padded, packed])
def test_a_stack(run):
    assert_as_on_cpu(run, *case("lstm", True, num_layers=2, bidirectional=True, batch_first=True))


@pytest.mark.parametrize(("kind", "run"), [("gru", packed), ("tanh", padded), ("relu", padded)])
def test_the_other_kinds(kind, run):
    assert_as_on_cpu(run, *case(kind, kind == "gru", bias=kind != "tanh"))


@pytest.mark.sweep
@pytest.mark.parametrize("run", [padded, packed])
@pytest.mark.parametrize("kind", LAYERS)
def test_all_options(driver, kind, run):
    for has_state, bias, bidirectional, batch_first, is_deep in itertools.product([False, True], repeat=5):
        options = {"bias": bias, "bidirectional": bidirectional, "batch_first": batch_first}
        assert_as_on_cpu(run, *case(kind, has_state, num_layers=1 + 2 * is_deep, **options))


@pytest.mark.sweep
@pytest.mark.parametrize("run", [padded, packed])
def test_double(run):
    layer, x, _ = case("gru")
    assert_as_on_cpu(run, layer.double(), x.detach().double().requires_grad_(), tolerance=1e-12)


def test_without_a_batch_axis_and_without_samples():
    layer = case()[0]
    assert_as_on_cpu(padded, layer, leaf(STEPS, FEATURES))
    y, (h, _) = on_device(layer)(torch.zeros(STEPS, 0, FEATURES, device="opencl"))
    assert (y.shape, h.shape) == ((STEPS, 0, UNITS), (1, 0, UNITS))


def test_only_some_results_and_gradients():
    layer, x, _ = case(num_layers=2)
    layer.weight_ih_l0.requires_grad_(False)
    assert_as_on_cpu(lambda layer, x: layer(x)[1][1], layer, x.detach())


def test_launches_do_not_grow_with_the_steps():
    layer = on_device(case()[0])
    counts = [len(launches(both_passes, padded, layer, on_device(leaf(n, BATCH, FEATURES)))) for n in (5, 20)]
    assert counts[0] == counts[1] < 20


@pytest.mark.parametrize("batch_first", [False, True])
def test_packing_and_padding(batch_first):
    def run(x, lengths=(4, 4, 2, 1)):
        sequence = pack_padded_sequence(x, lengths, batch_first)
        return sequence[:2], pad_packed_sequence(sequence, batch_first, -1.5, total_length=lengths[0] + 2)

    x = leaf(*((4, 5) if batch_first else (5, 4)), 2, 3)
    assert_as_on_cpu(run, x, tolerance=0)
    with torch.inference_mode():
        assert_close(tree_leaves(run(on_device(x).long())), tree_leaves(run(x.long())), 0)
    assert len(launches(both_passes, run, on_device(leaf(30, 30, 1)), range(30, 0, -1))) < 30
    for lengths, message in (
        ((1, 2, 3, 4), "sorted"),
        ((3, 2, 1, 0), "greater than 0"),
        ((1, 1), "batch_size"),
    ):
        with pytest.raises(RuntimeError, match=message):
            run(on_device(x), lengths)


def test_dropout_acts_between_layers_and_in_training_only():
    layer, x, _ = case(num_layers=2, dropout=1.0)
    assert_as_on_cpu(padded, layer, x)
    assert_as_on_cpu(padded, layer.eval(), x)
    layer, x, _ = on_device(case(num_layers=2, dropout=0.5))
    assert not torch.equal(layer(x)[0], layer(x)[0])


def in_checkpoint(layer, x):
    return checkpoint(lambda x: layer(x)[0], x, use_reentrant=False)


def saved_on_cpu(layer, x):
    with torch.autograd.graph.save_on_cpu():
        return layer(x)[0]


def in_reentrant_checkpoint(layer, x):
    return checkpoint(lambda x: layer(x)[0], x, use_reentrant=True)


@pytest.mark.parametrize("run", [in_checkpoint, in_reentrant_checkpoint, saved_on_cpu])
def test_what_is_computed_again_has_the_same_dropout_and_keeps_no_activations(run):
    arguments = on_device(case(num_layers=2, dropout=0.5)[:2])
    dy = torch.randn(STEPS, BATCH, UNITS).to("opencl")

    def results(run):
        layer, x = on_device(arguments)
        torch.manual_seed(1)
        gc.collect()
        before = torch.opencl.memory_allocated()
        y = run(layer, x)
        held = torch.opencl.memory_allocated() - before
        y.backward(dy)
        return held, [y, x.grad, *(each.grad for each in layer.parameters())]

    (plain, expected), (held, ours) = results(lambda layer, x: layer(x)[0]), results(run)
    assert_close(ours, expected, 0)
    assert held < plain / 4


def test_a_retained_graph_gives_the_same_again_and_the_last_pass_frees_it():
    layer, x, _ = arguments = on_device(case(num_layers=2))
    gc.collect()
    before = torch.opencl.memory_allocated()
    total = layer(x)[0].sum()
    assert_close(gradients_of([total], arguments, retain_graph=True), gradients_of([total], arguments), 0)
    with pytest.raises(RuntimeError, match="a second time"):
        total.backward()
    held = torch.opencl.memory_allocated()
    del total
    number = torch.zeros((), device="opencl")
    assert held == torch.opencl.memory_allocated()
    del number
    assert torch.opencl.memory_allocated() == before


@pytest.mark.parametrize("write", [lambda x: x.detach().mul_(2), lambda x: x.data.mul_(2)])
def test_an_overwritten_input_is_noticed(write):
    for is_weight in False, True:
        layer, x, _ = on_device(case())
        y, _ = layer(x)
        write(layer.weight_hh_l0 if is_weight else x)
        with pytest.raises(RuntimeError, match=r"modified by an inplace operation|was overwritten"):
            y.sum().backward()


def test_the_output_may_be_overwritten():
    assert_as_on_cpu(lambda layer, x, _: layer(x)[0].relu_(), *case("gru"))


def penalty(layer, x, _=None):
    y = layer(x)[0]
    (dx,) = torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)
    return dx.square().sum() + y.sum()


def test_a_second_derivative_is_refused_also_for_a_constant_upstream_gradient():
    loss = penalty(*on_device(case()))
    with pytest.raises(errors.GradientError, match="no second derivative"):
        loss.backward()


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_step_by_step_there_is_a_second_derivative(kind):
    with torch.backends.cudnn.flags(enabled=False):
        assert_as_on_cpu(penalty, *case(kind))


def test_inference_mode():
    layer, x, _ = case()
    with torch.inference_mode():
        ours, y = on_device(layer), on_device(x)
        assert_close(tree_leaves(ours(y)), tree_leaves(layer(x)))
        assert len(launches(ours, y)) < 8


def test_our_own_modes_have_no_effect():
    with pz.no_grad(), pz.autocast(pz.bfloat16):
        assert_as_on_cpu(padded, *case())


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float16, 1e-2), pytest.param(torch.bfloat16, 8e-2, marks=pytest.mark.sweep)],
)
def test_autocast(dtype, tolerance):
    arguments = case()
    ours = both_passes(torch.autocast("opencl", dtype)(padded), *on_device(arguments))
    assert [each.dtype for each in ours] == [dtype] * 3 + [torch.float32] * 5
    assert_close(ours, both_passes(padded, *arguments), tolerance, check_dtype=False)


@pytest.mark.parametrize("run", [padded, pytest.param(packed, marks=pytest.mark.sweep)])
def test_a_projection(run):
    assert_as_on_cpu(run, *case("lstm", True, proj_size=2, bidirectional=True))


@pytest.mark.parametrize("driver", ["cpu", pytest.param("gpu", marks=pytest.mark.sweep)], indirect=True)
@pytest.mark.parametrize("bias", [True, pytest.param(False, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_cells(driver, kind, bias):
    def three_steps(cell, x):
        return cell(x[2], cell(x[1], cell(x[0])))

    assert_as_on_cpu(three_steps, kind(FEATURES, UNITS, bias), leaf(3, BATCH, FEATURES))


@pytest.mark.parametrize("used", [0, 1])
def test_one_result_of_a_cell_with_a_strided_state(used):
    def run(cell, x, state):
        return cell(x, (state[0].T, state[1].T))[used]

    assert_as_on_cpu(run, nn.LSTMCell(FEATURES, UNITS), leaf(BATCH, FEATURES), leaf(2, UNITS, BATCH))


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_the_gates_of_a_cell_are_one_launch(kind):
    cell, x, h = on_device([kind(FEATURES, UNITS), leaf(BATCH, FEATURES), leaf(BATCH, UNITS)])
    assert len(launches(cell, x, (h, h) if kind is nn.LSTMCell else h)) == 3


def test_bad_arguments():
    layer, x, (h, c) = on_device(case("lstm", True))
    with pytest.raises(RuntimeError, match="same device"):
        layer(x, (h.cpu(), c))
    with pytest.raises(RuntimeError, match="sequence length"):
        layer(x[:0])
    with pytest.raises(RuntimeError, match="batch_sizes"):
        layer(nn.utils.rnn.PackedSequence(x[0], torch.tensor([1, 2])))


def test_a_tracer_and_torch_func_see_the_steps():
    layer, x, _ = case("gru")
    ours, y = on_device([layer, x])
    graph = make_fx(lambda x: ours(x)[0])(y)
    assert_close([graph(2 * y)], [layer(2 * x)[0]])
    assert_close([torch.func.grad(lambda x: ours(x)[0].sum())(y)], torch.autograd.grad(layer(x)[0].sum(), x))


@pytest.mark.parametrize("allow_rnn", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_compiled(allow_rnn):
    def run(layer, cell, x):
        return cell(layer(2 * x)[0][-1]).tanh()

    layer, x, _ = case()
    arguments = layer, nn.GRUCell(UNITS, UNITS), x
    torch.compiler.reset()
    with torch._dynamo.config.patch(allow_rnn=allow_rnn):
        ours = both_passes(torch.compile(run, backend=backend), *on_device(arguments))
    assert_close(ours, both_passes(run, *arguments))


@pytest.mark.sweep
@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_a_cell_compiles_whole_for_any_batch(kind):
    cell, run = kind(FEATURES, UNITS), lambda cell, x: cell(x)
    torch.compiler.reset()
    compiled = torch.compile(run, backend=backend, fullgraph=True, dynamic=True)
    for x in leaf(3, FEATURES), leaf(7, FEATURES):
        assert_close(both_passes(compiled, *on_device([cell, x])), both_passes(run, cell, x))
