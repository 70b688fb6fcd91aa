"""Each layer against NumPy. tests/peers sweeps their arguments against PyTorch."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError
from tests.autograd.oracle import assert_close, assert_same, differences, normal

IMAGES = normal(2, 2, 4, 6)


def check_layer(layer, x, reference):
    """`reference(x, *parameters)` gives the output, and its differences the gradients."""
    arrays = [x, *(normal(*p.shape, seed=seed) for seed, p in enumerate(layer.parameters(), start=1))]
    layer.load_state_dict(dict(zip(dict(layer.named_parameters()), arrays[1:], strict=True)), strict=False)
    y = layer(pz.to_device(np.stack([x, x]))[1])
    assert_close(y, reference(*(array.astype(np.float64) for array in arrays)))
    dy = normal(*y.shape, seed=9)
    gradients = [layer.backward(pz.to_device(dy)), *(p.grad for p in layer.parameters())]
    for gradient, expected in zip(gradients, differences(reference, arrays, dy), strict=True):
        assert_close(gradient, expected)


@pytest.mark.parametrize("shape", [(4, 3), (2, 2, 3), (0, 3)])
def test_linear(driver, shape):
    check_layer(nn.Linear(3, 5), normal(*shape), lambda x, weight, bias: x @ weight.T + bias)


def test_conv(driver):
    def reference(x, weight, bias):
        windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
        return np.einsum("nchwij,ocij->nohw", windows, weight) + bias[:, None, None]

    check_layer(nn.Conv2d(2, 3, 3, padding=1), IMAGES, reference)


def tiles(x):
    return x.reshape(*x.shape[:-2], 2, 2, 3, 2)


@pytest.mark.parametrize(
    ("layer", "reference"),
    [
        (nn.ReLU(inplace=True), lambda x: np.maximum(x, 0)),
        (nn.MaxPool2d(2), lambda x: tiles(x).max((-3, -1))),
        (nn.AvgPool2d(2), lambda x: tiles(x).mean((-3, -1))),
        (nn.AdaptiveAvgPool2d((None, 1)), lambda x: x.mean(-1, keepdims=True)),
        (nn.Flatten(), lambda x: x.reshape(len(x), -1)),
        (nn.Flatten(0, -2), lambda x: x.reshape(-1, 6)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_layers_without_parameters_with_and_without_a_batch(driver, layer, reference):
    for x in IMAGES, IMAGES[0]:
        check_layer(layer, x, reference)


def test_batch_norm_in_training_and_then_in_eval_mode(driver):
    def normalized(x, mean, variance, weight, bias):
        y = (x.transpose(0, 2, 3, 1) - mean) / np.sqrt(variance + 1e-5) * weight + bias
        return y.transpose(0, 3, 1, 2)

    layer, axes = nn.BatchNorm2d(2), (0, 2, 3)
    check_layer(layer, IMAGES, lambda x, *affine: normalized(x, x.mean(axes), x.var(axes), *affine))
    running = 0.1 * IMAGES.mean(axes), 0.9 + 0.1 * IMAGES.var(axes, ddof=1)
    layer.zero_grad()
    check_layer(layer.eval(), IMAGES, lambda x, *affine: normalized(x, *running, *affine))
    assert_close(layer.running_mean, running[0])
    assert_close(layer.running_var, running[1])
    assert_same(layer.num_batches_tracked, 1)


def test_batch_norm_on_one_value_changes_nothing(any_driver):
    layer = nn.BatchNorm2d(2)
    with pytest.raises(ArgumentError, match=r"BatchNorm2d: .*more than one value"):
        layer(pz.ones((1, 2, 1, 1)))
    assert [buffer.get().tolist() for buffer in layer.buffers()] == [[0, 0], [1, 1], 0]


def test_dropout_uses_one_mask_in_both_passes_and_a_new_one_each_call(driver):
    layer, x, dy = nn.Dropout(0.25), normal(100, 100), normal(100, 100, seed=1)
    earlier, y = (layer(pz.to_device(x)).get() for _ in range(2))
    kept = y != 0
    assert abs(kept.mean() - 0.75) < 0.02
    assert abs((kept & (earlier != 0)).mean() - 0.75**2) < 0.02
    assert_close(y, x * kept / 0.75)
    assert_close(layer.backward(pz.to_device(dy)), dy * kept / 0.75)
    assert_same(layer.eval()(pz.to_device(x)), x)
    assert_same(nn.Dropout(0)(pz.to_device(x)), x)
    assert_same(nn.Dropout(1)(pz.to_device(x)), np.zeros_like(x))


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: nn.Linear(-1, 2), ArgumentError, "in_features"),
        (lambda: nn.Linear(2.5, 2), DTypeError, "in_features"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), ArgumentError, "groups=2"),
        (lambda: nn.Conv2d(1, 1, (3, 3, 3)), ArgumentError, "kernel_size"),
        (lambda: nn.Conv2d(1, 1, 3, stride=0), ArgumentError, "stride"),
        (lambda: nn.Conv2d(1, 1, 3, padding=-1), ArgumentError, "padding"),
        (lambda: nn.Conv2d(1, 1, 3, 2, "same"), ArgumentError, "stride 2"),
        (lambda: nn.Conv2d(1, 1, 3, padding="full"), ArgumentError, "'full'"),
        (lambda: nn.Conv2d(1, 1, 3, padding_mode="mirror"), ArgumentError, "'mirror'"),
        (lambda: nn.ConvTranspose2d(1, 1, 3, padding_mode="reflect"), ArgumentError, "'reflect'"),
        (lambda: nn.ZeroPad2d((1, 2)), ArgumentError, "one width or 4"),
        (lambda: nn.BatchNorm2d(0), ArgumentError, "num_features"),
        (lambda: nn.MaxPool2d(0), ArgumentError, "kernel_size"),
        (lambda: nn.AdaptiveAvgPool2d((1, 2, 3)), ArgumentError, "output_size"),
        (lambda: nn.Dropout(1.5), ArgumentError, "1.5"),
    ],
)
def test_bad_arguments(any_driver, make, error, text):
    with pytest.raises(error, match=text):
        make()


@pytest.mark.parametrize(
    ("make", "shape", "dtype", "error", "text"),
    [
        (lambda: nn.Linear(3, 2), (4, 3), "float64", DTypeError, r"astype\(np.float32\)"),
        (lambda: nn.Linear(3, 2), (), "float32", ArgumentError, "3 features"),
        (lambda: nn.Conv2d(2, 2, 3), (1, 2, 4, 4), "float64", DTypeError, r"astype\(np.float32\)"),
        (lambda: nn.Conv2d(2, 2, 3), (1, 2, 4, 4), "uint8", DTypeError, r"astype\(np.float32\)"),
        (lambda: nn.Conv2d(2, 2, 3), (1, 5, 4, 4), "float32", ArgumentError, "5"),
        (lambda: nn.Conv2d(2, 2, 3), (1, 2, 2, 4), "float32", ArgumentError, "too small"),
        (lambda: nn.Conv2d(2, 2, 3), (4, 4), "float32", ArgumentError, r"channels, height, width.*\(4, 4\)"),
        (lambda: nn.BatchNorm2d(2), (2, 2, 4, 4), "float64", DTypeError, r"astype\(np.float32\)"),
        (lambda: nn.BatchNorm2d(2), (2, 3, 4, 4), "float32", ArgumentError, r"2 channels.*\(2, 3, 4, 4\)"),
        (lambda: nn.MaxPool2d(2, padding=2), (1, 1, 4, 4), "float32", ArgumentError, "padding"),
        (nn.ReLU, (3,), "int32", DTypeError, "int32"),
        (nn.Flatten, (3,), "float32", OutOfRangeError, "axis 1"),
        (lambda: nn.Flatten(1, 0), (3, 3), "float32", ArgumentError, "start_dim=1"),
    ],
)
def test_bad_inputs_name_the_layer(any_driver, make, shape, dtype, error, text):
    layer = make()
    with pytest.raises(error, match=f"^{type(layer).__name__}: .*{text}"):
        layer(pz.empty(shape, dtype))
    with pytest.raises(DTypeError, match=f"^{type(layer).__name__}: .*to_device"):
        layer(np.empty(shape, dtype))


def test_hardtanh_in_half_has_no_gradient_where_it_clips(any_driver):
    layer = nn.Hardtanh(-0.1, 0.1)
    layer(pz.to_device([-5, 0, 5], np.float16))
    assert layer.backward(pz.ones(3, np.float16)).get().tolist() == [0, 1, 0]
