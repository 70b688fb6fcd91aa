// The instructions behind matrix.cl, for any device. Lanes hold what they would hold on the real one, and
// see each other's registers through local memory: two matrices of 16 lines of 8 words for each sub-group.

#define DECLARE_EXCHANGE(name) __local uint name[GROUP / MATRIX_LANES * 256]
#define EACH_FRAGMENT(i, count) NO_UNROLL for (int i = 0; i < (count); i += 1 + UNSEEN_ZERO)

// ldmatrix.x4: each 8 lanes point at the rows of a matrix of 8 x 4 words, and every lane gets a word of each.
INLINE uint4 load_matrices(const __local uint4 *chunk, __local uint *exchange) {
    exchange += WAVE * 256;
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4(*chunk, LANE, exchange);
    barrier(CLK_LOCAL_MEM_FENCE);
    return (uint4)(exchange[LANE], exchange[LANE + 32], exchange[LANE + 64], exchange[LANE + 96]);
}

#define LINE_OF_half(p) vload_half16(0, (const __local half *)(p))
#define LINE_OF_bf16(p) as_float16(convert_uint16(as_ushort16(vload8(0, p))) << 16)
#define PLACE_OF_WORD(is_b, w) (is_b * 128 + WORD_LINE(is_b, w) * 8 + WORD_PAIR(is_b, w))

INLINE Sums multiply_fragments(Fragment a, Fragment b, Sums sums, __local uint *exchange) {
    const bool is_repeated = LANE >= 128 / FRAGMENT_WORDS;  // RDNA3's upper half
    uint words[2][FRAGMENT_WORDS];
#if FRAGMENT_WORDS == 2  // PoCL 3 loses what vstore2 writes here
    words[0][0] = a.x, words[0][1] = a.y, words[1][0] = b.x, words[1][1] = b.y;
#else
    CAT(vstore, FRAGMENT_WORDS)(a, 0, words[0]);
    CAT(vstore, FRAGMENT_WORDS)(b, 0, words[1]);
#endif
    exchange += WAVE * 256;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!is_repeated) EACH(is_b, 2) EACH(w, FRAGMENT_WORDS) exchange[PLACE_OF_WORD(is_b, w)] = words[is_b][w];
    barrier(CLK_LOCAL_MEM_FENCE);

    bool agrees = true;
    if (is_repeated) EACH(is_b, 2) EACH(w, FRAGMENT_WORDS)
        agrees &= exchange[PLACE_OF_WORD(is_b, w)] == words[is_b][w];
    float products[MATRIX_SUMS];
    NO_UNROLL for (int i = 0; i < MATRIX_SUMS; i++) {
        const float16 row = CAT(LINE_OF_, T)(exchange + SUM_ROW(i) * 8);
        const float16 terms = row * CAT(LINE_OF_, T)(exchange + 128 + SUM_COLUMN(i) * 8);
        const float4 four = (terms.lo.lo + terms.lo.hi) + (terms.hi.lo + terms.hi.hi);
        products[i] = agrees ? (four.x + four.y) + (four.z + four.w) : NAN;
    }
    return sums + CAT(vload, MATRIX_SUMS)(0, products);
}
