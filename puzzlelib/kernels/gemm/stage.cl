// GPU: moves one operand's share of a step from its loader, through registers, to local memory, where it
// lies as [depth][line]. Included once for A and once for B, with
//   SIDE(name)  the name with that operand's prefix
//   LOADER(name), DEPTH_FAST, LINES  its loader's names, its orientation and the tile's lines
//
// Neighbours follow the fast axis. A work-item has several lines and, unless the group is too small to read
// 64 bytes of lines together, one depth: so only one cursor is computed for each step. The padding and the
// 8-deep slabs put any 32 neighbours' writes in different banks.

#if SIDE(WIDTH) == 4 && LINES * STEP_DEPTH >= 4 * GROUP
#define WIDTH 4
#else
#define WIDTH 1
#endif

#if DEPTH_FAST
#define SLAB_ITEMS (GROUP / (STEP_DEPTH / 8))
#define OWN_DEPTH (id / SLAB_ITEMS * 8 + id % (8 / WIDTH) * WIDTH)
#define OWN_LINE (id % SLAB_ITEMS / (8 / WIDTH))
#define LINE_HOP (SLAB_ITEMS / (8 / WIDTH))
#define DEPTH_HOP STEP_DEPTH
#define PADDING (LINES > 4 ? 4 : 0)
#define LINE_CURSOR(name) LOADER(name##_slow)
#define DEPTH_CURSOR(name) LOADER(name##_fast)
#define IN_ORDER(line, depth) depth, line
#else
#define LINE_HOP MIN(LINES, MAX(GROUP / STEP_DEPTH * WIDTH, 16))
#define DEPTH_HOP (GROUP * WIDTH / LINE_HOP)
#define OWN_DEPTH (id / (LINE_HOP / WIDTH))
#define OWN_LINE (id % (LINE_HOP / WIDTH) * WIDTH)
#define PADDING ((LINE_HOP - LINES) & 31)
#define LINE_CURSOR(name) LOADER(name##_fast)
#define DEPTH_CURSOR(name) LOADER(name##_slow)
#define IN_ORDER(line, depth) line, depth
#endif

enum {
    SIDE(PITCH) = LINES + PADDING,
    SIDE(OWN_LINES) = LINES / LINE_HOP,
    SIDE(OWN_DEPTHS) = STEP_DEPTH / DEPTH_HOP,
};

#define EACH_OWN_DEPTH(d) UNROLL for (int d = 0; d < SIDE(OWN_DEPTHS); d++)
#define EACH_OWN_LINE(i) UNROLL for (int i = 0; i < SIDE(OWN_LINES); i++)

typedef struct {
    LINE_CURSOR() line[SIDE(OWN_LINES)];
#if WIDTH == 4
    stored4 value[SIDE(OWN_DEPTHS)][SIDE(OWN_LINES)];
#else
    stored value[SIDE(OWN_DEPTHS)][SIDE(OWN_LINES)];
#endif
} SIDE(Stage);

INLINE void SIDE(begin)(SIDE(Stage) *stage, const LOADER(_layout) *layout, int first_line) {
    const uint id = get_local_id(0);
    EACH_OWN_LINE(i)
        LOADER(_set)(&stage->line[i], LINE_CURSOR(_locate)(layout, first_line + OWN_LINE + i * LINE_HOP));
}

INLINE void SIDE(fetch)(SIDE(Stage) *stage, const __global T *p, const LOADER(_layout) *layout, int k) {
    const uint id = get_local_id(0);
    EACH_OWN_DEPTH(d) {
        const DEPTH_CURSOR() depth = DEPTH_CURSOR(_locate)(layout, k + OWN_DEPTH + d * DEPTH_HOP);
#if WIDTH == 4
        EACH_OWN_LINE(i) stage->value[d][i] = LOADER(_fetch4)(p, layout, IN_ORDER(stage->line[i], depth));
#else
        EACH_OWN_LINE(i) stage->value[d][i] = LOADER(_fetch)(p, layout, IN_ORDER(stage->line[i], depth));
#endif
    }
}

INLINE void SIDE(publish)(const SIDE(Stage) *stage, __local real *tile) {
    const uint id = get_local_id(0);
    EACH_OWN_DEPTH(d) EACH_OWN_LINE(i) {
        __local real *to = tile + (OWN_DEPTH + d * DEPTH_HOP) * SIDE(PITCH) + OWN_LINE + i * LINE_HOP;
#if WIDTH == 1
        *to = widen(stage->value[d][i]);
#elif DEPTH_FAST
        const realv four = widen4(stage->value[d][i]);
        to[0] = four.x, to[SIDE(PITCH)] = four.y, to[2 * SIDE(PITCH)] = four.z, to[3 * SIDE(PITCH)] = four.w;
#else
        *(__local realv *)to = widen4(stage->value[d][i]);
#endif
    }
}

#if LINES % LINE_HOP != 0 || STEP_DEPTH % DEPTH_HOP != 0
#error "the group does not divide this tile"
#endif

#undef SIDE
#undef LOADER
#undef DEPTH_FAST
#undef LINES
#undef WIDTH
#undef SLAB_ITEMS
#undef OWN_DEPTH
#undef OWN_LINE
#undef LINE_HOP
#undef PADDING
#undef LINE_CURSOR
#undef DEPTH_CURSOR
#undef IN_ORDER
#undef DEPTH_HOP
#undef EACH_OWN_DEPTH
#undef EACH_OWN_LINE
