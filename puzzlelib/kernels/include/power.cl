// a to the power of b, for floats.

#ifndef POWER_INCLUDED
#define POWER_INCLUDED

#if !GPU && NATIVE && REAL_BYTES == 4 && defined(cl_khr_fp64)
// A CPU runtime's pow carries its extra digits in pairs of floats. Doubles are several times faster, and
// leave an error of about 1e-10 before the one rounding.
INLINE realv power(realv a, realv b) {
    typedef VECTOR(double) doublev;
    const realv size = fabs(a);
    const intv usual = ((size >= FLT_MIN) | (size == ZERO)) & (size <= FLT_MAX) & (fabs(b) < 0x1p31f);
    if (mask_where(usual) != FULL_MASK) return pow(a, b);

    // size = mantissa · 2^twos, with the mantissa within a factor of sqrt(2) of 1.
    const intv bits = REINTERPRET(int, size), twos = (bits - as_int(M_SQRT1_2_F)) >> 23;
    const doublev mantissa = CONVERT(double, REINTERPRET(float, bits - twos * (1 << 23)));
    const doublev z = (mantissa - 1) / (mantissa + 1);
    doublev series = 0, taylor = 1;
    UNROLL for (int odd = 13; odd > 0; odd -= 2) series = series * (z * z) + 2 * M_LOG2E / odd;
    doublev exponent = CONVERT(double, b) * (CONVERT(double, twos) + series * z);
    exponent = MAX(exponent, (doublev)(-200));
    exponent = MIN(exponent, (doublev)(200));

    const double rounder = 0x1.8p52 + 1023;  // leaves the biased exponent of the result in the low bits
    const doublev rounded = exponent + rounder, rest = (exponent - (rounded - rounder)) * M_LN2;
    UNROLL for (int order = 9; order > 0; order--) taylor = 1 + taylor * (rest * (1.0 / order));
    realv result = CONVERT(float, taylor * REINTERPRET(double, REINTERPRET(ulong, rounded) << 52));
    result = size != ZERO ? result : b > ZERO ? ZERO : b < ZERO ? (realv)(INFINITY) : ONE;

    const intv count = CONVERT(int, b), integral = CONVERT(float, count) == b;
    result = (integral & ((count & 1) != 0) & (REINTERPRET(int, a) < 0)) ? -result : result;
    return ((a < ZERO) & (CONVERT(float, count) != b)) ? (realv)(NAN) : result;
}
#elif REAL_BYTES == 8 && VEC_SIZE == 8
// PoCL 3.0's pow of eight doubles lets a zero or an infinity in one component spoil the others.
INLINE realv power(realv a, realv b) { return (realv)(pow(a.lo, b.lo), pow(a.hi, b.hi)); }
#else
INLINE realv power(realv a, realv b) { return pow(a, b); }
#endif

#endif
