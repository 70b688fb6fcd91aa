// Whole quotients and their remainders, for map.cl. `floor_divide` and `mod` round down, as NumPy does, and
// `trunc_divide` and `trunc_mod` towards zero, as C does.

#ifndef QUOTIENTS_INCLUDED
#define QUOTIENTS_INCLUDED

#include "include/division.cl"

// Whether rounding towards zero has rounded up.
INLINE realintv has_other_sign(realv rest, realv b) { return (rest != ZERO) & ((rest < ZERO) ^ (b < ZERO)); }

#if FLOATING
INLINE realv trunc_mod(realv a, realv b) {
#if REAL_BYTES == 8 && VEC_SIZE == 8  // where PoCL 3.0's fmod is wrong, for 3e9 by 1 among others
    return (realv)(fmod(a.lo, b.lo), fmod(a.hi, b.hi));
#else
    return fmod(a, b);
#endif
}

// floor(a / b) would be 10 for 1 and 0.1, whose remainder is nearly 0.1. `exact` is within rounding of the
// whole number that fits the remainder.
INLINE realv whole_quotient(realv exact, realv a, realv b) {
    const realv below = floor(exact);
    return b == ZERO ? a / b : copysign(exact - below > ONE / 2 ? below + ONE : below, a / b);
}

INLINE realv trunc_divide(realv a, realv b) {
    return whole_quotient(rounded_divide(a - trunc_mod(a, b), b), a, b);
}

INLINE realv floor_divide(realv a, realv b) {
    const realv rest = trunc_mod(a, b), exact = rounded_divide(a - rest, b);
    return whole_quotient(has_other_sign(rest, b) ? exact - ONE : exact, a, b);
}

INLINE realv mod(realv a, realv b) {
    const realv rest = trunc_mod(a, b);
    return copysign(has_other_sign(rest, b) ? rest + b : rest, b);
}

#else
// A processor traps on a divisor of 0, and on the lowest integer by -1. The first gives 0, the second wraps.
INLINE realintv may_trap(realv b) { return (b == ZERO) | (b == -ONE); }
INLINE realv safe_divisor(realv b) { return may_trap(b) ? (realv)(3) : b; }  // Oclgrind would make 255 of a 1

// Not by %: with two divisions of 64 bits, Mesa unrolls no loop around them, and needs scratch memory.
INLINE realv trunc_mod(realv a, realv b) {
    const realv multiple = a / safe_divisor(b) * safe_divisor(b);
    return may_trap(b) ? ZERO : a - multiple;
}

INLINE realv trunc_divide(realv a, realv b) {
    const realv negated = REINTERPRET(real, -REINTERPRET(CAT(u, real), a));
    return b == ZERO ? ZERO : b == -ONE ? negated : a / safe_divisor(b);
}

INLINE realv floor_divide(realv a, realv b) {
    const realv rest = trunc_mod(a, b);
    return trunc_divide(a, b) + ((rest != ZERO ? rest ^ b : ZERO) >> (8 * REAL_BYTES - 1));
}

INLINE realv mod(realv a, realv b) {
    const realv rest = trunc_mod(a, b);
    return rest + (has_other_sign(rest, b) ? b : ZERO);
}
#endif

#endif
