// For stage.cl: a tile as [k][mn], from which outer_products.cl reads vectors along MN. The padding, and the
// slabs of 8 k, put any 32 neighbours' writes in different banks. Here k counts words.
//
// The work-item `id` has the pieces at (FIRST_K + j * K_STRIDE, FIRST_MN + i * MN_STRIDE).

#if K_MAJOR
#define MN_STRIDE (GROUP * RUN / DEPTH)
#define K_STRIDE DEPTH
#define FIRST_K (id / (GROUP * 8 / DEPTH) * 8 + id % (8 / RUN) * RUN)
#define FIRST_MN (id % (GROUP * 8 / DEPTH) / (8 / RUN))
#else
#define MN_STRIDE MIN(TILE_MN, MAX(GROUP / DEPTH * RUN, 16))
#define K_STRIDE (GROUP * RUN / MN_STRIDE)
#define FIRST_K (id / (MN_STRIDE / RUN))
#define FIRST_MN (id % (MN_STRIDE / RUN) * RUN)
#endif
#define RUN_IS_VECTOR (!K_MAJOR && RUN == 4)

enum {
    SIDE(PITCH) = TILE_MN + (K_MAJOR ? TILE_MN > 4 ? 4 : 0 : (MN_STRIDE - TILE_MN) & 31),
    SIDE(VECTORS) = DEPTH * SIDE(PITCH) / 4,
};

INLINE uint SIDE(vector_at)(uint k, uint mn) { return k * (SIDE(PITCH) / 4) + mn / 4; }

// Word w of the piece at (k, mn).
INLINE uint SIDE(word_at)(uint k, uint mn, int w) {
    return k * SIDE(PITCH) + mn + w * (K_MAJOR ? SIDE(PITCH) : 1);
}
