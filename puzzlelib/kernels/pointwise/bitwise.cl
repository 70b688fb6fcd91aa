// Operations on the bits of integers, for map.cl.

#ifndef BITWISE_INCLUDED
#define BITWISE_INCLUDED

INLINE realv bitwise_and(realv a, realv b) { return a & b; }
INLINE realv bitwise_or(realv a, realv b) { return a | b; }
INLINE realv bitwise_xor(realv a, realv b) { return a ^ b; }

// OpenCL takes a count modulo the width. As in NumPy, one that is too large or negative shifts all bits out.
#define HIGHEST_BIT ((realv)(8 * REAL_BYTES - 1))
#define SHIFTS_ALL_OUT(count) (((count) & ~HIGHEST_BIT) != ZERO)

INLINE realv left_shift(realv a, realv count) { return SHIFTS_ALL_OUT(count) ? ZERO : a << count; }
INLINE realv right_shift(realv a, realv count) { return a >> (SHIFTS_ALL_OUT(count) ? HIGHEST_BIT : count); }

#endif
