// Keys' cubic convolution with a = -0.75, as in PyTorch. A point takes four pixels, from the one before its
// floor on, and `fraction` is how far it lies past that floor.

#define CUBIC_A ((real)-0.75f)
#define IS_OUTER(tap) ((tap) == 0 || (tap) == 3)

INLINE realv cubic_weight(realv fraction, int tap) {
    const realv d = tap < 2 ? fraction + (real)(1 - tap) : (real)(tap - 1) - fraction;
    return IS_OUTER(tap) ? CUBIC_A * (d - 1) * (d - 2) * (d - 2)
                         : ((CUBIC_A + 2) * d - (CUBIC_A + 3)) * d * d + 1;
}

// The weight's derivative by the fraction.
INLINE realv cubic_slope(realv fraction, int tap) {
    const realv d = tap < 2 ? fraction + (real)(1 - tap) : (real)(tap - 1) - fraction;
    const realv by_distance =
        IS_OUTER(tap) ? CUBIC_A * (d - 2) * (3 * d - 4) : (3 * (CUBIC_A + 2) * d - 2 * (CUBIC_A + 3)) * d;
    return tap < 2 ? by_distance : -by_distance;
}
