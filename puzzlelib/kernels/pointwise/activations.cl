// Further activations for map.cl. Conditions are written so that NaN takes the branch that hands it on.

#ifndef ACTIVATIONS_INCLUDED
#define ACTIVATIONS_INCLUDED

#include "pointwise/functions.cl"

INLINE realv selu(realv x, realv alpha, realv gamma) { return gamma * elu(x, alpha); }
INLINE realv selu_backward(realv dy, realv x, realv alpha, realv gamma) {
    return elu_backward(dy * gamma, x, alpha);
}

// Two statements, so that no fused multiply-add moves the corners off ±3.
INLINE realv hardsigmoid(realv x, realv slope, realv offset) {
    const realv scaled = slope * x;
    return hardtanh(scaled + offset, ZERO, ONE);
}
INLINE realv hardsigmoid_backward(realv dy, realv x, realv slope, realv offset) {
    return hardtanh_backward(dy * slope, slope * x, -offset, ONE - offset);
}

INLINE realv hardswish(realv x) { return x <= -3 ? ZERO : x >= 3 ? x : x * (x + 3) / 6; }
INLINE realv hardswish_backward(realv dy, realv x) {
    return x <= -3 ? ZERO : x >= 3 ? dy : dy * (2 * x + 3) / 6;
}

// With e = exp(x) and n = e (e + 2), tanh(softplus(x)) is n / (n + 2). Above 20 that rounds to 1.
INLINE realv mish(realv x) {
    const realv e = exp(x), n = e * (e + 2);
    return x > 20 ? x : x * (n / (n + 2));
}
INLINE realv mish_backward(realv dy, realv x) {
    const realv e = exp(x), n = e * (e + 2), share = ONE / (n + 2);
    return x > 20 ? dy : dy * share * (n + 4 * (x * e) * (e + ONE) * share);
}

#endif
