"""What the adapters add to our kernels: the original's arguments, layouts, scales and signs."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import compat as old
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, leaf, normal

pytestmark = pytest.mark.usefixtures("any_driver")

X, Y, Z = (normal(5, 7, seed=seed) for seed in range(3))
IMAGES = normal(2, 3, 6, 5)
LABELS = np.array([0, 3, 6, 1, 1], np.int32)


def up(array):
    return old.Driver.to_device(old.queue, array, allocator=old.memPool)


def passes(layer, x, seed=9):
    """Our layer's output, an upstream gradient, and the input's gradient."""
    y = layer(x := leaf(x))
    pz.backward(y, dy := up(normal(*y.shape, seed=seed)))
    return y.get(), dy, x.grad.get()


def test_arrays():
    a = old.Driver.empty(old.queue, (5, 7), np.float32)
    a.set(X)
    a[1:][1:].fill(2)
    assert np.array_equal(a.ravel().get(), np.vstack([X[:2], np.full((3, 7), 2)]).ravel())
    assert (a.strides, old.maximum(old.context, old.queue, a[2]).get()) == ((28, 4), 2.0)
    assert [each.shape for each in old.hsplit(a, [3, 4])] == [(5, 3), (5, 4)]


def test_products_and_vectors():
    a, b = normal(4, 2, 3), normal(3, 2, 5, seed=1)
    assert_close(old.mulTensorBatch(up(a), up(b)), np.einsum("bgp,pgq->bgq", a, b))
    product = old.mulMatrixOnMatrix(up(X), up(Y), up(Z[:, :5]), transpB=True, alpha=2, beta=3)
    assert_close(product, 2 * X @ Y.T + 3 * Z[:, :5])
    assert old.addVecToMat(up(Y[0]), x := up(X), 1).get().tolist() == x.get().tolist() == (X + Y[0]).tolist()
    np.testing.assert_array_equal(old.argmax(up(X)).get(), X.argmax(0).astype(np.int32), strict=True)


def test_costs_are_sums_with_negated_gradients():
    signs = 2 * np.eye(7, dtype=np.float32)[LABELS] - 1
    margins = np.maximum(0, 1 - signs * X)
    error, gradient = old.svm(up(X), up(LABELS), "l2")
    assert error.get() == pytest.approx((margins**2).sum() / 7, rel=1e-5)
    assert_close(gradient, 2 * signs * margins / 35)

    chances = np.exp(X) / np.exp(X).sum(1, keepdims=True)
    error, gradient = old.crossEntropy(up(X), up(LABELS))
    assert error.get() == pytest.approx(-np.log(chances[signs > 0]).sum(), rel=1e-5)
    assert_close(gradient, ((signs > 0) - chances) / 5)

    old.smoothL1Ker(up(X), up(Y), error.fill(0), gradient, 0.5, 0.25)
    gaps = abs(X - Y)
    assert error.get() == pytest.approx(np.where(gaps < 1, gaps**2 / 2, gaps - 0.5).sum() / 2, rel=1e-5)
    assert_close(gradient, (Y - X).clip(-1, 1) / 4)


S = 1 + Z**2
# The state and the settings after (param, grad) = (X, Y), and the step that the original takes.
UPDATES = {
    "classicMomSGDKer": ([Z, 0.1, 0.9], 0.9 * Z + 0.1 * Y),
    "nesterovMomSGDKer": ([Z, 0.1, 0.9], 0.81 * Z + 0.19 * Y),
    "adagradKer": ([S, 0.1, 0.01], 0.1 * Y / (np.sqrt(S + Y**2) + 0.01)),
    "adadeltaKer": ([S, 2 * S, 0.9, 0.01], Y * np.sqrt((2 * S + 0.01) / (0.9 * S + 0.1 * Y**2 + 0.01))),
    "rmspropKer": ([S, 0.1, 0.9, 0.01], 0.1 * Y / (np.sqrt(0.9 * S + 0.1 * Y**2) + 0.01)),
    "adamKer": ([Z, S, 0.1, 0.2, 0.3, 0.01], (0.08 * Z + 0.02 * Y) / (np.sqrt(0.7 * S + 0.3 * Y**2) + 0.01)),
    "rmspropGravesKer": (
        [Z, S, X, 0.1, 0.5, 0.9, 0.01],
        0.9 * X + 0.1 * Y / np.sqrt((S + Y**2) / 2 - (Z + Y) ** 2 / 4 + 0.01),
    ),
    "smorms3Ker": (
        [np.ones_like(X), Z, S, 0.1, 0.0],
        Y * np.minimum(0.1, (Z + Y) ** 2 / 2 / (S + Y**2)) / np.sqrt((S + Y**2) / 2),
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("name", UPDATES)
def test_an_update_adds_the_gradient(name):
    arguments, step = UPDATES[name]
    getattr(old, name)(np.float32)(param := up(X), up(Y), *(up(x) if np.ndim(x) else x for x in arguments))
    assert_close(param, X + step)


@pytest.mark.full
def test_convolution_scales_and_accumulates():
    layer = nn.Conv2d(3, 4, 3, 2, 1)
    y, dy, dx = passes(layer, IMAGES)
    x, w, b = up(IMAGES), up(layer.weight.get()), up(layer.bias.get().reshape(1, 4, 1, 1))
    assert_close(old.conv2d(x, w, b, stride=2, pad=1), y)
    assert_close(old.conv2dBackwardData(dy, w, x, stride=2, pad=1), dx)
    old.conv2dBackwardParams(x, dy, w, b, 2, 1, dw := w.copy(), db := b.copy(), scale=2, momentum=0.5)
    for result, parameter in (dw, layer.weight), (db.reshape(4), layer.bias):
        assert_close(result, 2 * parameter.grad.get() + parameter.get() / 2)


@pytest.mark.full
def test_layers_without_weights():
    x = up(IMAGES)
    y, dy, dx = passes(nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True), IMAGES)
    assert_close(old.upsample2d(x, 2, "linear"), y)
    assert_close(old.upsample2dBackward(dy, 2, "linear"), dx)
    average = nn.AvgPool2d(3, 2, 1, count_include_pad=False)
    for layer, forward, backward, settings in [
        (nn.MaxPool2d(2), old.pool2d, old.pool2dBackward, ()),
        (average, old.pool2d, old.pool2dBackward, (3, 2, 1, old.PoolMode.avg)),
        (nn.LocalResponseNorm(3, 0.5, k=2), old.lrn, old.lrnBackward, (old.LRNMode.cross, 3, 0.5)),
    ]:
        y, dy, dx = passes(layer, IMAGES)
        out, workspace = forward(x, *settings)
        assert_close(out, y)
        assert_close(backward(x, out, dy, workspace, *settings), dx)


@pytest.mark.full
def test_norms():
    x, (scale, bias, mean, var) = up(IMAGES), (up(np.full((1, 3, 1, 1), n, np.float32)) for n in (1, 0, 9, 9))
    y, dy, dx = passes(nn.BatchNorm2d(3), IMAGES)
    out, *saved = old.batchNorm2d(x, scale, bias, mean, var)
    assert_close(out, y)
    assert_close(var, IMAGES.var((0, 2, 3), ddof=1, keepdims=True))
    assert_close(old.batchNorm2dBackward(x, dy, scale, *saved)[0], dx)
    y, dy, dx = passes(nn.InstanceNorm2d(3, affine=True), IMAGES)
    out, *saved, scales = old.instanceNorm2d(x, scale, bias)
    assert_close(out, y)
    assert_close(old.instanceNorm2dBackward(dy, x, scales, *saved, 1e-5)[0], dx)


@pytest.mark.full
def test_recurrent_weights_by_their_letters():
    layer, x = nn.GRU(3, 4), normal(5, 2, 3)
    kinds = dict(zip(("w", "r", "bw", "br"), layer.parameters(), strict=True))
    description, w, params = old.createRnn(3, 4, mode=old.RNNMode.gru)
    for kind, parameter in kinds.items():
        for letter, gate in zip("rih", np.split(parameter.get(), 3), strict=True):
            params[0][kind + letter].set(gate)
    old.updateRnnParams(description, w, params)
    y, dy, dx = passes(lambda x: layer(x)[0], x)
    out, reserve = old.forwardRnn(up(x), w, description)
    assert_close(out, y)
    assert_close(old.backwardDataRnn(dy, out, w, reserve, description)[0], dx)
    _, gradients = old.acquireRnnParams(
        description, old.backwardParamsRnn(up(x), out, w, reserve, description)
    )
    assert_close(gradients[0]["ri"], kinds["r"].grad.get()[4:8])


def test_a_kernel_of_ones_own_and_its_time(capsys):
    double = old.ElementwiseKernel("float *x", "x[i] *= 2", "twice")
    x = up(np.ones(6, np.float32))
    device, host = old.timeKernel(double, (x,), {"slice": (1, 2, 5)}, looplength=2, logname="twice")
    assert x.get().tolist() == [1, 8, 1, 8, 1, 1]
    assert device >= host > 0 and capsys.readouterr().out.startswith("twice: ")
