// GPU: moves one operand's share of a step from its loader, through registers, to local memory, where it
// lies as [k][mn]. Included once for A and once for B, with
//   SIDE(name)  the name with that operand's prefix
//   LOADER(name), K_MAJOR, TILE_MN  its loader's names, its orientation, and TILE_M or TILE_N
//
// Neighbours follow the fast axis. A work-item has several mn and, unless the group is too small to read
// 64 bytes along MN together, one k: so only one cursor is computed for each step. The padding and the slabs
// of 8 k put any 32 neighbours' writes in different banks.

#if SIDE(WIDTH) == 4 && TILE_MN * TILE_K >= 4 * GROUP
#define WIDTH 4
#else
#define WIDTH 1
#endif

#if K_MAJOR
#define SLAB_ITEMS (GROUP / (TILE_K / 8))
#define FIRST_K (id / SLAB_ITEMS * 8 + id % (8 / WIDTH) * WIDTH)
#define FIRST_MN (id % SLAB_ITEMS / (8 / WIDTH))
#define MN_STRIDE (SLAB_ITEMS / (8 / WIDTH))
#define K_STRIDE TILE_K
#define PADDING (TILE_MN > 4 ? 4 : 0)
#define LOCATE_MN LOADER(_locate_slow)
#define LOCATE_K LOADER(_locate_fast)
#define FAST_FIRST(mn, k) k, mn
#else
#define MN_STRIDE MIN(TILE_MN, MAX(GROUP / TILE_K * WIDTH, 16))
#define K_STRIDE (GROUP * WIDTH / MN_STRIDE)
#define FIRST_K (id / (MN_STRIDE / WIDTH))
#define FIRST_MN (id % (MN_STRIDE / WIDTH) * WIDTH)
#define PADDING ((MN_STRIDE - TILE_MN) & 31)
#define LOCATE_MN LOADER(_locate_fast)
#define LOCATE_K LOADER(_locate_slow)
#define FAST_FIRST(mn, k) mn, k
#endif

enum {
    SIDE(PITCH) = TILE_MN + PADDING,
    SIDE(OWN_MN) = TILE_MN / MN_STRIDE,
    SIDE(OWN_K) = TILE_K / K_STRIDE,
};

typedef struct {
    LOADER(_cursor) mn[SIDE(OWN_MN)];
#if WIDTH == 4
    stored4 value[SIDE(OWN_K)][SIDE(OWN_MN)];
#else
    stored value[SIDE(OWN_K)][SIDE(OWN_MN)];
#endif
} SIDE(Stage);

INLINE void SIDE(begin)(SIDE(Stage) *stage, const LOADER(_layout) *layout, int mn) {
    const uint id = get_local_id(0);
    EACH(i, SIDE(OWN_MN)) LOADER(_set)(&stage->mn[i], LOCATE_MN(layout, mn + FIRST_MN + i * MN_STRIDE));
}

INLINE void SIDE(fetch)(SIDE(Stage) *stage, const __global T *p, const LOADER(_layout) *layout, int k) {
    const uint id = get_local_id(0);
    EACH(j, SIDE(OWN_K)) {
        const LOADER(_cursor) at = LOCATE_K(layout, k + FIRST_K + j * K_STRIDE);
#if WIDTH == 4
        EACH(i, SIDE(OWN_MN)) stage->value[j][i] = LOADER(_fetch4)(p, layout, FAST_FIRST(stage->mn[i], at));
#else
        EACH(i, SIDE(OWN_MN)) stage->value[j][i] = LOADER(_fetch)(p, layout, FAST_FIRST(stage->mn[i], at));
#endif
    }
}

INLINE void SIDE(store_local)(const SIDE(Stage) *stage, __local real *tile) {
    const uint id = get_local_id(0);
    EACH(j, SIDE(OWN_K)) EACH(i, SIDE(OWN_MN)) {
        __local real *to = tile + (FIRST_K + j * K_STRIDE) * SIDE(PITCH) + FIRST_MN + i * MN_STRIDE;
#if WIDTH == 1
        *to = widen(stage->value[j][i]);
#elif K_MAJOR
        const realv four = widen4(stage->value[j][i]);
        to[0] = four.x, to[SIDE(PITCH)] = four.y, to[2 * SIDE(PITCH)] = four.z, to[3 * SIDE(PITCH)] = four.w;
#else
        *(__local realv *)to = widen4(stage->value[j][i]);
#endif
    }
}

#if TILE_MN % MN_STRIDE != 0 || TILE_K % K_STRIDE != 0
#error "the group does not divide this tile"
#endif

#undef SIDE
#undef LOADER
#undef K_MAJOR
#undef TILE_MN
#undef WIDTH
#undef SLAB_ITEMS
#undef FIRST_K
#undef FIRST_MN
#undef MN_STRIDE
#undef K_STRIDE
#undef PADDING
#undef LOCATE_MN
#undef LOCATE_K
#undef FAST_FIRST
