// Arithmetic and nothing else, to measure a device's peak: CHAINS independent chains of multiply-adds,
// enough to fill every pipeline.

KERNEL multiply_adds(TENSOR(T, x), TENSOR(T, y), const int rounds) {
    const int at = get_global_id(0) * VEC_SIZE;
    const realv factor = LOAD(T, x + x_offset + at, 1, FULL_MASK);
    realv chain[CHAINS];
    UNROLL for (int c = 0; c < CHAINS; c++) chain[c] = (realv)(c);
    NO_UNROLL for (int round = 0; round < rounds; round++) {
        UNROLL for (int i = 0; i < STEPS * CHAINS; i++) chain[i % CHAINS] += chain[i % CHAINS] * factor;
    }
    realv sum = ZERO;
    UNROLL for (int c = 0; c < CHAINS; c++) sum += chain[c];
    STORE(T, y + y_offset + at, 1, FULL_MASK, sum);
}
