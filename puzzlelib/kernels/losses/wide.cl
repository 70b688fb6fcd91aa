// Numbers of 0 or more whose range has no practical limit: mantissa · 2^exponent. The exponent is a whole
// number in a float, and −inf for 0. NaN lives in the mantissa.

typedef struct {
    realv mantissa, exponent;
} Wide;

INLINE void set_wide(Wide *to, Wide a) { to->mantissa = a.mantissa, to->exponent = a.exponent; }

#if REAL_BYTES == 8
#define FRACTION_BITS 52
#define BIAS 1023
#define LOG2_E M_LOG2E
#define LOG_2_HIGH 0x1.62e42feep-1  // short enough for its products with exponents to be exact
#define LOG_2_LOW 0x1.a39ef35793c76p-33
#else
#define FRACTION_BITS 23
#define BIAS 127
#define LOG2_E M_LOG2E_F
#define LOG_2_HIGH 0.693359375f
#define LOG_2_LOW -2.12194440e-4f
#endif

#define NO_EXPONENT ((realv)(-INFINITY))
#define WIDE_ZERO ((Wide){ZERO, NO_EXPONENT})
#define WIDE_ONE ((Wide){ONE, ZERO})

// For a whole exponent up to BIAS. It is 0 for NaN, and where it would not be a normal number.
INLINE realv two_to(realv exponent) {
    const intv biased = CONVERT(int, exponent > (real)-BIAS ? exponent + BIAS : ZERO);
    return REINTERPRET(real, CONVERT(realint, biased) << FRACTION_BITS);
}

INLINE Wide wide_choice(intv condition, Wide a, Wide b) {
    const realintv chosen = CONVERT(realint, condition);
    return (Wide){chosen ? a.mantissa : b.mantissa, chosen ? a.exponent : b.exponent};
}

INLINE Wide wide_exp(realv x) {
    const realv exponent = rint(x * LOG2_E), rest = (x - exponent * LOG_2_HIGH) - exponent * LOG_2_LOW;
    // The rest of a huge x is only rounding error.
    const realv mantissa = exp(fabs(rest) > ONE ? ZERO : rest);
    return (Wide){exponent == NO_EXPONENT ? ZERO : mantissa, exponent};
}

INLINE realv wide_log(Wide a) {
    const realv exponent = a.exponent == NO_EXPONENT ? ZERO : a.exponent;
    return (log(a.mantissa) + exponent * LOG_2_LOW) + exponent * LOG_2_HIGH;
}

INLINE Wide wide_sum(Wide a, Wide b) {
    const realv top = MAX(a.exponent, b.exponent);
    return (Wide){a.mantissa * two_to(a.exponent - top) + b.mantissa * two_to(b.exponent - top), top};
}

// The one operation that brings the mantissa back into [1, 2).
INLINE Wide wide_product(Wide a, Wide b) {
    const realv mantissa = a.mantissa * b.mantissa;
    const intv biased = CONVERT(int, REINTERPRET(realint, mantissa) >> FRACTION_BITS) & (2 * BIAS + 1);
    const realv excess = CONVERT(real, biased - BIAS), exponent = a.exponent + b.exponent + excess;
    return (Wide){mantissa * (exponent == NO_EXPONENT ? ZERO : two_to(-excess)), exponent};
}

// a / b as a plain number, for an a that is no larger than b.
INLINE realv wide_ratio(Wide a, Wide b) {
    const realv gap = a.exponent - b.exponent;
    return a.mantissa == ZERO ? ZERO : a.mantissa / b.mantissa * two_to(gap > ONE ? ONE : gap);
}

// The exponents lie `apart` elements after the mantissas. Other components than `mask` read as 0.
INLINE Wide read_wide(const __global real *p, int apart, uint mask) {
    return (Wide){LOAD(real, p, 1, mask), is_in(mask) ? LOAD(real, p + apart, 1, mask) : NO_EXPONENT};
}

INLINE void write_wide(__global real *p, int apart, uint mask, Wide a) {
    STORE(real, p, 1, mask, a.mantissa);
    STORE(real, p + apart, 1, mask, a.exponent);
}
