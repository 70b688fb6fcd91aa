"""Second derivatives of statistics, rearrangements and einsum, against PyTorch's."""

import numpy as np
import pytest

import puzzlelib as pz
from tests.autograd.oracle import assert_close, leaf, normal

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("any_driver")]

CALLS = {
    "var": lambda lib, x: x.var(1, **{"ddof" if lib is pz else "correction": 1}),
    "std": lambda lib, x: x.std(1, **{"ddof" if lib is pz else "correction": 1}),
    "norm": lambda lib, x: x.norm(2, 1) + x.norm(3, 1),
    "logsumexp": lambda lib, x: x.logsumexp(1),
    "atan2": lambda lib, x: lib.atan2(x, x.flip(1)),
    "functions": lambda lib, x: x.square().log1p() + x.expm1() + x.exp2() + x.abs().log2() * x.sign(),
    "remainder": lambda lib, x: (3 * x) % x.roll(1, 1),
    "triangles": lambda lib, x: x.tril(1) * x[0].broadcast_to((4, 4)).triu(),
    "einsum": lambda lib, x: lib.einsum("ii,ij,kj->k", x, x, x),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_gradient_of_a_gradient(torch, name):
    found, values = [], normal(4, 4)
    for lib, grad, convert, x in (
        (pz, pz.grad, pz.to_device, leaf(values)),
        (torch, torch.autograd.grad, torch.tensor, torch.tensor(values).double().requires_grad_()),
    ):
        y = CALLS[name](lib, x)
        (dx,) = grad((y * y * convert(normal(*y.shape, seed=1))).sum(), [x], create_graph=True)
        (dx * convert(normal(4, 4, seed=2))).sum().backward()
        found.append((dx.detach(), x.grad))
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs.numpy())


def test_infinite_scores_have_the_same_gradient_when_it_is_recorded():
    x = leaf(np.float32([[-np.inf, -np.inf, -np.inf], [np.inf, 1, np.inf], [-np.inf, 2, 2]]))
    (dx,) = pz.grad(x.logsumexp(1).sum(), [x], create_graph=True)
    assert_close(dx, [[0, 0, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
