// Resampling with large windows, or distant ones: components run along the window of one pixel that is
// written. On a GPU a segment of the work-group shares the window. If windows are few, several segments split
// each, and a second kernel merges their results.

#include "include/collectives.cl"

#undef PLANES
#define PLANES WINDOW_PLANES

typedef struct {
    int units;         // the pixels written, of all blocks of planes
    int segment_bits;  // log2 of the work-items of a segment
    int column_bits;   // log2 of the work-items, of all splits, that lie side by side along a row
    int split_bits;
    Divisor pixels;
} Partition;

#define HALVES(a, b, part) \
    ((State){(realv)(a.value.part, b.value.part), (realintv)(a.pixel.part, b.pixel.part)})

// The merged pairs of components of a, then those of b.
INLINE State merge_pairs(State a, State b) { return merge(HALVES(a, b, even), HALVES(a, b, odd)); }

// Component c is the state of all components of plane c.
INLINE State merge_components(const State *planes) {
    State state = merge_pairs(merge_pairs(planes[0], planes[1]), merge_pairs(planes[2], planes[3]));
    UNROLL for (int width = VEC_SIZE; width > PLANES; width >>= 1)
        set_state(&state, merge_pairs(state, state));
    return state;
}

// Leaves the state of a segment of `size` with its first work-item. The whole group must reach it.
#if MAXIMUM
#define STATE_FIELDS(X, a, b) X(a.value, b.value); X(a.pixel, b.pixel);
#define MERGE_SEGMENT(state, size) \
    __local State shared[GROUP];   \
    GROUP_REDUCE(State, STATE_FIELDS, merge, state, size, 1, shared)
#else
#define MERGE_SEGMENT(state, size) \
    __local realv shared[GROUP];   \
    GROUP_REDUCE(realv, PLAIN, PLUS, state.value, size, 1, shared)
#endif

// One work-item's share of a window.
INLINE State reduce_window(const __global T *from, const Rule *r, const Grid *g, const Partition *p,
                           int unit, int rank) {
    int index[3];
    Range range[3];
    EACH(axis, 3) index[axis] = divmod(&unit, r->to[axis]);
    // Mesa would not unroll a loop around these, which have loops inside.
    set_range(&range[0], range_of(r, g, 0, index[0]));
    set_range(&range[1], range_of(r, g, 1, index[1]));
    set_range(&range[2], range_of(r, g, 2, index[2]));
    const int across = GPU ? 1 << p->column_bits : 1;
    const int down = GPU ? 1 << (p->segment_bits + p->split_bits - p->column_bits) : 1;
    const int height = LENGTH(range[1]), rows = height * LENGTH(range[2]);
    const int corner =
        (range[2].begin * r->from[1].value + range[1].begin) * r->from[0].value + range[0].begin;

    State planes[PLANES];
    EACH_PLANE(c) set_state(&planes[c], start((intv)(corner)));
    for (int row = rank >> p->column_bits; row < rows; row += down) {
        const int layer = r->rank > 2 ? row / height : 0;
        const int z = range[2].begin + layer, y = range[1].begin + row - layer * height;
        const realv weight_of_row =
            weight_of(r, g, 2, (intv)(index[2]), (intv)(z)) * weight_of(r, g, 1, (intv)(index[1]), (intv)(y));
        const int first = range[0].begin + (rank & (across - 1)) * VEC_SIZE;
        for (int x = first; x < range[0].end; x += across * VEC_SIZE) {
            const uint mask = prefix_mask(range[0].end - x);
            const intv columns = MIN(x + COMPONENT, (intv)(range[0].end - 1));
            const realv weight = weight_of_row * weight_of(r, g, 0, (intv)(index[0]), columns);
            const int pixel = (z * r->from[1].value + y) * r->from[0].value + x;
            EACH_PLANE(c) {
                const realv value = LOAD(T, from + PLANE(r, unit, c) * r->from_pixels + pixel, 1, mask);
                const realv inside = MAXIMUM ? is_in(mask) ? value : NOTHING : value;
                set_state(&planes[c], take(planes[c], inside, weight, pixel + COMPONENT));
            }
        }
    }
    State state = merge_components(planes);
    if (AVERAGES) state.value /= (real)(rows * LENGTH(range[0]));
    return state;
}

INLINE void put_planes(__global T *to, __global int *chosen, const Rule *r, const Partition *p, int unit,
                       State state) {
    const int pixel = divmod(&unit, p->pixels);
    const uint planes = prefix_mask(PLANES) & mask_where(unit + COMPONENT * BLOCKS(r) < r->planes);
    put(to, chosen, unit * r->to_pixels + pixel, BLOCKS(r) * r->to_pixels, planes, state);
}

// The values of a split's result, which its pixels follow.
#define PARTIAL(split) ((__global realv *)(partials + partials_offset) + (split) * (1 + MAXIMUM))

KERNEL resample_windows(TENSOR(T, from), TENSOR(T, to), TENSOR(int, chosen), TENSOR(real, partials),
                        const Grid g, const Rule r, const Partition p) {
    SEEK(from), SEEK(to), SEEK(chosen);
    const int id = get_global_id(0), size = 1 << p.segment_bits, rank = id & (size - 1);
    const int unit = id >> (p.segment_bits + p.split_bits);
    State state = start((intv)(0));
    if (unit < p.units)
        set_state(&state, reduce_window(from, &r, &g, &p, unit, id & ((size << p.split_bits) - 1)));
    MERGE_SEGMENT(state, size);
    if (unit >= p.units || rank > 0) return;
    if (GPU && p.split_bits) {
        PARTIAL(id >> p.segment_bits)[0] = state.value;
        if (MAXIMUM) PARTIAL(id >> p.segment_bits)[1] = REINTERPRET(real, state.pixel);
    } else {
        put_planes(to, chosen, &r, &p, unit, state);
    }
}

// A segment for each unit, with a work-item for each of its splits.
KERNEL merge_windows(TENSOR(T, to), TENSOR(int, chosen), TENSOR(real, partials), const Rule r,
                     const Partition p) {
    SEEK(to), SEEK(chosen);
    const int id = get_global_id(0), size = 1 << p.split_bits, rank = id & (size - 1);
    const int unit = id >> p.split_bits;
    State state = start((intv)(0));
    if (unit < p.units)
        set_state(&state, (State){PARTIAL(id)[0], REINTERPRET(realint, PARTIAL(id)[MAXIMUM])});
    MERGE_SEGMENT(state, size);
    if (unit < p.units && rank == 0) put_planes(to, chosen, &r, &p, unit, state);
}
