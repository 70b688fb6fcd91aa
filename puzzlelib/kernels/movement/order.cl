// The order of sorts and searches, as unsigned integers: -0 equals 0, and NaN is the largest.

#if REAL_BYTES == 8
#define Key ulong
#else
#define Key uint
#endif
#define SIGN_BIT ((Key)1 << (8 * REAL_BYTES - 1))
#define LAST_KEY (~(Key)0)

INLINE Key key_of(real x) {
    const Key bits = CAT(as_, Key)(x);
#if FLOATING
    const Key magnitude = bits & ~SIGN_BIT;
    if (magnitude > (Key)EXPONENT_BITS) return LAST_KEY;
    return bits == magnitude ? SIGN_BIT + magnitude : SIGN_BIT - magnitude;
#else
    return bits ^ SIGN_BIT;
#endif
}

// Zeros and NaNs are the values that share a key.
INLINE bool names_one_value(Key key) { return !FLOATING || (key != SIGN_BIT && key != LAST_KEY); }

INLINE real value_of(Key key) {
    return CAT(as_, real)(FLOATING && key < SIGN_BIT ? SIGN_BIT | (SIGN_BIT - key) : key ^ SIGN_BIT);
}
