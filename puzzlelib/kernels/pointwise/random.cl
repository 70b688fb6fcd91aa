// Random numbers from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The key is the seed, and the
// counter is (n, 0, stream). Elements come in blocks of 64: element 16 * w + c of block b takes word w of
// n = 16 * b + c. So both schedules give the same values, and each stores whole vectors.
// DISTRIBUTION names the function that turns four words into four values.

// The four words of the counter (low, high, stream). They stay in the low halves of 64-bit components, where
// a CPU multiplies them, so no round shuffles.
INLINE void philox(uintv *word, intv low, intv high, const uint *stream, const uint *seed) {
    VECTOR(ulong) wide[4];
    wide[0] = CONVERT(ulong, REINTERPRET(uint, low)), wide[1] = CONVERT(ulong, REINTERPRET(uint, high));
    wide[2] = stream[0], wide[3] = stream[1];
    uint key0 = seed[0], key1 = seed[1];
    UNROLL for (int round = 0; round < 10; round++, key0 += 0x9e3779b9, key1 += 0xbb67ae85) {
        const VECTOR(ulong) first = (wide[0] & 0xfffffffful) * 0xd2511f53ul;
        const VECTOR(ulong) second = (wide[2] & 0xfffffffful) * 0xcd9e8d57ul;
        wide[0] = second >> 32 ^ wide[1] ^ (ulong)key0;
        wide[1] = second;
        wide[2] = first >> 32 ^ wide[3] ^ (ulong)key1;
        wide[3] = first;
    }
    UNROLL for (int w = 0; w < 4; w++) word[w] = CONVERT(uint, wide[w]);
}

// A multiple of 2^-24 in [0, 1), exact in every arithmetic type.
INLINE realv fraction_of(uintv word) { return CONVERT(real, word >> 8) * (real)0x1p-24f; }

INLINE realv fill_uniform(const uintv *word, int w, real low, real width) {
    return low + width * fraction_of(word[w]);
}

// A multiple of `step`, which is 1 / `steps`.
INLINE realv fill_fractions(const uintv *word, int w, real steps, real step) {
    return floor(fraction_of(word[w]) * steps) * step;
}

// Box and Muller's transform of a pair of words.
INLINE realv fill_normal(const uintv *word, int w, real mean, real std) {
    const realv radius = sqrt(-2 * log(ONE - fraction_of(word[w & 2])));
    const realv half_turns = 2 * fraction_of(word[w | 1]);
    return mean + std * radius * (w & 1 ? sinpi(half_turns) : cospi(half_turns));
}

INLINE realv dropout(const uintv *word, int w, real probability, real scale) {
    return fraction_of(word[w]) < probability ? ZERO : (realv)(scale);
}

typedef struct {
    uint of[2];  // of a 64-bit number, the low one first
} Words;

#ifdef DRAW_RUN  // the vectors of counters for one work-item
// y = the random value, times x if there is one. WITH_MASK, `kept` says where the value is not 0.
KERNEL draw(TENSOR(T, x), TENSOR(T, y),
#if WITH_MASK
            TENSOR(flag, kept),
#endif
            const real a, const real b, const Words seed, const Words stream, const int size) {
    NO_UNROLL for (int step = 0; step < DRAW_RUN; step++) {
        const int n = (get_global_id(0) * DRAW_RUN + step) * VEC_SIZE, first = n / 16 * 64 + n % 16;
        if (first >= size) return;
        uintv word[4];
        philox(word, n + COMPONENT, (intv)(0), stream.of, seed.of);
        UNROLL for (int w = 0; w < 4; w++) {
            const int at = first + 16 * w;
            const uint mask = prefix_mask(size - at);
            const realv value = DISTRIBUTION(word, w, a, b);
            STORE(T, y + y_offset + at, 1, mask, x ? value * LOAD(T, x + x_offset + at, 1, mask) : value);
#if WITH_MASK
            STORE(flag, kept + kept_offset + at, 1, mask, value);
#endif
        }
    }
}
#endif
