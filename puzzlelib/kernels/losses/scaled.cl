// Scaled probabilities, whose range has no practical limit: mantissa · 2^exponent. The exponent is an integer
// in a float, and −inf for 0. NaN lives in the mantissa.

typedef struct {
    realv mantissa, exponent;
} Scaled;

INLINE void set_scaled(Scaled *to, Scaled a) { to->mantissa = a.mantissa, to->exponent = a.exponent; }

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
#define SCALED_ZERO ((Scaled){ZERO, NO_EXPONENT})
#define SCALED_ONE ((Scaled){ONE, ZERO})

// For an integer exponent up to BIAS. It is 0 for NaN, and where it would not be a normal number.
INLINE realv exp2_of(realv exponent) {
    const intv biased = CONVERT(int, exponent > (real)-BIAS ? exponent + BIAS : ZERO);
    return REINTERPRET(real, CONVERT(realint, biased) << FRACTION_BITS);
}

INLINE Scaled scaled_choice(intv condition, Scaled a, Scaled b) {
    const realintv chosen = CONVERT(realint, condition);
    return (Scaled){chosen ? a.mantissa : b.mantissa, chosen ? a.exponent : b.exponent};
}

INLINE Scaled scaled_exp(realv x) {
    const realv exponent = rint(x * LOG2_E), rest = (x - exponent * LOG_2_HIGH) - exponent * LOG_2_LOW;
    // The rest of a huge x is only rounding error.
    const realv mantissa = exp(fabs(rest) > ONE ? ZERO : rest);
    return (Scaled){exponent == NO_EXPONENT ? ZERO : mantissa, exponent};
}

INLINE realv scaled_log(Scaled a) {
    const realv exponent = a.exponent == NO_EXPONENT ? ZERO : a.exponent;
    return (log(a.mantissa) + exponent * LOG_2_LOW) + exponent * LOG_2_HIGH;
}

INLINE Scaled scaled_sum(Scaled a, Scaled b) {
    const realv top = MAX(a.exponent, b.exponent);
    return (Scaled){a.mantissa * exp2_of(a.exponent - top) + b.mantissa * exp2_of(b.exponent - top), top};
}

// The one operation that brings the mantissa back into [1, 2).
INLINE Scaled scaled_product(Scaled a, Scaled b) {
    const realv mantissa = a.mantissa * b.mantissa;
    const intv biased = CONVERT(int, REINTERPRET(realint, mantissa) >> FRACTION_BITS) & (2 * BIAS + 1);
    const realv excess = CONVERT(real, biased - BIAS), exponent = a.exponent + b.exponent + excess;
    return (Scaled){mantissa * (exponent == NO_EXPONENT ? ZERO : exp2_of(-excess)), exponent};
}

// a / b as a plain number, for an a that is no larger than b.
INLINE realv scaled_ratio(Scaled a, Scaled b) {
    const realv gap = a.exponent - b.exponent;
    return a.mantissa == ZERO ? ZERO : a.mantissa / b.mantissa * exp2_of(gap > ONE ? ONE : gap);
}

// The exponents lie `apart` elements after the mantissas. Components outside `mask` read as 0.
INLINE Scaled read_scaled(const __global real *p, int apart, uint mask) {
    return (Scaled){LOAD(real, p, 1, mask), is_in(mask) ? LOAD(real, p + apart, 1, mask) : NO_EXPONENT};
}

INLINE void write_scaled(__global real *p, int apart, uint mask, Scaled a) {
    STORE(real, p, 1, mask, a.mantissa);
    STORE(real, p + apart, 1, mask, a.exponent);
}
