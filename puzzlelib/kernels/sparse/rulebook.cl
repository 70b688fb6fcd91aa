// Which voxels a window connects. Every grid is a 4-D one whose first axes may have size 1, and indices have
// AXES columns. The host defines TAPS, STRIDE, PADDING and DILATION, each with _W, _Z, _Y and _X, and the
// direction: tap t connects coordinate c to c * stride - padding + t * dilation, or with DIVIDES the reverse.

#include "sparse/keys.cl"

typedef struct {
    int count, others;
    int length, depth, height, width;  // of the other grid
} Search;

typedef struct {
    int taps, stride, padding, dilation;
} Axis;

#define AXIS(name) ((Axis){TAPS_##name, STRIDE_##name, PADDING_##name, DILATION_##name})

#define LINES (TAPS_W * TAPS_Z * TAPS_Y)
#define LENGTH (AXES > 4 ? s.length : 1)
#define KEY(batch, w, z, y, x) \
    (((((long)(batch) * LENGTH + (w)) * s.depth + (z)) * s.height + (y)) * s.width + (x))

INLINE int4 voxel_at(const __global int *row) {
    return (int4)(row[AXES - 1], AXES > 2 ? row[MAX(AXES - 2, 0)] : 0, AXES > 3 ? row[MAX(AXES - 3, 0)] : 0,
                  AXES > 4 ? row[1] : 0);
}

// Says whether the tap leads into the grid. `to` is in it in any case, and never falls as `from` rises.
INLINE bool follow(Axis a, int from, int tap, int size, int *to) {
    const int shift = tap * a.dilation - a.padding, exact = DIVIDES ? from - shift : from * a.stride + shift;
    const uint positive = MAX(exact, 0), place = DIVIDES ? positive / a.stride : positive;
    *to = MIN(place, (uint)size - 1);
    return (exact >= 0) & (place < size) & (!DIVIDES || place * a.stride == positive);
}

// The i-th tap in the order of the coordinates that they lead to.
#define NTH(i, taps) (DIVIDES ? (taps) - 1 - (i) : (i))

// Where the next key is probably near, a CPU counts those before it, which needs no branch.
INLINE int seek_near(const __global long *keys, int at, int last, long wanted, const int steps) {
    if (!GPU && at + steps < last) {
        int below = 0;
        EACH(step, steps) below += keys[at + step] < wanted;
        if (below < steps) return at + below;
    }
    return seek(keys, at, last, wanted);
}

// Fills table[tap][rank] with the row of the other voxel, or -1. The keys that are sought rise with the tap,
// so a GPU searches on from the last one. They also rise with the rank, which a CPU uses instead.
KERNEL find_neighbors(TENSOR(int, indices), TENSOR(int, order), TENSOR(long, keys), TENSOR(int, rows),
                      TENSOR(int, table), const Search s) {
    SEEK(indices), SEEK(keys), SEEK(table);
    const int last = s.others - 1;
    int cursors[GPU ? 1 : LINES] = {0};
    const int first = get_global_id(0) * SPAN, end = MIN(first + SPAN, s.count);
    NO_UNROLL for (int rank = first; rank < end; rank++) {
        const __global int *own = indices + (order ? order[order_offset + rank] : rank) * AXES;
        const int4 voxel = voxel_at(own);
        const int batch = own[0];
        if (!GPU && order && rank + 8 < end) PREFETCH(indices + order[order_offset + rank + 8] * AXES);
        NO_UNROLL for (int i = 0; i < LINES; i++) {
            const int line = NTH(i, LINES), plane = line / TAPS_Y;
            int w, z, y, x;
            const bool is_inside = follow(AXIS(W), voxel.w, AXES > 4 ? plane / TAPS_Z : 0, LENGTH, &w) &
                                   follow(AXIS(Z), voxel.z, AXES > 4 ? plane % TAPS_Z : plane, s.depth, &z) &
                                   follow(AXIS(Y), voxel.y, line % TAPS_Y, s.height, &y) & (last >= 0);
            __global int *found = table + line * TAPS_X * s.count + rank;
            if (!is_inside) {
                EACH(tap, TAPS_X) found[tap * s.count] = -1;
                continue;
            }
            const long start = KEY(batch, w, z, y, 0);
            int at = cursors[GPU ? 0 : i];
            EACH(j, TAPS_X) {
                const bool counts = follow(AXIS(X), voxel.x, NTH(j, TAPS_X), s.width, &x);
                at = seek_near(keys, at, last, start + x, j ? DILATION_X + 1 : 8);
                if (j == 0) cursors[GPU ? 0 : i] = at;
                PREFETCH(found + j * s.count + 32);
                const int row = rows ? rows[rows_offset + at] : at;
                found[NTH(j, TAPS_X) * s.count] = row | -(int)!(counts & (keys[at] == start + x));
            }
        }
    }
}

// The `choice`-th place that the taps lead to, or -1.
INLINE int reached(Axis a, int from, int choice, int size) {
    int result = -1, to;
    EACH(tap, a.taps) {
        const bool counts = follow(a, from, tap, size, &to);
        if (counts && choice == 0) result = to;
        choice -= counts;
    }
    return result;
}

// Fills keys[choice][row] with the voxels that a row leads to, or -1. REACH is the most along an axis.
KERNEL list_reached(TENSOR(int, indices), TENSOR(long, keys), const Search s) {
    SEEK(indices), SEEK(keys);
    const int first = get_global_id(0) * SPAN, end = MIN(first + SPAN, s.count);
    NO_UNROLL for (int choice = 0; choice < REACH_W * REACH_Z * REACH_Y * REACH_X; choice++)
        NO_UNROLL for (int row = first; row < end; row++) {
            const int4 voxel = voxel_at(indices + row * AXES);
            const int w = reached(AXIS(W), voxel.w, choice / (REACH_Z * REACH_Y * REACH_X), LENGTH);
            const int z = reached(AXIS(Z), voxel.z, choice / (REACH_Y * REACH_X) % REACH_Z, s.depth);
            const int y = reached(AXIS(Y), voxel.y, choice / REACH_X % REACH_Y, s.height);
            const int x = reached(AXIS(X), voxel.x, choice % REACH_X, s.width);
            keys[choice * s.count + row] = (w | z | y | x) < 0 ? -1 : KEY(indices[row * AXES], w, z, y, x);
        }
}
