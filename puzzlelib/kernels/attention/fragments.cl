// Flash attention on matrix instructions. Each sub-group holds 16 outer rows in its registers, as fragments,
// and a tile never leaves them either. Inner rows lie in local memory as they are stored, padded to DEPTH
// columns, and the next are fetched while these are multiplied. VEC_SIZE is 1.

#include "include/matrix_chain.cl"

#ifdef MATRIX_STAND_IN  // PoCL takes a minute to carry that many registers across the barriers
#undef UNROLL
#define UNROLL NO_UNROLL
#endif

// From here on, what follows from the lane is computed again for each tile.
#undef LANE
#define LANE (worker->id % MATRIX_LANES)

#define VECTORS HELD_LINES
#define OWN_ROWS (STEP / 16 * PASSING_LINES)
#define OWN_COLUMNS (WIDTH / 16 * PASSING_LINES)
#define AT(i, v) ((i) / PASSING_LINES * MATRIX_SUMS + SUM_AT((i) % PASSING_LINES, v))
#define OUTER(v) ((int)(WAVE * 16 + HELD_LINE(v)))
#define FIRST_INNER ((int)PASSING_LINE(0))
#define INNER_DISTANCE(i) ((i) / PASSING_LINES * 16 + PASSING_DISTANCE((i) % PASSING_LINES))
#define IS_LEADER (PASSING_LINE(0) == 0)
#define SUMS_AT(array, f) CAT(vload, MATRIX_SUMS)(f, array)
#define SET_SUMS(array, f, sums) CAT(vstore, MATRIX_SUMS)(sums, f, array)

#define PITCH (DEPTH / 8 + 1)  // in chunks. It is odd, so that 8 rows lie in different banks
#define FETCHES(rows) CEIL_DIV((rows) * DEPTH / 8, GROUP)

typedef struct {
    __local uint4 *shared;
    __local realv *reduced;
    __local uint *exchange;
    __local Notes *notes;
    int column;
    uint id;
    real statistics[3];
    Piece next[2][FETCHES(STEP)];
} Worker;

#define DECLARE_SHARED(keys_outer)                      \
    __local uint4 shared[MAX(2 * STEP, BLOCK) * PITCH]; \
    __local realv reduced[GROUP];                       \
    __local Notes notes;                                \
    DECLARE_EXCHANGE(exchange)
#define BEGIN_WORK                                                                                           \
    Worker own = {shared, reduced, exchange, &notes, WIDTH < DEPTH ? task.column : 0, opaque_id(task.first)},\
           *worker = &own

// Four work-items move 64 bytes of a row. The next four are four rows on, in the other half of the banks.
#define EACH_PIECE(f, rows)                                                                                  \
    UNROLL for (uint f = 0, place = get_local_id(0); f < FETCHES(rows); f++, place += GROUP)
#define PIECE_ROW(rows) ((place / 4 % (rows) & ~7u) + place / 4 % 2 * 4 + place / 8 % 4)
#define PIECE_CHUNK(rows) (place / (4 * (rows)) * 4 + place % 4)
#define HAS_PIECE(rows) ((rows) * DEPTH / 8 % GROUP == 0 || place < (rows) * DEPTH / 8)
#define FETCH_ROWS(to, from, rows)                              \
    EITHER_WIDTH(are_aligned(from), EACH_PIECE(f, rows) to[f] = \
        fetch_piece(from, PIECE_ROW(rows), 8 * PIECE_CHUNK(rows), is_wide))

// RDNA3's fragments take twice the registers, so of a wide head each half of the wave keeps its half.
#if defined(RDNA3_MATRIX) && DEPTH > 64
typedef uint4 Held;
#define HOLD(CHUNK, exchange) (*CHUNK(LANE % 16, LANE / 16))
#define FRAGMENT_OF join_halves
#else
typedef Fragment Held;
#define HOLD LOAD_HELD
#define FRAGMENT_OF(held, exchange) (held)
#endif

// Or the compiler loads all the fragments of a product before the first is used.
#if defined(RDNA3_MATRIX) && !defined(MATRIX_STAND_IN)
#define LIMIT_READ_AHEAD __builtin_amdgcn_sched_barrier(0)
#else
#define LIMIT_READ_AHEAD (void)0
#endif

#define LOAD_OUTER(name, rows) \
    Held name[DEPTH / 16];     \
    load_outer(worker, name, rows)

// Its columns past the last are 0, so those of inner rows need not be.
INLINE void load_outer(const Worker *worker, Held *outer, Rows rows) {
    Piece pieces[FETCHES(BLOCK)];
    FETCH_ROWS(pieces, rows, BLOCK)
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_PIECE(f, BLOCK)
        worker->shared[PIECE_ROW(BLOCK) * PITCH + PIECE_CHUNK(BLOCK)] =
            cut_off(pieces[f], rows.columns - 8 * PIECE_CHUNK(BLOCK));
    barrier(CLK_LOCAL_MEM_FENCE);
#define OUTER_CHUNK(line, chunk) (worker->shared + (WAVE * 16 + (line)) * PITCH + (chunk) + 2 * k)
    EACH_FRAGMENT(k, DEPTH / 16) outer[k] = HOLD(OUTER_CHUNK, worker->exchange);
}

