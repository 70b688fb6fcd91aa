import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError
from puzzlelib.kernels.movement.embedding import embed_backward
from puzzlelib.modules.embedding import Embedding
from tests.autograd.oracle import assert_close, assert_same, normal


@pytest.mark.parametrize("upload", [pz.to_device, np.uint16, np.ndarray.tolist])
def test_the_padding_row_starts_as_zeros_and_gets_no_gradient(any_driver, upload):
    layer, indices, dy = Embedding(5, 3, padding_idx=-1), np.array([[4, 1], [1, 0]]), normal(2, 2, 3)
    weight = layer.weight.get()
    assert_same(weight.any(1), [True, True, True, True, False])
    y = layer(upload(indices))
    assert_same(y, weight[indices])
    y.backward(pz.to_device(dy))
    assert_close(layer.weight.grad, [dy[1, 1], dy[0, 1] + dy[1, 0], *np.zeros((3, 3))])
    assert repr(layer) == "Embedding(5, 3, padding_idx=4)"


def test_a_pretrained_table_is_frozen_and_keeps_its_padding_row(any_driver):
    table = normal(4, 3)
    layer = Embedding.from_pretrained(table, padding_idx=1)
    assert_same(layer(1), table[1])
    assert not layer([0]).requires_grad
    assert Embedding.from_pretrained(table, freeze=False)([0]).requires_grad


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("bad", [-5, -1, 7, 2**32, -(2**63)])
def test_a_row_out_of_range_is_named(driver, bad, width):
    layer, indices = Embedding(7, width), np.array([0, 6, bad, 3])
    for call in (
        lambda: layer(indices),
        lambda: layer(pz.to_device(indices)).get(),
        lambda: embed_backward(pz.ones((4, width)), pz.to_device(indices), 7).get(),
    ):
        with pytest.raises(OutOfRangeError, match=f"index {bad} is out of range .* size 7"):
            call()
    assert_same(layer([6]), layer.weight.get()[6:])


def test_a_token_that_fills_the_batch_is_summed_as_a_tree(driver):
    """Added one by one in float32, these would be off by a part in a thousand."""
    indices = np.zeros(150_001, np.int32)
    indices[::1000] = 2
    dweight = embed_backward(pz.full((len(indices), 2), 0.1), indices, 3)
    assert_close(dweight, np.bincount(indices)[:, None] * [0.1, 0.1], 1e-6)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: Embedding(4, 3, padding_idx=4), OutOfRangeError, "padding_idx 4"),
        (lambda: Embedding(4, 3, max_norm=1.0), ArgumentError, "max_norm=1.0"),
        (lambda: Embedding(4, 3, sparse=True), ArgumentError, "sparse=True"),
        (lambda: Embedding(-1, 3), ArgumentError, "num_embeddings"),
        (lambda: Embedding.from_pretrained(normal(4)), ArgumentError, "float matrix"),
        (lambda: Embedding(4, 3)(pz.ones(2)), DTypeError, "Embedding: indices must be integers"),
        (lambda: Embedding(4, 3)([[0], [1, 2]]), ArgumentError, "no array"),
    ],
)
def test_bad_arguments(any_driver, call, error, text):
    with pytest.raises(error, match=text):
        call()
