// Arithmetic and activations for map.cl.

#ifndef ELEMENTWISE_INCLUDED
#define ELEMENTWISE_INCLUDED

#include "include/division.cl"

#define TRUTH(condition) ((condition) ? ONE : ZERO)

INLINE realv copy(realv x) { return x; }
INLINE realv add(realv a, realv b) { return a + b; }
INLINE realv subtract(realv a, realv b) { return a - b; }
INLINE realv multiply(realv a, realv b) { return a * b; }
INLINE realv negative(realv x) { return -x; }
INLINE realv less(realv a, realv b) { return TRUTH(a < b); }
INLINE realv less_equal(realv a, realv b) { return TRUTH(a <= b); }
INLINE realv equal(realv a, realv b) { return TRUTH(a == b); }
INLINE realv not_equal(realv a, realv b) { return TRUTH(a != b); }
INLINE realv is_finite(realv x) { return TRUTH(IS_FINITE(x)); }

#if FLOATING
INLINE realv signum(realv x) { return x > ZERO ? ONE : x < ZERO ? -ONE : x; }
#else
INLINE realv signum(realv x) { return clamp(x, -ONE, ONE); }
#endif
INLINE realv absolute_backward(realv dy, realv x) { return dy * (TRUTH(x > ZERO) - TRUTH(x < ZERO)); }

INLINE realv where(realv condition, realv a, realv b) { return condition != ZERO ? a : b; }
INLINE realv if_equal(realv a, realv b, realv yes, realv no) { return a == b ? yes : no; }
INLINE realv larger(realv a, realv b) { return ((a > b) | IS_NAN(a)) ? a : b; }
INLINE realv smaller(realv a, realv b) { return ((a < b) | IS_NAN(a)) ? a : b; }
INLINE realv larger_backward(realv dy, realv a, realv b) { return a < b ? ZERO : a == b ? dy / 2 : dy; }

// Both comparisons are false for NaN, which therefore passes.
INLINE realv relu(realv x) { return x <= ZERO ? ZERO : x; }
INLINE realv relu_backward(realv dy, realv y) { return y <= ZERO ? ZERO : dy; }

#if FLOATING
INLINE realv absolute(realv x) { return fabs(x); }
INLINE realv divide(realv a, realv b) { return rounded_divide(a, b); }
INLINE realv divisor_backward(realv dy, realv a, realv b) { return -dy * (a / b / b); }

// What storing a value and loading it again would give.
INLINE realv to_half(realv x) { return rounded_to_half(x); }
INLINE realv to_bfloat16(realv x) { return rounded_to_bf16(x); }
INLINE realv to_single(realv x) { return CONVERT(real, CONVERT(float, x)); }
INLINE realv to_bool(realv x) { return TRUTH(x != ZERO); }

#include "include/power.cl"
INLINE realv base_backward(realv dy, realv a, realv b) {
    return b == ZERO ? ZERO : dy * b * power(a, b - ONE);
}
INLINE realv exponent_backward(realv dy, realv a, realv b) {
    return ((a == ZERO) & (b >= ZERO)) ? ZERO : dy * power(a, b) * log(a);
}

// The elements that equal a maximum or a minimum share its gradient.
INLINE realv is_extreme(realv x, realv extreme) { return TRUTH((x == extreme) | (x != x)); }
INLINE realv extreme_backward(realv dy, realv chosen, realv count) { return dy * chosen / count; }
#else
INLINE realv absolute(realv x) { return x < ZERO ? -x : x; }

// By squaring, which is exact where pow is not. A negative exponent gives what truncation would.
INLINE realv power(realv a, realv b) {
    realv result = ((b < ZERO) & (absolute(a) != ONE)) ? ZERO : ONE;
    for (int bit = 0; bit < 8 * REAL_BYTES - 1; bit++, a *= a) result *= ((b >> bit) & ONE) != ZERO ? a : ONE;
    return result;
}
#endif

#endif
