// a / b, correctly rounded, for a quotient that may be floored, cast or compared. OpenCL lets a float
// division err by 2.5 ulp, so that 49 / 49 need not be 1. Doubles, and a CPU's instruction, round correctly.

#ifndef DIVISION_INCLUDED
#define DIVISION_INCLUDED

#if FLOATING && REAL_BYTES == 4 && (GPU || !NATIVE)
#define BIASED_EXPONENT(bits) ((bits) >> 23 & 255)
#define SIGNIFICAND(bits) (((bits) & 0x7fffff) | 0x800000)
#define IS_NORMAL(exponent) ((exponent) - 1 < 254)

// The remainder of the device's quotient tells which float is the nearest. It is found in integers, since
// a compiler may simplify float arithmetic, and fma may be software. Subnormal numbers, which OpenCL lets a
// device flush, keep the device's quotient, as do zeros, infinities and NaN.
INLINE realv rounded_divide(realv a, realv b) {
    const realv estimate = a / b;
    const uintv a_bits = REINTERPRET(uint, a), b_bits = REINTERPRET(uint, b);
    const uintv bits = REINTERPRET(uint, estimate), top = SIGNIFICAND(a_bits), bottom = SIGNIFICAND(b_bits);
    const uintv borrow = (top - bottom) >> 31;
    const uintv exponent = BIASED_EXPONENT(a_bits) - BIASED_EXPONENT(b_bits) + 127 - borrow;

    // The error is at most 5 floats, just below a power of two. So this starts too low, and steps up.
    uintv nearest = bits - 8;
    const uintv significand = (nearest & 0x7fffffff) - ((exponent - 1) << 23);
    // Twice the remainder, plus the divisor to round. The terms wrap around, but their sum is under 2^29.
    uintv rest = (top << (24 + borrow)) - 2 * significand * bottom + bottom;
    UNROLL for (int bit = 3; bit >= 0; bit--) {
        const uintv step = bottom << (bit + 1);
        nearest = rest >= step ? nearest + (1u << bit) : nearest;
        rest = rest >= step ? rest - step : rest;
    }
    const intv is_usual = IS_NORMAL(BIASED_EXPONENT(a_bits)) & IS_NORMAL(BIASED_EXPONENT(b_bits)) &
                          IS_NORMAL(BIASED_EXPONENT(bits)) & IS_NORMAL(exponent);
    return is_usual ? REINTERPRET(real, nearest) : estimate;
}
#else
INLINE realv rounded_divide(realv a, realv b) { return a / b; }
#endif

#endif
