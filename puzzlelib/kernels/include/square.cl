// Transposing VEC_SIZE vectors in registers.

#if VEC_SIZE == 8 && defined(__AVX2__)
// Two rounds within the halves of registers, where shuffles are cheap, and one that exchanges halves.
INLINE void transpose_square(realv *square) {
    EACH(round, 3) {
        const int gap = round == 0 ? 2 : round == 1 ? 1 : 4;
        EACH(i, VEC_SIZE) if (!(i & gap)) {
            const realv a = square[i], b = square[i + gap];
            square[i] = round < 2 ? __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13)
                                  : __builtin_shufflevector(a, b, 0, 1, 2, 3, 8, 9, 10, 11);
            square[i + gap] = round < 2 ? __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15)
                                        : __builtin_shufflevector(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
#if REAL_BYTES == 4
            __asm__("" : "+x"(square[i]), "+x"(square[i + gap]));
#endif
        }
    }
}
#else
// Each round rotates the bits of (row, component) by one.
INLINE void transpose_square(realv *square) {
    UNROLL for (int width = VEC_SIZE; width > 1; width >>= 1) {
        realv before[VEC_SIZE];
        UNROLL for (int i = 0; i < VEC_SIZE; i++) before[i] = square[i];
        UNROLL for (int i = 0; i < VEC_SIZE; i++) {
            const realv upper = before[2 * i % VEC_SIZE], lower = before[2 * i % VEC_SIZE + 1];
            square[i] = i < VEC_SIZE / 2 ? (realv)(upper.even, lower.even) : (realv)(upper.odd, lower.odd);
#if defined(__AVX512F__) && VEC_SIZE * REAL_BYTES == 64
            __asm__("" : "+v"(square[i]));  // LLVM would merge the rounds into twice as many shuffles
#endif
        }
    }
}
#endif
