// GPU: the inner loop in which each work-item adds outer products to its own results, with multiply-adds or,
// where a word holds two halves, with packed dot products. tile.cl states what an inner loop provides.

typedef realv Accumulator[ITEM_M][VECTORS];

#define HANDOVER_VECTORS 0
#define DECLARE_WORKSPACE __local uint *const exchange = 0

// Mesa reads the operands of all the k that it unrolls before the first product, into registers.
#ifdef RUSTICL
#define K_RUN MIN(DEPTH, 128 / (ITEM_M * ITEM_N))
#else
#define K_RUN DEPTH
#endif

#if PACKED == 2
#include "include/dot2.cl"
INLINE realv multiply_add(word a, wordv b, realv sum) {
    return (realv)(dot2(a, b.x, sum.x), dot2(a, b.y, sum.y), dot2(a, b.z, sum.z), dot2(a, b.w, sum.w));
}
#else
#define multiply_add(a, b, sum) ((a) * (b) + (sum))
#endif

INLINE void clear(Accumulator sum) { EACH_ROW(i) EACH_VECTOR(v) sum[i][v] = ZERO; }

// Four rows of A at a time, as a vector: NVIDIA's compiler then needs fewer registers, and runs a third faster.
INLINE void multiply_step(Accumulator sum, const __local wordv *a, const __local wordv *b,
                          __local uint *exchange) {
    const uint across = ACROSS, down = DOWN;
    UNROLL for (int first = 0; first < DEPTH; first += K_RUN + UNSEEN_ZERO) EACH(next, K_RUN) {
        const int k = first + next;
        wordv row[VECTORS];
        EACH_VECTOR(v) row[v] = (b + across)[k * (B_PITCH / 4) + v * ITEMS_ACROSS];
#if ITEM_M == 1
        EACH_VECTOR(v) sum[0][v] = multiply_add(((__local word *)a + down)[k * A_PITCH], row[v], sum[0][v]);
#else
        EACH(quad, ITEM_M / 4) {
            const wordv four = (a + down)[k * (A_PITCH / 4) + quad * ITEMS_DOWN];
            EACH_VECTOR(v) {
                sum[4 * quad][v] = multiply_add(four.x, row[v], sum[4 * quad][v]);
                sum[4 * quad + 1][v] = multiply_add(four.y, row[v], sum[4 * quad + 1][v]);
                sum[4 * quad + 2][v] = multiply_add(four.z, row[v], sum[4 * quad + 2][v]);
                sum[4 * quad + 3][v] = multiply_add(four.w, row[v], sum[4 * quad + 3][v]);
            }
        }
#endif
    }
}

INLINE void collect(realv sum[ITEM_M][VECTORS], Accumulator own, __local wordv *tiles) {
    EACH_ROW(i) EACH_VECTOR(v) sum[i][v] = own[i][v];
}
