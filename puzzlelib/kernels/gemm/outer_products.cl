// GPU: the inner loop in which each work-item adds outer products to its own results, with multiply-adds or,
// where a word holds two halves, with packed dot products. tile.cl states what an inner loop provides.

// Flat, since Mesa drops what is indexed past the end of an inner array.
typedef realv Accumulator[ITEM_M * VECTORS];

#define HANDOVER_VECTORS 0
#define DECLARE_WORKSPACE __local uint *const exchange = 0

#include "gemm/outer_product.cl"

INLINE void clear(Accumulator sum) { EACH(i, ITEM_M * VECTORS) sum[i] = ZERO; }

INLINE void multiply_step(Accumulator sum, const __local wordv *a, const __local wordv *b,
                          __local uint *exchange) {
    const uint across = ACROSS, down = DOWN;
    EACH_K(k, DEPTH, ITEM_M * ITEM_N) {
        wordv row[VECTORS];
        EACH_VECTOR(v) row[v] = (b + across)[k * (B_PITCH / 4) + v * ITEMS_ACROSS];
#if ITEM_M == 1
        EACH_VECTOR(v) sum[v] = multiply_add(((__local word *)a + down)[k * A_PITCH], row[v], sum[v]);
#else
        add_outer_product(sum, a + down + k * (A_PITCH / 4), ITEM_M / 4, ITEMS_DOWN, row, VECTORS);
#endif
    }
}

INLINE void collect(realv sum[ITEM_M][VECTORS], Accumulator own, __local wordv *tiles) {
    EACH_ROW(i) EACH_VECTOR(v) sum[i][v] = own[i * VECTORS + v];
}
