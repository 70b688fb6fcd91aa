// Stencils on the TAPS_Y × TAPS_X window around each element of (planes, height, width), clipped at the
// edges. Each element is read, and its terms are computed, once: a work-item moves down a strip of its
// column and keeps the last TAPS_Y elements, and neighbouring columns swap their sums through local memory.
//
// The operation OP, in a file that is included below, provides
//   Kept OP_read(Place)                          what is needed of an element
//   Sums OP_column(Place, const Kept *column)    of the window's column through the element
//   void OP_write(Place, Kept own, const Sums *columns)
// Everything outside the plane is 0. With MIRRORED, the window is that of the elements whose windows hold
// this one, as a gradient needs.

#define AFTER(axis) (TAPS_##axis - 1 - BEFORE(axis))
#define BEFORE(axis) (MIRRORED ? TAPS_##axis - 1 - LEAD_##axis : LEAD_##axis)

typedef struct {
    int height, width, include_pad;
    int strip, units;  // the rows of a strip, and the strips of all planes
    int vectors;       // of a work-item
    // The work-groups' spans overlap by the window. Each writes `useful` columns.
    int useful;
    int ahead;              // to the elements that a CPU asks for early, some rows on
    Divisor slots, strips;  // of a strip and of a plane
} Grid;

typedef struct {
    realv of[KEPT];
} Kept;

INLINE void set_kept(Kept *to, Kept kept) { EACH(s, KEPT) to->of[s] = kept.of[s]; }

typedef struct {
    realv of[SUMS];
} Sums;

typedef struct {
    __global T *x, *dy, *result;
    __global real *scale, *mean;
    real alpha, beta, k;
    Grid grid;
    int row, column, at;  // of component 0
    uint mask;
} Place;

#define ADDRESS(p, name) (PREFETCH((p).name + (p).at + (p).grid.ahead), (p).name + (p).at)
#define LOAD_AT(type, p, name) LOAD(type, ADDRESS(p, name), 1, (p).mask)
#define STORE_AT(type, p, name, v) STORE(type, ADDRESS(p, name), 1, (p).mask, v)

// How much of an element's own window lies in the plane.
#define TAPS_WITHIN(axis, position, size) \
    (MIN((position) - LEAD_##axis + TAPS_##axis, size) - MAX((position) - LEAD_##axis, 0))

INLINE real rows_within(Place p) { return TAPS_WITHIN(Y, p.row, p.grid.height); }

INLINE realv count_within(Place p) {
    const intv column = p.column + (intv)(COMPONENT);
    return rows_within(p) * CONVERT(real, TAPS_WITHIN(X, column, p.grid.width));
}

#include "norms/response_norm.cl"

// A CPU stalls on a load that straddles two stores still under way, so it writes each row a step later.
#define LAG (!GPU && TAPS_X > 1)
// A GPU shifts its rows through registers. A CPU keeps them in a ring, whose size is a power of two.
#define ROW(step, i) (GPU ? (i) : ((step) + (i)) & (KEPT_ROWS - 1))
#define EACH_VECTOR(v) for (int v = 0; v < (GPU ? 1 : grid.vectors); v++)

KERNEL stencil(TENSOR(T, x), TENSOR(T, dy), TENSOR(real, scale), TENSOR(real, mean), TENSOR(T, result),
               const real alpha, const real beta, const real k, const Grid grid) {
    // Two, which alternate, so that one barrier a row is enough.
    __local real lines[2][SUMS][GROUP * VECTORS * VEC_SIZE + TAPS_X - 1];
    SEEK(x), SEEK(dy), SEEK(scale), SEEK(mean), SEEK(result);

    // On a GPU, a group's span runs on through the following strips, each with its halo.
    const int id = get_local_id(0);
    int unit = GPU ? get_group_id(0) * grid.useful + id : get_group_id(0);
    const int left = divmod(&unit, grid.slots) * (GPU ? 1 : grid.useful) - BEFORE(X);
    const bool active = unit < grid.units;
    const int top = divmod(&unit, grid.strips) * grid.strip, origin = active ? unit * grid.height : 0;
    Place place = {x, dy, result, scale, mean, alpha, beta, k, grid};

#define GO_TO(y, v, wanted)                                                              \
    place.row = y, place.column = left + v * VEC_SIZE;                                   \
    place.mask = active && (uint)place.row < grid.height ? wanted : 0;                   \
    place.at = (origin + MAX(place.row, 0)) * grid.width + place.column

    Kept columns[VECTORS][KEPT_ROWS];
    uint read[VECTORS], written[VECTORS];
    EACH_VECTOR(v) {
        read[v] = range_mask(left + v * VEC_SIZE, 0, grid.width);
        written[v] = read[v] & range_mask((id + v) * VEC_SIZE, BEFORE(X), BEFORE(X) + grid.useful);
        EACH(i, KEPT_ROWS) EACH(s, KEPT) columns[v][i].of[s] = ZERO;
    }

    for (int step = 1 - TAPS_Y; step < grid.strip + LAG; step++) {
        EACH_VECTOR(v) {
            GO_TO(top + step + AFTER(Y), v, step < grid.strip ? read[v] : 0);
            const Kept newest = CAT(OP, _read)(place);
            if (GPU) EACH(i, TAPS_Y - 1) set_kept(&columns[v][i], columns[v][i + 1]);
            set_kept(&columns[v][ROW(step, TAPS_Y - 1)], newest);
            Kept column[TAPS_Y];
            EACH(i, TAPS_Y) set_kept(&column[i], columns[v][ROW(step, i)]);
            place.row = top + step;
            const Sums sums = CAT(OP, _column)(place, column);
            EACH(s, SUMS) VSTORE(sums.of[s], &lines[step & 1][s][(id + v) * VEC_SIZE + BEFORE(X)]);
        }
#if GPU && TAPS_X > 1
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
        EACH_VECTOR(v) {
            const int done = step - LAG;
            GO_TO(top + done, v, written[v]);
            if (done >= 0 && place.mask) {
                Sums window[TAPS_X];
                EACH(i, TAPS_X) EACH(s, SUMS) window[i].of[s] =
                    VLOAD(&lines[done & 1][s][(id + v) * VEC_SIZE + i]);
                CAT(OP, _write)(place, columns[v][ROW(done, BEFORE(Y))], window);
            }
        }
    }
}
