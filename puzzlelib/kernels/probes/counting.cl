// For the check of a driver. The CPU device of Mesa 22 ends every loop once a kernel has taken 65,535 steps.

// The steps that it takes to count up to x, or 0 if that is not finite.
INLINE realv count_up_to(realv x) {
    realv count = ZERO;
    for (realintv below; mask_where(CONVERT(int, below = IS_FINITE(x) & (count < x)));)
        count += below ? ONE : ZERO;
    return count;
}
