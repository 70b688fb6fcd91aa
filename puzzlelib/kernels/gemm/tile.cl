// GPU: the GEMM core's arithmetic. A group computes a TILE_ROWS x TILE_COLUMNS tile, and each work-item
// ITEM_ROWS x ITEM_COLUMNS of it in registers. While one step of STEP_DEPTH is multiplied out of local
// memory, the next is fetched into registers and then written to the other buffer: one barrier a step.
//
// A work-item's rows and columns come in fours, interleaved with its neighbours', so that local reads are
// 16 bytes wide and free of bank conflicts, and neighbours write neighbouring memory. VEC_SIZE is 4.

#define SIDE(name) A_##name
#define LOADER(name) CAT(A_LOADER, name)
#define DEPTH_FAST A_DEPTH_FAST
#define LINES TILE_ROWS
#include "gemm/stage.cl"

#define SIDE(name) B_##name
#define LOADER(name) CAT(B_LOADER, name)
#define DEPTH_FAST B_DEPTH_FAST
#define LINES TILE_COLUMNS
#include "gemm/stage.cl"

#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define VECTORS (ITEM_COLUMNS / 4)
#define ROW_RUN MIN(ITEM_ROWS, 4)
#define ROW_HOP(i) ((i) / ROW_RUN * ITEMS_DOWN * ROW_RUN + (i) % ROW_RUN)
#define ROW_OF(i) (down * ROW_RUN + ROW_HOP(i))
#define VECTOR_OF(v) ((v) * ITEMS_ACROSS + across)
#define EACH_ROW(i) UNROLL for (int i = 0; i < ITEM_ROWS; i++)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < VECTORS; v++)
#define ACROSS ((uint)get_local_id(0) % ITEMS_ACROSS)
#define DOWN ((uint)get_local_id(0) / ITEMS_ACROSS)

typedef realv A_Tile[STEP_DEPTH * A_PITCH / 4], B_Tile[STEP_DEPTH * B_PITCH / 4];
#define DECLARE_TILES __local A_Tile tile_a[2]; __local B_Tile tile_b[2]

// Mesa reads the operands of all the depth that it unrolls before the first product, into registers.
#ifdef RUSTICL
#define DEPTH_RUN MIN(STEP_DEPTH, 128 / (ITEM_ROWS * ITEM_COLUMNS))
#else
#define DEPTH_RUN STEP_DEPTH
#endif

INLINE void multiply_step(realv sum[ITEM_ROWS][VECTORS], const __local realv *a, const __local realv *b) {
    const __local real *own_a = (const __local real *)a + DOWN * ROW_RUN;
    const __local realv *own_b = b + ACROSS;
    UNROLL for (int first = 0; first < STEP_DEPTH; first += DEPTH_RUN + UNSEEN_ZERO) EACH(next, DEPTH_RUN) {
        const int d = first + next;
        realv row[VECTORS];
        EACH_VECTOR(v) row[v] = own_b[d * (B_PITCH / 4) + v * ITEMS_ACROSS];
        EACH_VECTOR(v) EACH_ROW(i) sum[i][v] += own_a[d * A_PITCH + ROW_HOP(i)] * row[v];
    }
}

// The sums over the depth from `begin` to `end`, for stages that have begun.
INLINE void multiply_tile(realv sum[ITEM_ROWS][VECTORS], A_Stage *stage_a, const __global T *a,
                          const CAT(A_LOADER, _layout) *layout_a, B_Stage *stage_b, const __global T *b,
                          const CAT(B_LOADER, _layout) *layout_b, int begin, int end, __local A_Tile *tile_a,
                          __local B_Tile *tile_b) {
    A_fetch(stage_a, a, layout_a, begin);
    B_fetch(stage_b, b, layout_b, begin);
    EACH_ROW(i) EACH_VECTOR(v) sum[i][v] = ZERO;
    for (int k = begin, buffer = 0; k < end; k += STEP_DEPTH, buffer ^= 1) {
        A_publish(stage_a, (__local real *)tile_a[buffer]);
        B_publish(stage_b, (__local real *)tile_b[buffer]);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (k + STEP_DEPTH < end) {
            A_fetch(stage_a, a, layout_a, k + STEP_DEPTH);
            B_fetch(stage_b, b, layout_b, k + STEP_DEPTH);
        }
        multiply_step(sum, tile_a[buffer], tile_b[buffer]);
    }
}