typedef const __local uint4 *Inner;
#define inner_rows(worker, which, rows) (worker->shared + (which) * STEP * PITCH)

INLINE void expect_inner(Worker *worker, const int which, Rows rows) {
    FETCH_ROWS(worker->next[which], rows, STEP)
}

INLINE void begin_block(Worker *worker, const Problem *problem, Task task, int first, int count) {
    worker->id = opaque_id(first);
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(which, 2) EACH_PIECE(f, STEP) if (HAS_PIECE(STEP))
        worker->shared[(which * STEP + PIECE_ROW(STEP)) * PITCH + PIECE_CHUNK(STEP)] = worker->next[which][f];
    // The outer rows have zeros there too, but 0 times infinity is NaN.
    EACH(which, 2) {
        const int columns = which ? problem->value_dim : problem->head_dim;
        const uint end = columns < DEPTH ? STEP * DEPTH / 8 : 0;
        NO_UNROLL for (uint place = worker->id; place < end; place += GROUP) {
            const uint at = (which * STEP + PIECE_ROW(STEP)) * PITCH + PIECE_CHUNK(STEP);
            worker->shared[at] = cut_off(worker->shared[at], columns - 8 * PIECE_CHUNK(STEP));
        }
    }
    take_notes(worker->notes, worker->statistics, problem, task, first);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void multiply(const Worker *worker, Array tile, const Held *outer, Inner inner) {
    Sums sums[STEP / 16];
    EACH(f, STEP / 16) sums[f] = (Sums)(0);
#define INNER_CHUNK(line, chunk) (inner + (line) * PITCH + (chunk) + (16 * f * PITCH + 2 * k))
    EACH_FRAGMENT(k, DEPTH / 16) {
        const Fragment held = FRAGMENT_OF(outer[k], worker->exchange);
        EACH_FRAGMENT(f, STEP / 16) {
            const Fragment passing = LOAD_PASSING(INNER_CHUNK, worker->exchange);
            sums[f] = multiply_held(held, passing, sums[f], worker->exchange);
        }
        LIMIT_READ_AHEAD;
    }
    EACH(f, STEP / 16) SET_SUMS(tile, f, sums[f]);
}

INLINE void accumulate(const Worker *worker, Array sums, Array tile, Inner inner) {
    EACH_FRAGMENT(f, STEP / 16) {
        const Fragment held = held_from_sums(SUMS_AT(tile, f), worker->exchange);
        EACH_FRAGMENT(c, WIDTH / 32) {
            Fragment pair[2];
            load_transposed(pair, inner + worker->column / 8 + (16 * f * PITCH + 4 * c), PITCH,
                            worker->exchange);
            EACH_FRAGMENT(j, 2)
                SET_SUMS(sums, 2 * c + j,
                         multiply_held(held, pair[j], SUMS_AT(sums, 2 * c + j), worker->exchange));
            LIMIT_READ_AHEAD;
        }
    }
}

DEFINE_OVER_INNER(max_over_inner, fmax, SHARING_LANES, SHARING_DISTANCE)
DEFINE_OVER_INNER(sum_over_inner, PLUS, SHARING_LANES, SHARING_DISTANCE)

// Through local memory, so that neighbours write neighbouring pieces.
INLINE void store_accumulator(const Worker *worker, Rows rows, Array sums) {
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_VECTOR(v) EACH(c, WIDTH / 32) EACH(n, PASSING_LINES) {
        // Of two neighbouring columns: the fragment of the first and its line, and how far on the second is.
        const int j = HOLDS_B ? 0 : n / 2, i = HOLDS_B ? n : n % 2 * 2, further = HOLDS_B ? PASSING_LINES : 1;
        const int at = (2 * c + j) * PASSING_LINES + i;
        ((__local uint *)worker->shared)[OUTER(v) * 4 * PITCH + 16 * c + TRANSPOSED_LINE(j, i) / 2] =
            narrow_pair(sums[AT(at, v)], sums[AT(at + further, v)]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL for (uint place = get_local_id(0); place < BLOCK * WIDTH / 8; place += GROUP) {
        const int row = PIECE_ROW(BLOCK), column = worker->column + 8 * PIECE_CHUNK(BLOCK);
        if (row >= rows.count || column >= rows.columns) continue;
        const __local uint4 *piece = worker->shared + row * PITCH + PIECE_CHUNK(BLOCK);
        __global ushort *to = (__global ushort *)rows.at + (row * rows.pitch + column);
        if (IN_PIECES && (size_t)to % 16 == 0) *(__global uint4 *)to = *piece;
        else NO_UNROLL for (int e = 0; e < MIN(8, rows.columns - column); e++)
            to[e] = ((const __local uint *)piece)[e / 2] >> e % 2 * 16;
    }
}
