// GPU: the inner loop on matrix instructions. tile.cl states what an inner loop provides.
//
// A block is the part of the tile in which each work-item has 4 x 4 results. Each sub-group sums an equal
// share of every block. So the sums can go to their work-items a block at a time, and need no second set of
// registers, and every family has the same coalesced epilogue.

#include "include/matrix.cl"

#define BLOCK_M (4 * ITEMS_DOWN)
#define BLOCK_N (4 * ITEMS_ACROSS)
#define SHARE_N (MATRIX_LANES == 64 || ITEM_M >= ITEM_N ? 2 : 1)  // in fragments
#define SHARE_M (MATRIX_LANES / 16 / SHARE_N)
#define WAVES_ACROSS (BLOCK_N / (16 * SHARE_N))
#define FIRST_ROW (WAVE / WAVES_ACROSS * 16 * SHARE_M)
#define FIRST_COLUMN (WAVE % WAVES_ACROSS * 16 * SHARE_N)
#define FRAGMENTS_M (ITEM_M / 4 * SHARE_M)
#define FRAGMENTS_N (VECTORS * SHARE_N)

typedef Sums Accumulator[FRAGMENTS_M][FRAGMENTS_N];

#define HANDOVER_PITCH (BLOCK_N + 8)
#define HANDOVER_VECTORS (BLOCK_M * HANDOVER_PITCH / 4)
#define DECLARE_WORKSPACE DECLARE_EXCHANGE(exchange)

INLINE void clear(Accumulator sums) { EACH(i, FRAGMENTS_M) EACH(j, FRAGMENTS_N) sums[i][j] = (Sums)(0); }

// Of the constant `distance`, as much as the swizzle allows goes into the instruction's offset.
#define CHUNK_OF(side, tile, first, distance, chunk)                                               \
    (tile + side##_vector_at(k + 4 * (chunk), (first) + (distance) % side##_PERIOD) +              \
     (distance) / side##_PERIOD * side##_PERIOD)
#define A_CHUNK(line, chunk) CHUNK_OF(A, a, FIRST_ROW + line, i / SHARE_M * BLOCK_M + i % SHARE_M * 16, chunk)
#define B_CHUNK(line, chunk) \
    CHUNK_OF(B, b, FIRST_COLUMN + line, j / SHARE_N * BLOCK_N + j % SHARE_N * 16, chunk)

INLINE void multiply_step(Accumulator sums, const __local wordv *a, const __local wordv *b,
                          __local uint *exchange) {
    EACH_FRAGMENT(part, TILE_K / 16) {
        const uint k = 8 * part;
        Fragment columns[FRAGMENTS_N];
        EACH_FRAGMENT(j, FRAGMENTS_N) columns[j] = LOAD_FRAGMENT(true, B_CHUNK, exchange);
        EACH_FRAGMENT(i, FRAGMENTS_M) {
            const Fragment rows = LOAD_FRAGMENT(false, A_CHUNK, exchange);
            EACH_FRAGMENT(j, FRAGMENTS_N)
                sums[i][j] = multiply_fragments(rows, columns[j], sums[i][j], exchange);
        }
    }
}

INLINE void collect(realv sum[ITEM_M][VECTORS], Accumulator sums, __local wordv *tiles) {
    __local float *share = (__local float *)tiles + FIRST_ROW * HANDOVER_PITCH + FIRST_COLUMN;
    const __local realv *own = (__local realv *)tiles + DOWN * HANDOVER_PITCH + ACROSS;
    EACH_FRAGMENT(quad, ITEM_M / 4) EACH_FRAGMENT(v, VECTORS) {
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(i, SHARE_M) EACH(j, SHARE_N) {
            float each[MATRIX_SUMS];
            CAT(vstore, MATRIX_SUMS)(sums[quad * SHARE_M + i][v * SHARE_N + j], 0, each);
            EACH(s, MATRIX_SUMS)
                share[(16 * i + SUM_ROW(s)) * HANDOVER_PITCH + 16 * j + SUM_COLUMN(s)] = each[s];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(i, 4) sum[4 * quad + i][v] = own[i * (HANDOVER_PITCH / 4)];
    }
}
