// The GPU schedule of flash attention. A group of SIDE x SIDE work-items runs one task. Each has 4 x 4 of a
// tile and COLUMNS x 4 of an accumulator in registers. The operands of a product pass through local memory in
// panels of SIDE along K, and the next panel is fetched while this one is multiplied. VEC_SIZE is 4.
//
// Every function here that uses local memory ends with a barrier, so the next finds it free.

#include "include/collectives.cl"

// Compilers would hoist every address that follows from this out of the loops, and run out of registers.
// Mesa takes no assembly, so to it the id seems to depend on `first`, the first of the inner rows at hand,
// which every user of ACROSS and DOWN has in scope.
INLINE uint opaque_id(int first) {
    uint id = get_local_id(0) + (first & UNSEEN_ZERO);
#ifdef __AMDGCN__
    __asm__ volatile("" : "+v"(id));
#endif
    return id % GROUP;
}

#define SIDE (BLOCK / 4)
#define COLUMNS (WIDTH / SIDE)
#define VECTORS 1
#define ACROSS ((int)(opaque_id(first) % SIDE))
#define DOWN ((int)(opaque_id(first) / SIDE))
#define TILE_VECTORS (BLOCK * SIDE)
#define PANEL_VECTORS (SIDE * WIDTH / 4)

typedef struct {
    __local realv *shared;
    int column, first;
} Worker;

#define DECLARE_SHARED __local realv shared[TILE_VECTORS + PANEL_VECTORS]
#define BEGIN_WORK(worker) Worker worker = {shared, task.column, 0}
#define BEGIN_BLOCK(worker, row) worker.first = row

#define EACH_COLUMN(c) UNROLL for (int c = 0; c < COLUMNS; c++)
#define RUN MIN(COLUMNS, 4)
#define COLUMN_OF(c, place) (((c) / RUN * SIDE + (place)) * RUN + (c) % RUN)
// Unrolled further, the compiler reads so far ahead that the registers allow only one wavefront.
#define BY_FOURS(top) NO_UNROLL for (int top = 0; top < SIDE; top += 4 + UNSEEN_ZERO)

typedef realv *Array;
#define TILE(name) realv name[4]
#define ACCUMULATOR(name, columns) \
    realv name[COLUMNS];           \
    EACH_COLUMN(c) name[c] = ZERO
#define AT(i, v) (i)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < 1; v++)
#define EACH_QUAD(i, count) UNROLL for (int i = 0; i < 4; i += 4)
#define OUTER(v) (ACROSS * 4)
#define INNER(i) (DOWN * 4 + (i))
#define IS_LEADER (DOWN == 0)

// Four neighbours in a row, or zeros outside. IN_FOURS says that no row ends among them.
// The offset of a FETCH is unsigned, which saves registers, so a negative pitch takes a program of its own.
INLINE stored4 fetch(Rows rows, int row, int column) {
    const int at = row * rows.pitch + column, left = row < rows.count ? rows.columns - column : 0;
    const int base = NEGATIVE_PITCH ? at : 0;
#if IN_FOURS
    return left > 0 ? FETCH4(rows.at + base, at - base) : (stored4)(0);
#else
    stored each[4];
    UNROLL for (int i = 0; i < 4; i++) each[i] = left > i ? FETCH(rows.at + base, at - base + i) : 0;
    return (stored4)(each[0], each[1], each[2], each[3]);
#endif
}

// Outer rows are read again for each tile, from the cache. Kept in local memory, they would leave no room
// for a second group on the same unit.
typedef Rows Outer;
#define load_outer(worker, rows) (rows)

// With this padding, and 8 columns for each 2 * BLOCK work-items, neighbours write to different banks.
#define PITCH (BLOCK + 4)

INLINE void store_transposed(__local real *to, stored4 bits) {
    const realv four = widen4(bits);
    to[0] = four.x, to[PITCH] = four.y, to[2 * PITCH] = four.z, to[3 * PITCH] = four.w;
}

