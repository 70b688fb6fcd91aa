// The GPU schedule of attention. A group of SIDE x SIDE work-items runs one task. Each has 4 x 4 of a tile
// and COLUMNS x 4 of the sums in registers. Operands pass through local memory SIDE deep at a time, and the
// next step is fetched while this one is multiplied. VEC_SIZE is 4.
//
// Every function here that uses local memory ends with a barrier, so the next finds it free.

// Compilers would hoist every address that follows from this out of the loops, and run out of registers.
// Mesa takes no assembly, so to it the id seems to depend on `first`, the first of the other rows at hand,
// which every user of ACROSS and DOWN has in scope.
INLINE uint own_id(int first) {
    uint id = get_local_id(0) + (first & UNSEEN_ZERO);
#ifdef __AMDGCN__
    __asm__ volatile("" : "+v"(id));
#endif
    return id % GROUP;
}

#define SIDE (BLOCK / 4)
#define COLUMNS (WIDTH / SIDE)
#define VECTORS 1
#define ACROSS ((int)(own_id(first) % SIDE))
#define DOWN ((int)(own_id(first) / SIDE))
#define TILE_VECTORS (BLOCK * SIDE)
#define SLAB_VECTORS (SIDE * WIDTH / 4)

typedef struct {
    __local realv *shared;
    int column, first;
} Worker;

#define WORKSPACE
#define EACH_TASK(index)                                   \
    __local realv shared[TILE_VECTORS + SLAB_VECTORS];     \
    const int index = GROUP_ID;
#define BEGIN_WORK(worker) Worker worker = {shared, task.column, 0}
#define BEGIN_BLOCK(worker, row) worker.first = row

#define EACH_COLUMN(c) UNROLL for (int c = 0; c < COLUMNS; c++)
#define RUN MIN(COLUMNS, 4)
#define COLUMN_OF(c, place) (((c) / RUN * SIDE + (place)) * RUN + (c) % RUN)
// Unrolled further, the compiler reads so far ahead that the registers allow only one wavefront.
#define BY_FOURS(top) NO_UNROLL for (int top = 0; top < SIDE; top += 4 + UNSEEN_ZERO)

typedef realv *Array;
#define TILE(name) realv name[4]
#define SUMS(name, columns) \
    realv name[COLUMNS];    \
    EACH_COLUMN(c) name[c] = ZERO
#define AT(i, v) (i)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < 1; v++)
#define EACH_QUAD(i, count) UNROLL for (int i = 0; i < 4; i += 4)
#define OWN(v) (ACROSS * 4)
#define OTHER(i) (DOWN * 4 + (i))
#define IS_LEADER (DOWN == 0)

// Four neighbours in a row, or zeros outside. IN_FOURS says that no row ends among them.
INLINE stored4 fetch(Rows rows, int row, int column) {
    const int at = row * rows.pitch + column, left = row < rows.count ? rows.columns - column : 0;
#if IN_FOURS
    return left > 0 ? FETCH4(rows.at, at) : (stored4)(0);
#else
    stored each[4];
    UNROLL for (int i = 0; i < 4; i++) each[i] = left > i ? FETCH(rows.at, at + i) : 0;
    return (stored4)(each[0], each[1], each[2], each[3]);
#endif
}

// Own rows are read again for each block, from the cache. Held in local memory, they would leave no room
// for a second group on the same unit.
typedef Rows Held;
#define hold(worker, rows) (rows)

// With this padding, and 8 columns for each 2 * BLOCK work-items, neighbours write to different banks.
#define PITCH (BLOCK + 4)

INLINE void put_down(__local real *to, stored4 bits) {
    const realv four = widen4(bits);
    to[0] = four.x, to[PITCH] = four.y, to[2 * PITCH] = four.z, to[3 * PITCH] = four.w;
}

