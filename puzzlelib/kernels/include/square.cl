// Transposing LANES vectors in registers.

// Each round rotates the bits of (row, lane) by one.
INLINE void transpose_square(realv *square) {
    UNROLL for (int width = LANES; width > 1; width /= 2) {
        realv before[LANES];
        UNROLL for (int i = 0; i < LANES; i++) before[i] = square[i];
        UNROLL for (int i = 0; i < LANES; i++) {
            const realv upper = before[2 * i % LANES], lower = before[2 * i % LANES + 1];
            square[i] = i < LANES / 2 ? (realv)(upper.even, lower.even) : (realv)(upper.odd, lower.odd);
#if defined(__AVX512F__) && LANES * REAL_BYTES == 64
            __asm__("" : "+v"(square[i]));  // LLVM would merge the rounds into twice as many shuffles
#endif
        }
    }
}
