import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, DTypeError
from tests.autograd.oracle import assert_close, normal


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_loop_over_a_cell_is_the_layer(driver, name):
    layer, cell = getattr(nn, name)(5, 7), getattr(nn, f"{name}Cell")(5, 7)
    cell.load_state_dict({key.removesuffix("_l0"): array for key, array in layer.state_dict().items()})
    x, dy, state = pz.to_device(normal(3, 4, 5)), pz.to_device(normal(4, 7)), None
    for step in x:
        with pz.profile() as profile:
            state = cell(step, state)
    assert len(profile.launches) == 3
    h, expected = state[0] if name == "LSTM" else state, layer(x)[0][-1]
    assert_close(h, expected.get())
    pz.backward([h, expected], [dy, dy])
    for ours, other in zip(cell.parameters(), layer.parameters(), strict=True):
        assert_close(ours.grad, other.grad.get())


def test_shapes(any_driver):
    cell = nn.LSTMCell(5, 7)
    assert [each.shape for each in cell(pz.empty((0, 5)))] == [(0, 7)] * 2
    with pytest.raises(ArgumentError, match=r"LSTMCell: c_0 must have shape \(2, 7\), got \(7,\)"):
        cell(pz.empty((2, 5)), (pz.empty((2, 7)), pz.empty(7)))
    with pytest.raises(ArgumentError, match="expected 5 features"):
        cell(pz.empty((2, 4)))
    with pytest.raises(ArgumentError, match=r"\(batch, features\)"):
        cell(pz.empty((1, 2, 5)))
    with pytest.raises(DTypeError, match="a pair"):
        cell(pz.empty((2, 5)), pz.empty((2, 7), np.float32))