INLINE void multiply(const Worker *worker, Array tile, Held held, Rows others) {
    __local realv *own_step = worker->shared, *other_step = own_step + SIDE * PITCH / 4;
    const int first = worker->first;
    const uint id = own_id(first);
    const int row = id % (2 * BLOCK) / 2, column = id / (2 * BLOCK) * 8 + id % 2 * 4;
    stored4 next_own = fetch(held, row, column), next_other = fetch(others, row, column);
    UNROLL for (int i = 0; i < 4; i++) tile[i] = ZERO;
    NO_UNROLL for (int k = 0;;) {
        put_down((__local real *)own_step + column * PITCH + row, next_own);
        put_down((__local real *)other_step + column * PITCH + row, next_other);
        barrier(CLK_LOCAL_MEM_FENCE);
        next_own = fetch(held, row, k + SIDE + column);
        next_other = fetch(others, row, k + SIDE + column);
        BY_FOURS(top) EACH(d, 4) {
            const realv own = (own_step + top * (PITCH / 4) + ACROSS)[d * PITCH / 4];
            const realv other = (other_step + top * (PITCH / 4) + DOWN)[d * PITCH / 4];
            tile[0] += other.x * own, tile[1] += other.y * own;
            tile[2] += other.z * own, tile[3] += other.w * own;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((k += SIDE) >= others.columns) break;
    }
}

#define FETCHES CEIL_DIV(SLAB_VECTORS, GROUP)
#define EACH_SLOT(f, slot) \
    UNROLL for (int f = 0, slot = own_id(first); f < FETCHES; f++, slot += GROUP) if (slot < SLAB_VECTORS)

INLINE void fetch_slab(const Worker *worker, stored4 *next, Rows rows, int top) {
    const int first = worker->first;
    EACH_SLOT(f, slot)
        next[f] = fetch(rows, top + (uint)slot / (WIDTH / 4), worker->column + (uint)slot % (WIDTH / 4) * 4);
}

// With `turned`, `rows` are own rows, and the components of the sums are this work-item's other rows.
INLINE void sum_rows(const Worker *worker, Array sums, Array tile, Rows rows, bool turned) {
    __local realv *slab = worker->shared + TILE_VECTORS;
    const int first = worker->first;
    stored4 next[FETCHES];
    fetch_slab(worker, next, rows, 0);
    UNROLL for (int i = 0; i < 4; i++) worker->shared[OTHER(i) * SIDE + ACROSS] = tile[i];
    NO_UNROLL for (int k = 0;;) {
        EACH_SLOT(f, slot) slab[slot] = widen4(next[f]);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch_slab(worker, next, rows, k + SIDE);
        BY_FOURS(top) EACH(d, 4) {
            const __local real *down = (__local real *)worker->shared + OTHER(0) * BLOCK + k + top + d;
            const realv four = turned ? (realv)(down[0], down[BLOCK], down[2 * BLOCK], down[3 * BLOCK])
                                      : (worker->shared + (k + top) * SIDE + ACROSS)[d * SIDE];
            const __local real *row = (__local real *)slab + top * WIDTH + (turned ? ACROSS : DOWN) * RUN;
            EACH_COLUMN(c) sums[c] += row[d * WIDTH + COLUMN_OF(c, 0)] * four;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((k += SIDE) >= rows.count) break;
    }
}
#define accumulate(worker, sums, tile, others) sum_rows(worker, sums, tile, others, false)

INLINE real lane_of(realv four, int i) {
    return i < 2 ? (i == 0 ? four.x : four.y) : i == 2 ? four.z : four.w;
}

// An element is always the same work-item's, so adding to it needs no barrier.
INLINE void add_to_others(const Worker *worker, __global real *out, int pitch, int count, bool adds,
                          real scale, Array tile, Rows own) {
    const int first = worker->first;
    SUMS(sums, own.columns);
    sum_rows(worker, sums, tile, own, true);
    NO_UNROLL for (int i = 0; i < 4 && OTHER(i) < count; i += 1 + UNSEEN_ZERO) {
        __global real *row = out + OTHER(i) * pitch + worker->column;
        real before[COLUMNS];
        EACH_COLUMN(c) {
            const bool inside = worker->column + COLUMN_OF(c, ACROSS) < own.columns;
            before[c] = adds && inside ? row[COLUMN_OF(c, ACROSS)] : 0;
        }
        EACH_COLUMN(c) if (worker->column + COLUMN_OF(c, ACROSS) < own.columns)
            row[COLUMN_OF(c, ACROSS)] = before[c] + scale * lane_of(sums[c], i);
    }
}

INLINE realv merge_team(const Worker *worker, realv value, bool adds) {
    const int first = worker->first;
    worker->shared[own_id(first)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = adds ? ZERO : (realv)(-INFINITY);
    BY_FOURS(top) {  // all at once would take 64 registers
        EACH(member, 4) {
            const realv theirs = (worker->shared + top * SIDE + ACROSS)[member * SIDE];
            value = adds ? value + theirs : fmax(value, theirs);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}
#define team_maximum(worker, value) merge_team(worker, value, false)
#define team_sum(worker, value) merge_team(worker, value, true)

INLINE void rescale(Array sums, int columns, int v, realv factor) { EACH_COLUMN(c) sums[c] *= factor; }

INLINE void write_sums(const Worker *worker, Rows rows, Array sums) {
    const int first = worker->first;
    NO_UNROLL for (int i = 0; i < 4 && OWN(0) + i < rows.count; i += 1 + UNSEEN_ZERO) {
        __global T *row = rows.at + (OWN(0) + i) * rows.pitch + worker->column;
        EACH_COLUMN(c) if (worker->column + COLUMN_OF(c, DOWN) < rows.columns)
            PUT(row + COLUMN_OF(c, DOWN), lane_of(sums[c], i));
    }
}
