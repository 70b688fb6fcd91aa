"""Steps of training as plain functions, which run fused, unfused and, with NumPy as `xp`, on the host.

Each takes `xp`, the axes of the pixels, and its arrays. CASES says what those are: a(ctivation), v(ector
along the channels, positive), or w(eight, a float32 activation).
"""

import numpy as np


def relu_and_norm_sums(xp, axes, dy, y, x, mean, inverse_std):
    passed = xp.where(y > 0, dy, 0).astype(np.float32)
    return (passed * ((x - mean) * inverse_std)).sum(axes), passed.sum(axes)


def relu_and_two_norms_sums(xp, axes, dy, y, x, mean, inverse_std, other, other_mean, other_inverse_std):
    scale, bias = relu_and_norm_sums(xp, axes, dy, y, x, mean, inverse_std)
    return scale, relu_and_norm_sums(xp, axes, dy, y, other, other_mean, other_inverse_std)[0], bias


def relu_and_norm_gradient(xp, axes, dy, y, x, mean, inverse_std, weight, dweight, dbias):
    count = x.size // mean.size
    through_statistics = ((x - mean) * inverse_std * dweight + dbias) * (1 / count)
    return ((xp.where(y > 0, dy, 0) - through_statistics) * (inverse_std * weight)).astype(dy.dtype)


def relu_gradient_of_a_sum(xp, axes, dy, other, y):
    return xp.where(y > 0, dy + other, 0)


def two_norms_and_relu(xp, axes, x, mean, scale, bias, other, other_mean, other_scale, other_bias):
    total = (x - mean) * scale + bias + ((other - other_mean) * other_scale + other_bias)
    return xp.maximum(total, 0).astype(x.dtype)


def running_statistics(xp, axes, running_mean, running_var, sums, squares, count=50, momentum=0.1):
    mean = sums / count
    variance = (squares - sums * mean) / (count - 1)
    return running_mean + momentum * (mean - running_mean), running_var + momentum * (variance - running_var)


def l2_penalty(xp, axes, gradient, weight, decay=0.05):
    return (gradient + decay * weight).astype(gradient.dtype)


def arithmetic_and_finite_flag(xp, axes, a, b):
    product, quotient, root = (
        a * b,
        a / (abs(b) + 1),
        (b * b + 1) ** -0.5 if xp is np else xp.rsqrt(b * b + 1),
    )
    return product, quotient, root, (xp.isfinite(product) & xp.isfinite(quotient) & xp.isfinite(root)).all()


def sum_of_tensors(xp, axes, first, *others):
    return sum(others, first)


CASES = {
    relu_and_norm_sums: "aaavv",
    relu_and_two_norms_sums: "aaavvavv",
    relu_and_norm_gradient: "aaavvvvv",
    relu_gradient_of_a_sum: "aaa",
    two_norms_and_relu: "avvvavvv",
    running_statistics: "vvvv",
    l2_penalty: "aw",
    arithmetic_and_finite_flag: "aa",
    sum_of_tensors: "aaaaa",
}


def arguments(kinds, shape, layout, dtype):
    """The axes of the pixels, and arrays for activations of `shape`, which is given as NCHW."""
    images, channels, *sizes = shape
    axes, full, vector = (0, 2, 3), shape, (channels, 1, 1)
    if layout == "NHWC":
        axes, full, vector = (0, 1, 2), (images, *sizes, channels), (channels,)
    random = np.random.default_rng(0)

    def make(kind):
        if kind == "v":
            return random.uniform(0.5, 2, vector).astype(np.float32)
        return random.standard_normal(full, np.float32).astype(dtype if kind == "a" else np.float32)

    return axes, [make(kind) for kind in kinds]
