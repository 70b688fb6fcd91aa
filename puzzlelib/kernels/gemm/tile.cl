// GPU: the GEMM core's main loop. A group computes a TILE_M x TILE_N tile, and each work-item ITEM_M x ITEM_N
// of it in registers. While one step of TILE_K is multiplied out of local memory, the next is fetched into
// registers and then stored to the other buffer: one barrier a step.
//
// A work-item's rows and columns come in fours, interleaved with its neighbours', so that local reads are
// 16 bytes wide and free of bank conflicts, and neighbours write neighbouring memory. VEC_SIZE is 4.

#define SIDE(name) A_##name
#define LOADER(name) CAT(A_LOADER, name)
#define K_MAJOR A_K_MAJOR
#define TILE_MN TILE_M
#include "gemm/stage.cl"

#define SIDE(name) B_##name
#define LOADER(name) CAT(B_LOADER, name)
#define K_MAJOR B_K_MAJOR
#define TILE_MN TILE_N
#include "gemm/stage.cl"

#define ITEMS_ACROSS (TILE_N / ITEM_N)
#define ITEMS_DOWN (TILE_M / ITEM_M)
#define VECTORS (ITEM_N / 4)
#define ROW_RUN MIN(ITEM_M, 4)
#define ROW_DISTANCE(i) ((i) / ROW_RUN * ITEMS_DOWN * ROW_RUN + (i) % ROW_RUN)
#define ROW_OF(i) (down * ROW_RUN + ROW_DISTANCE(i))
#define VECTOR_OF(v) ((v) * ITEMS_ACROSS + across)
#define EACH_ROW(i) EACH(i, ITEM_M)
#define EACH_VECTOR(v) EACH(v, VECTORS)
#define ACROSS ((uint)get_local_id(0) % ITEMS_ACROSS)
#define DOWN ((uint)get_local_id(0) / ITEMS_ACROSS)

typedef realv A_Tile[TILE_K * A_PITCH / 4], B_Tile[TILE_K * B_PITCH / 4];
#define DECLARE_TILES __local A_Tile tile_a[2]; __local B_Tile tile_b[2]

// Mesa reads the operands of all the k that it unrolls before the first product, into registers.
#ifdef RUSTICL
#define K_RUN MIN(TILE_K, 128 / (ITEM_M * ITEM_N))
#else
#define K_RUN TILE_K
#endif

INLINE void multiply_step(realv sum[ITEM_M][VECTORS], const __local realv *a, const __local realv *b) {
    const __local real *own_a = (const __local real *)a + DOWN * ROW_RUN;
    const __local realv *own_b = b + ACROSS;
    UNROLL for (int first = 0; first < TILE_K; first += K_RUN + UNSEEN_ZERO) EACH(next, K_RUN) {
        const int k = first + next;
        realv row[VECTORS];
        EACH_VECTOR(v) row[v] = own_b[k * (B_PITCH / 4) + v * ITEMS_ACROSS];
        EACH_VECTOR(v) EACH_ROW(i) sum[i][v] += own_a[k * A_PITCH + ROW_DISTANCE(i)] * row[v];
    }
}

// The sums over k from `begin` to `end`, for stages that have begun.
INLINE void multiply_tile(realv sum[ITEM_M][VECTORS], A_Stage *stage_a, const __global T *a,
                          const CAT(A_LOADER, _layout) *layout_a, B_Stage *stage_b, const __global T *b,
                          const CAT(B_LOADER, _layout) *layout_b, int begin, int end, __local A_Tile *tile_a,
                          __local B_Tile *tile_b) {
    A_fetch(stage_a, a, layout_a, begin);
    B_fetch(stage_b, b, layout_b, begin);
    EACH_ROW(i) EACH_VECTOR(v) sum[i][v] = ZERO;
    for (int k = begin, buffer = 0; k < end; k += TILE_K, buffer ^= 1) {
        A_store_local(stage_a, (__local real *)tile_a[buffer]);
        B_store_local(stage_b, (__local real *)tile_b[buffer]);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (k + TILE_K < end) {
            A_fetch(stage_a, a, layout_a, k + TILE_K);
            B_fetch(stage_b, b, layout_b, k + TILE_K);
        }
        multiply_step(sum, tile_a[buffer], tile_b[buffer]);
    }
}