INLINE void multiply(const Worker *worker, Array tile, Outer outer_rows, Rows inner_rows) {
    __local realv *outer_panel = worker->shared, *inner_panel = outer_panel + SIDE * PITCH / 4;
    const int first = worker->first;
    const uint id = opaque_id(first);
    const int row = id % (2 * BLOCK) / 2, column = id / (2 * BLOCK) * 8 + id % 2 * 4;
    stored4 next_outer = fetch(outer_rows, row, column), next_inner = fetch(inner_rows, row, column);
    UNROLL for (int i = 0; i < 4; i++) tile[i] = ZERO;
    NO_UNROLL for (int k = 0;;) {
        store_transposed((__local real *)outer_panel + column * PITCH + row, next_outer);
        store_transposed((__local real *)inner_panel + column * PITCH + row, next_inner);
        barrier(CLK_LOCAL_MEM_FENCE);
        next_outer = fetch(outer_rows, row, k + SIDE + column);
        next_inner = fetch(inner_rows, row, k + SIDE + column);
        BY_FOURS(top) EACH(d, 4) {
            const realv outer = (outer_panel + top * (PITCH / 4) + ACROSS)[d * PITCH / 4];
            const realv inner = (inner_panel + top * (PITCH / 4) + DOWN)[d * PITCH / 4];
            tile[0] += inner.x * outer, tile[1] += inner.y * outer;
            tile[2] += inner.z * outer, tile[3] += inner.w * outer;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((k += SIDE) >= inner_rows.columns) break;
    }
}

#define FETCHES CEIL_DIV(PANEL_VECTORS, GROUP)
#define EACH_SLOT(f, slot) \
    UNROLL for (int f = 0, slot = opaque_id(first); f < FETCHES; f++, slot += GROUP) if (slot < PANEL_VECTORS)

INLINE void fetch_panel(const Worker *worker, stored4 *next, Rows rows, int top) {
    const int first = worker->first;
    EACH_SLOT(f, slot)
        next[f] = fetch(rows, top + (uint)slot / (WIDTH / 4), worker->column + (uint)slot % (WIDTH / 4) * 4);
}

// If `transposed`, `rows` are outer rows, and the components of `sums` are this work-item's inner rows.
INLINE void sum_rows(const Worker *worker, Array sums, Array tile, Rows rows, bool transposed) {
    __local realv *panel = worker->shared + TILE_VECTORS;
    const int first = worker->first;
    stored4 next[FETCHES];
    fetch_panel(worker, next, rows, 0);
    UNROLL for (int i = 0; i < 4; i++) worker->shared[INNER(i) * SIDE + ACROSS] = tile[i];
    NO_UNROLL for (int k = 0;;) {
        EACH_SLOT(f, slot) panel[slot] = widen4(next[f]);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch_panel(worker, next, rows, k + SIDE);
        BY_FOURS(top) EACH(d, 4) {
            const __local real *down = (__local real *)worker->shared + INNER(0) * BLOCK + k + top + d;
            const realv four = transposed ? (realv)(down[0], down[BLOCK], down[2 * BLOCK], down[3 * BLOCK])
                                          : (worker->shared + (k + top) * SIDE + ACROSS)[d * SIDE];
            const __local real *row = (__local real *)panel + top * WIDTH +
                (transposed ? ACROSS : DOWN) * RUN;
            EACH_COLUMN(c) sums[c] += row[d * WIDTH + COLUMN_OF(c, 0)] * four;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((k += SIDE) >= rows.count) break;
    }
}
#define accumulate(worker, sums, tile, inner) sum_rows(worker, sums, tile, inner, false)

INLINE real component_of(realv four, int i) {
    return i < 2 ? (i == 0 ? four.x : four.y) : i == 2 ? four.z : four.w;
}

// An element is always the same work-item's, so adding to it needs no barrier.
INLINE void add_to_inner(const Worker *worker, __global real *out, int pitch, int count, bool adds,
                         real scale, Array tile, Rows outer) {
    const int first = worker->first;
    ACCUMULATOR(sums, outer.columns);
    sum_rows(worker, sums, tile, outer, true);
    NO_UNROLL for (int i = 0; i < 4 && INNER(i) < count; i += 1 + UNSEEN_ZERO) {
        __global real *row = out + INNER(i) * pitch + worker->column;
        real before[COLUMNS];
        EACH_COLUMN(c) {
            const bool inside = worker->column + COLUMN_OF(c, ACROSS) < outer.columns;
            before[c] = adds && inside ? row[COLUMN_OF(c, ACROSS)] : 0;
        }
        EACH_COLUMN(c) if (worker->column + COLUMN_OF(c, ACROSS) < outer.columns)
            row[COLUMN_OF(c, ACROSS)] = before[c] + scale * component_of(sums[c], i);
    }
}

#define DEFINE_OVER_INNER(name, combine)                                            \
    INLINE realv name(const Worker *worker, realv value) {                          \
        GROUP_ALL_REDUCE(realv, PLAIN, combine, value, SIDE, SIDE, worker->shared); \
        release_shared(SIDE, SIDE);                                                 \
        return value;                                                               \
    }
DEFINE_OVER_INNER(max_over_inner, fmax)
DEFINE_OVER_INNER(sum_over_inner, PLUS)

INLINE void rescale(Array sums, int columns, int v, realv factor) { EACH_COLUMN(c) sums[c] *= factor; }

INLINE void store_accumulator(const Worker *worker, Rows rows, Array sums) {
    const int first = worker->first;
    NO_UNROLL for (int i = 0; i < 4 && OUTER(0) + i < rows.count; i += 1 + UNSEEN_ZERO) {
        __global T *row = rows.at + (OUTER(0) + i) * rows.pitch + worker->column;
        EACH_COLUMN(c) if (worker->column + COLUMN_OF(c, DOWN) < rows.columns)
            PUT(row + COLUMN_OF(c, DOWN), component_of(sums[c], i));
    }
}
