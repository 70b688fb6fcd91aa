import re

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels, models
from puzzlelib import modules as nn
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.errors import ArgumentError, DTypeError
from tests.autograd.oracle import assert_close, assert_same, differences, leaf, normal


def test_memory_is_linear_in_the_length(driver):
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

    def peak(length):
        x, padding = leaf(normal(1, length, 8)), pz.to_device(np.arange(length)[None] > length - 9)
        before = driver.pool.live
        driver.pool.reset_peak()
        layer(x, src_key_padding_mask=padding, is_causal=True).sum().backward()
        return driver.pool.peak - before

    short, long = peak(512), peak(2048)
    assert long < 4.5 * short
    assert long < 2048 * 2048  # an eighth of the scores


def test_a_causal_layer_sees_nothing_later(driver):
    layer, x = nn.TransformerEncoderLayer(8, 2, 8, 0), leaf(normal(70, 2, 8))
    y = layer(x, is_causal=True)
    assert_close(layer(x[:66], is_causal=True), y[:66])
    (y[65] * pz.to_device(normal(2, 8))).sum().backward()
    assert_same(abs(x.grad.get()).max((1, 2)) > 0, np.arange(70) <= 65)


def launches_of_a_step(net, *inputs, compiled=False):
    """With its output and the inputs' gradients."""
    net, dy = pz.compile(net) if compiled else net, pz.to_device(normal(*inputs[0].shape, seed=9))
    with pz.profile() as profile:
        y = net(*map(pz.to_device, inputs))
        gradients = net.backward(dy)
    return profile.launches, [y, *tensors_in(gradients)]


def copies_among(launches):
    return [each.kernel for each in launches if re.search("copy|transpos|concat|split$", each.kernel)]


class Attending(nn.Module):
    def __init__(self, order, need_weights, **settings):
        self.layer = nn.MultiheadAttention(6, 2, **settings)
        self.order, self.need_weights = order, need_weights
        kernels.fill_normal(self.layer.in_proj_bias.detach())

    def forward(self, *inputs):
        arguments = (inputs[place] for place in self.order)
        return self.layer(*arguments, need_weights=self.need_weights, is_causal=True)[0]

    def reference(self, *arrays):
        """Of the inputs, and then the parameters."""
        count = len(set(self.order))
        state = dict(zip(dict(self.layer.named_parameters()), arrays[count:], strict=True))
        separate = [state.get(f"{name}_proj_weight") for name in "qkv"]
        weights = np.split(state["in_proj_weight"], 3) if "in_proj_weight" in state else separate
        axis, heads = int(self.layer.batch_first and arrays[0].ndim == 3), []
        for place, weight, bias in zip(self.order, weights, np.split(state["in_proj_bias"], 3), strict=True):
            x = arrays[place] @ weight.T + bias
            heads.append(np.moveaxis(x.reshape(*x.shape[:-1], 2, 3), axis, -2))
        powers = np.tril(np.exp(heads[0] @ heads[1].swapaxes(-1, -2) / 3**0.5))
        y = np.moveaxis(powers / powers.sum(-1, keepdims=True) @ heads[2], -2, axis)
        return y.reshape(arrays[0].shape) @ state["out_proj.weight"].T + state["out_proj.bias"]


@pytest.mark.parametrize(
    ("order", "shapes", "settings"),
    [
        ((0, 0, 0), [(7, 2, 6)], {}),
        ((0, 0, 0), [(7, 6)], {"batch_first": True}),
        ((0, 1, 1), [(2, 7, 6), (2, 5, 6)], {"batch_first": True}),
        ((0, 1, 2), [(7, 2, 6), (5, 2, 4), (5, 2, 3)], {"kdim": 4, "vdim": 3}),
    ],
)
@pytest.mark.parametrize("need_weights", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.full)])
def test_heads_come_straight_from_the_projection(driver, order, shapes, settings, need_weights, compiled):
    net, inputs = Attending(order, need_weights, **settings), [normal(*shape) for shape in shapes]
    launches, (y, *gradients) = launches_of_a_step(net, *inputs, compiled=compiled)
    if not (need_weights and len(shapes[0]) == 3 and net.layer.batch_first):  # which puts the length first
        assert copies_among(launches) == []
    arrays = [*inputs, *(each.get() for each in net.parameters())]
    assert_close(y, net.reference(*arrays))
    gradients += [each.grad for each in net.parameters()]
    expected = differences(net.reference, arrays, normal(*y.shape, seed=9))
    for gradient, wanted in zip(gradients, expected, strict=True):
        assert_close(gradient, wanted)


@pytest.mark.full
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
def test_an_encoder_layer_copies_nothing(driver, batch_first, compiled):
    layer = nn.TransformerEncoderLayer(6, 2, 8, 0, batch_first=batch_first)
    assert copies_among(launches_of_a_step(layer, normal(7, 2, 6), compiled=compiled)[0]) == []


@pytest.mark.full
@pytest.mark.parametrize("compiled", [False, True])
def test_the_blocks_of_a_vision_transformer_copy_nothing(driver, compiled):
    blocks = models.vit(5, image_size=8, patch_size=4, width=6, depth=1, num_heads=2).blocks
    assert copies_among(launches_of_a_step(blocks, normal(2, 5, 6), compiled=compiled)[0]) == []


def test_extreme_scores_and_a_query_without_keys(driver):
    query, value = pz.to_device(np.float32([1e4, -1e4, 1]).reshape(1, 1, 3, 1)), normal(1, 1, 3, 2)
    hidden = pz.to_device(np.array([[False], [False], [True]]))
    y, saved = kernels.attention(query, query, pz.to_device(value), attn_mask=hidden)
    assert_same(y, value * np.float32([[1], [1], [0]]))
    for gradient in kernels.attention_backward(y, query, query, pz.to_device(value), y, saved):
        assert np.isfinite(gradient.get()).all()


@pytest.mark.full
def test_dropout_has_its_true_gradient(driver):
    assert pz.gradcheck(nn.TransformerEncoderLayer(4, 2, 4, 0.3, "gelu"), pz.to_device(normal(5, 2, 4)))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda layer, x: nn.MultiheadAttention(8, 3), ArgumentError, "does not divide into 3 heads"),
        (lambda layer, x: layer(x[..., :7], x, x), ArgumentError, r"query must be \(length, batch, 8\)"),
        (lambda layer, x: layer(x, x[:, :1], x[:, :1]), ArgumentError, "differ in batch"),
        (lambda layer, x: layer(x, x, x, pz.zeros((5, 2))), ArgumentError, r"must have shape \(2, 5\)"),
        (lambda layer, x: layer(x, x, x, attn_mask=pz.zeros((5, 5), int)), DTypeError, "bool or float"),
        (lambda layer, x: models.vit(image_size=30), ArgumentError, "do not tile"),
    ],
)
def test_mistakes_are_named(any_driver, call, error, text):
    with pytest.raises(error, match=text):
        call(nn.MultiheadAttention(8, 2), pz.ones((5, 2, 8)))
