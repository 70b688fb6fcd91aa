// GPU: a work-item's arithmetic for one word of K, with multiply-adds or, where a word holds two halves, with
// packed dot products. The GEMM core and attention share it. It follows words.cl.

// Mesa reads the operands of all the k that it unrolls before the first product, into registers.
#ifdef RUSTICL
#define K_RUN(depth, sums) MIN(depth, 128 / (sums))
#else
#define K_RUN(depth, sums) (depth)
#endif
#define EACH_K(k, depth, sums)                                                          \
    UNROLL for (int run = 0; run < (depth); run += K_RUN(depth, sums) + UNSEEN_ZERO)    \
        UNROLL for (int done = 0, k = run; done < K_RUN(depth, sums); done++, k++)

#if PACKED == 2
#include "include/dot2.cl"
INLINE realv multiply_add(word a, wordv b, realv sum) {
    return (realv)(dot2(a, b.x, sum.x), dot2(a, b.y, sum.y), dot2(a, b.z, sum.z), dot2(a, b.w, sum.w));
}
#else
#define multiply_add(a, b, sum) ((a) * (b) + (sum))
#endif

// `sum` is [4 * quads][vectors]. Four rows of A at a time, as a vector: NVIDIA's compiler then needs fewer
// registers, and runs a third faster.
INLINE void add_outer_product(realv *sum, const __local wordv *a, const int quads, const int quad_distance,
                              const wordv *row, const int vectors) {
    EACH(quad, quads) {
        const wordv four = a[quad * quad_distance];
        EACH(v, vectors) {
            realv *own = sum + 4 * quad * vectors + v;
            own[0] = multiply_add(four.x, row[v], own[0]);
            own[vectors] = multiply_add(four.y, row[v], own[vectors]);
            own[2 * vectors] = multiply_add(four.z, row[v], own[2 * vectors]);
            own[3 * vectors] = multiply_add(four.w, row[v], own[3 * vectors]);
        }
    }
}
