// GPU: the GEMM core's main loop. A group computes a TILE_M x TILE_N tile. While one step of TILE_K is
// multiplied out of local memory, the next is fetched into registers and then stored to the other buffer: one
// barrier a step. In the end each work-item has ITEM_M x ITEM_N results. Its rows and columns come in fours,
// interleaved with its neighbours', so that neighbours write neighbouring memory. VEC_SIZE is 4.
//
// Operands lie in local memory as `real` or, if PACKED is 2, as they are stored. MMA chooses the inner loop,
// fragments.cl or outer_products.cl. Each provides
//   Accumulator, clear            a work-item's sums, wherever the loop keeps them
//   multiply_step                 adds the product of two tiles in local memory
//   collect                       gives each work-item its results, through HANDOVER_VECTORS of local memory
//   DECLARE_WORKSPACE             declares `exchange`

#define DEPTH (TILE_K / PACKED)  // of a step, in words
#define ITEMS_ACROSS (TILE_N / ITEM_N)
#define ITEMS_DOWN (TILE_M / ITEM_M)
#define VECTORS (ITEM_N / 4)
#define ROW_RUN MIN(ITEM_M, 4)
#define ROW_OF(i) (down * ROW_RUN + (i) / ROW_RUN * ITEMS_DOWN * ROW_RUN + (i) % ROW_RUN)
#define VECTOR_OF(v) ((v) * ITEMS_ACROSS + across)
#define EACH_ROW(i) EACH(i, ITEM_M)
#define EACH_VECTOR(v) EACH(v, VECTORS)
#define ACROSS ((uint)get_local_id(0) % ITEMS_ACROSS)
#define DOWN ((uint)get_local_id(0) / ITEMS_ACROSS)

#include "gemm/words.cl"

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

#if MMA
#include "gemm/fragments.cl"
#else
#include "gemm/outer_products.cl"
#endif

// After `collect` and a barrier, `tiles` is free for other uses: at least a vector for each work-item.
#define BUFFER_VECTORS (A_VECTORS + B_VECTORS)
#define DECLARE_TILES                                                           \
    __local wordv tiles[MAX(MAX(2 * BUFFER_VECTORS, HANDOVER_VECTORS), GROUP)]; \
    DECLARE_WORKSPACE
#define STORE_STEP(stage_a, stage_b, buffer) \
    A_store_local(stage_a, tiles + (buffer)), B_store_local(stage_b, tiles + (buffer) + A_VECTORS)
#define MULTIPLY_STEP(accumulator, buffer) \
    multiply_step(accumulator, tiles + (buffer), tiles + (buffer) + A_VECTORS, exchange)

// What a step is fetched from.
#define SOURCES                                                                    \
    A_Stage *stage_a, const __global T *a, const CAT(A_LOADER, _layout) *layout_a, \
    B_Stage *stage_b, const __global T *b, const CAT(B_LOADER, _layout) *layout_b

// From k = `first` on. If it `is_ragged`, a constant, all below k = `lowest` counts as 0.
INLINE void fetch_step(SOURCES, int first, const bool is_ragged, int lowest) {
#define FETCH_OPERANDS(are_wide, is_aligned)                                                            \
    if ((A_WIDTH > 1) == are_wide) A_fetch(stage_a, a, layout_a, first, is_ragged, lowest, is_aligned); \
    if ((B_WIDTH > 1) == are_wide) B_fetch(stage_b, b, layout_b, first, is_ragged, lowest, is_aligned)
    if (IS_ALIGNED(a, A_WIDTH) & IS_ALIGNED(b, B_WIDTH)) {
        FETCH_OPERANDS(true, true);
    } else {
        FETCH_OPERANDS(true, false);
    }
    FETCH_OPERANDS(false, true);
}

// The sums over k from `begin` to `end`, for stages that have begun. The steps end at `end`, so only the
// first can be ragged, and that is fetched before the loop.
INLINE void multiply_tile(realv sum[ITEM_M][VECTORS], SOURCES, int begin, int end, __local wordv *tiles,
                          __local uint *exchange) {
    int k = begin - ((begin - end) & (TILE_K - 1));
    if (begin < end) fetch_step(stage_a, a, layout_a, stage_b, b, layout_b, k, true, begin);
    Accumulator accumulator;
    clear(accumulator);
    NO_UNROLL for (int buffer = 0; k < end; buffer ^= BUFFER_VECTORS) {
        STORE_STEP(stage_a, stage_b, buffer);
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((k += TILE_K) < end) fetch_step(stage_a, a, layout_a, stage_b, b, layout_b, k, false, begin);
        MULTIPLY_STEP(accumulator, buffer);
    }
    collect(sum, accumulator, tiles);
}
