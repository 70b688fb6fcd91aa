// GPU: moves one operand's share of a step from its loader, through registers, to local memory. Included once
// for A and once for B, with
//   SIDE(name)  the name with that operand's prefix
//   LOADER(name), K_MAJOR, TILE_MN  its loader's names, its orientation, and TILE_M or TILE_N
//
// Local memory holds words, each of PACKED consecutive k. A work-item moves pieces of RUN words along the
// fast axis, and its neighbours the next ones. It has several mn and, if the group is large enough, one k: so
// few cursors are computed for each step. The inner loop's layout says which pieces are whose.
//
// No fetch tests a bound. Lines past the edge repeat the last one, and give sums that nobody stores.

#define WIDTH SIDE(WIDTH)                                 // the elements of a fetch
#define RUN (K_MAJOR ? CEIL_DIV(WIDTH, PACKED) : WIDTH)
#define FETCHES (K_MAJOR && WIDTH > 1 ? 1 : PACKED)       // of a piece: one for each k of its words, or one

#if MMA
#include "gemm/chunk_layout.cl"
#else
#include "gemm/row_layout.cl"
#endif

#if K_MAJOR
#define LOCATE_MN LOADER(_locate_slow)
#define LOCATE_K LOADER(_locate_fast)
#define FAST_FIRST(mn, k) k, mn
#else
#define LOCATE_MN LOADER(_locate_fast)
#define LOCATE_K LOADER(_locate_slow)
#define FAST_FIRST(mn, k) mn, k
#endif

#if TILE_MN % MN_STRIDE != 0 || DEPTH % K_STRIDE != 0
#error "the group does not divide this tile"
#endif

enum { SIDE(OWN_MN) = TILE_MN / MN_STRIDE, SIDE(OWN_K) = DEPTH / K_STRIDE };

typedef struct {
    LOADER(_cursor) mn[SIDE(OWN_MN)];
    CAT(Bits, WIDTH) value[SIDE(OWN_K)][FETCHES][SIDE(OWN_MN)];
} SIDE(Stage);

// For the tile from line `first` on, of `count` lines in all.
INLINE void SIDE(begin)(SIDE(Stage) *stage, const LOADER(_layout) *layout, int first, int count) {
    const uint id = get_local_id(0);
    EACH(i, SIDE(OWN_MN)) {
        const int mn = MIN(first + (int)FIRST_MN + i * MN_STRIDE, count - (K_MAJOR ? 1 : WIDTH));
        LOADER(_set)(&stage->mn[i], LOCATE_MN(layout, mn));
    }
}

INLINE void SIDE(fetch)(SIDE(Stage) *stage, const __global T *p, const LOADER(_layout) *layout, int first,
                        const bool is_ragged, int lowest, const bool is_aligned) {
    const uint id = get_local_id(0);
    EACH(j, SIDE(OWN_K)) EACH(f, FETCHES) {
        const int k = first + (FIRST_K + j * K_STRIDE) * PACKED + f;
        const LOADER(_cursor) at = LOCATE_K(layout, is_ragged ? MAX(k, lowest) : k);
        EACH(i, SIDE(OWN_MN)) {
            const bool has = (!is_ragged || k >= lowest) & LOADER(_has)(layout, FAST_FIRST(stage->mn[i], at));
            const __global T *from = LOADER(_address)(p, layout, FAST_FIRST(stage->mn[i], at));
            stage->value[j][f][i] = has ? CAT(fetch_, WIDTH)(from, is_aligned) : (CAT(Bits, WIDTH))(0);
        }
    }
}

INLINE void SIDE(store_local)(const SIDE(Stage) *stage, __local wordv *tile) {
    const uint id = get_local_id(0);
    EACH(j, SIDE(OWN_K)) EACH(i, SIDE(OWN_MN)) {
        word words[MAX(RUN, 4)];
#if PACKED == 1
        CAT(widen_, WIDTH)(words, stage->value[j][0][i]);
#elif FETCHES == 1
        CAT(split_, WIDTH)(words, stage->value[j][0][i]);
#else
        CAT(pair_, WIDTH)(words, stage->value[j][0][i], stage->value[j][1][i]);
#endif
        const uint k = FIRST_K + j * K_STRIDE, mn = FIRST_MN + i * MN_STRIDE;
        if (RUN_IS_VECTOR) {
            tile[SIDE(vector_at)(k, mn)] = (wordv)(words[0], words[1], words[2], words[3]);
        } else EACH(w, RUN) {
            ((__local word *)tile)[SIDE(word_at)(k, mn, w)] = words[w];
        }
    }
}

#undef SIDE
#undef LOADER
#undef K_MAJOR
#undef TILE_MN
#undef WIDTH
#undef RUN
#undef FETCHES
#undef FIRST_K
#undef FIRST_MN
#undef MN_STRIDE
#undef K_STRIDE
#undef RUN_IS_VECTOR
#undef LOCATE_MN
#undef LOCATE_K
#undef FAST_FIRST
