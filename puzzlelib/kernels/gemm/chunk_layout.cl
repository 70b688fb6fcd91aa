// For stage.cl: a tile as [k / 4][mn][k % 4], whose vectors are the chunks of include/matrix.cl. Here k
// counts words. The chunks of 8 neighbouring lines fill all banks, in any order. They are swizzled among
// themselves, which spreads the writes too, and needs no padding.
//
// The work-item `id` has the pieces at (FIRST_K + j * K_STRIDE, FIRST_MN + i * MN_STRIDE).

#if K_MAJOR
#define MN_STRIDE (GROUP * RUN / DEPTH)
#define K_STRIDE DEPTH
#define FIRST_K (id % (DEPTH / RUN) * RUN)
#define FIRST_MN (id / (DEPTH / RUN))
#else
#define NEIGHBOURS MIN(RUN == 1 ? 16 : 8, TILE_MN / RUN)  // along MN, who read 32 bytes or more together
#define MN_STRIDE (GROUP / K_STRIDE * RUN)
#define K_STRIDE MIN(DEPTH, GROUP / NEIGHBOURS)
#define FIRST_K (id / NEIGHBOURS % K_STRIDE)
#define FIRST_MN ((id % NEIGHBOURS + id / (NEIGHBOURS * K_STRIDE) * NEIGHBOURS) * RUN)
#endif
#define RUN_IS_VECTOR (K_MAJOR && RUN == 4)

enum { SIDE(VECTORS) = DEPTH * TILE_MN / 4 };

// Of the chunk that holds (k, mn). Lines that are SIDE(PERIOD) apart are swizzled alike.
enum { SIDE(PERIOD) = K_MAJOR ? 8 : 8 * RUN };
INLINE uint SIDE(vector_at)(uint k, uint mn) {
    return k / 4 * TILE_MN + (mn ^ (K_MAJOR ? k / 4 * (32 / DEPTH) : mn / 8 % RUN));
}

// Word w of the piece at (k, mn).
INLINE uint SIDE(word_at)(uint k, uint mn, int w) {
    return K_MAJOR ? SIDE(vector_at)(k, mn) * 4 + k % 4 + w : (SIDE(vector_at)(k, mn) * 4 + k % 4) ^ w * 4;
}
