// Functions of floats for map.cl: activations, and the gradients of built-ins such as
// exp, which need no definition themselves. A gradient takes the output y where that is enough, else x.
// Conditions are written so that NaN takes the branch that hands it on.

#ifndef FUNCTIONS_INCLUDED
#define FUNCTIONS_INCLUDED

#include "include/decay.cl"
#include "include/waves.cl"

#if REAL_BYTES == 8
#define REAL(value) value
#else
#define REAL(value) value##f
#endif

// Replaces tan, whose vector form has the fault that waves.cl describes.
INLINE realv tan_by_components(realv x) {
    real each[VEC_SIZE];
    VSTORE(x, each);
    EACH_COMPONENT(i) each[i] = tan(each[i]);
    return VLOAD(each);
}
#undef tan
#define tan(x) tan_by_components(x)

INLINE realv exp_backward(realv dy, realv y) { return dy * y; }
INLINE realv log_backward(realv dy, realv x) { return dy / x; }
INLINE realv sqrt_backward(realv dy, realv y) { return dy / (2 * y); }
INLINE realv rsqrt_backward(realv dy, realv y) { return dy * y * y * y / -2; }
INLINE realv sin_backward(realv dy, realv x) { return dy * cos(x); }
INLINE realv cos_backward(realv dy, realv x) { return -dy * sin(x); }
INLINE realv tanh_backward(realv dy, realv y) { return dy * (ONE - y * y); }

// For either side of the angle: `sense` is 1 for the first and -1 for the second. At the origin it is 0.
INLINE realv atan2_backward(realv dy, realv own, realv other, realv sense) {
    const realv radius = hypot(own, other);
    return radius == ZERO ? ZERO : sense * dy * (other / radius) / radius;
}

INLINE realv sigmoid(realv x) { return ONE / (ONE + exp(-x)); }
INLINE realv sigmoid_backward(realv dy, realv y) { return dy * y * (ONE - y); }
INLINE realv sample_sigmoid(realv x, realv draw) { return draw < sigmoid(x) ? ONE : ZERO; }

INLINE realv silu(realv x) { return x * sigmoid(x); }
INLINE realv silu_backward(realv dy, realv x) {
    const realv gate = sigmoid(x);
    return dy * gate * (ONE + x * (ONE - gate));
}

INLINE realv leaky_relu(realv x, realv slope) { return x > ZERO ? x : x * slope; }
INLINE realv leaky_relu_backward(realv dy, realv x, realv slope) { return x > ZERO ? dy : dy * slope; }

INLINE realv add_sign(realv y, realv x, realv factor) {
    return x > ZERO ? y + factor : x < ZERO ? y - factor : y;
}

INLINE realv hardtanh(realv x, realv low, realv high) { return x < low ? low : x > high ? high : x; }
INLINE realv hardtanh_backward(realv dy, realv x, realv low, realv high) {
    return ((x <= low) | (x >= high)) ? ZERO : dy;
}

INLINE realv elu(realv x, realv alpha) { return x > ZERO ? x : alpha * expm1(x); }
INLINE realv elu_backward(realv dy, realv x, realv alpha) { return x > ZERO ? dy : dy * alpha * exp(x); }
INLINE realv elu_backward_from_output(realv dy, realv y, realv alpha) {
    return y > ZERO ? dy : dy * (y + alpha);
}

// log(1 + exp(x)), which cannot overflow.
INLINE realv log_one_plus_exp(realv x) { return (x < ZERO ? ZERO : x) + log_one_plus(exp(-fabs(x))); }

INLINE realv softplus(realv x, realv beta, realv threshold) {
    return beta * x > threshold ? x : log_one_plus_exp(beta * x) / beta;
}
INLINE realv softplus_backward(realv dy, realv x, realv beta, realv threshold) {
    return beta * x > threshold ? dy : dy * sigmoid(beta * x);
}
INLINE realv softplus_backward_from_output(realv dy, realv y, realv beta, realv threshold) {
    return beta * y > threshold ? dy : -dy * expm1(-beta * y);
}

#define ROOT_OF_HALF REAL(0.70710678118654752)
#define NORMAL_PEAK REAL(0.39894228040143268)  // 1 / sqrt(2 pi)
#define BELL(x) decay(x * x / -2)

// For floats, the tail beyond |x| is the bell times a polynomial in t, fitted to a relative error of 4e-7 up
// to 12. That has no branch, and keeps the digits that 1 + erf loses below 0.
INLINE realv normal_share(realv x) {
#if REAL_BYTES == 8
    return (ONE + erf(x * ROOT_OF_HALF)) / 2;
#else
    const float fit[8] = {-0.0271422694f, 0.0347136244f, 0.0960358842f, -0.00939027645f,
                          0.124420722f, 0.0798009067f, 0.101974594f, 0.0995866351f};
    const realv t = ONE / (ONE + fabs(x) / 4);
    realv tail = ZERO;
    UNROLL for (int i = 0; i < 8; i++) tail = tail * t + fit[i];
    tail *= t * BELL(x);
    return x < ZERO ? tail : ONE - tail;
#endif
}
INLINE realv gelu(realv x) { return x * normal_share(x); }
INLINE realv gelu_backward(realv dy, realv x) { return dy * (normal_share(x) + x * NORMAL_PEAK * BELL(x)); }

// (1 + tanh(u)) / 2 is sigmoid(2u).
#define CUBIC REAL(0.044715)
INLINE realv tanh_share(realv x) { return sigmoid(4 * NORMAL_PEAK * x * (ONE + CUBIC * x * x)); }
INLINE realv tanh_gelu(realv x) { return x * tanh_share(x); }
INLINE realv tanh_gelu_backward(realv dy, realv x) {
    const realv gate = tanh_share(x);
    return dy * gate * (ONE + (ONE - gate) * x * 4 * NORMAL_PEAK * (ONE + 3 * CUBIC * x * x));
}

#endif
