// The CPU schedule of flash attention. One worker for each core draws tasks, and keeps their arrays in its
// own scratch memory. All products share a microkernel: MICRO_ROWS numbers times a strip of two vectors.

#include "include/square.cl"

#define VECTORS (BLOCK / VEC_SIZE)
#define STRIP 2
#define EACH_SUM(i, v) UNROLL for (int i = 0; i < MICRO_ROWS; i++) UNROLL for (int v = 0; v < STRIP; v++)
#define ROUND_UP(count, multiple) (CEIL_DIV(count, multiple) * (multiple))

typedef struct {
    __global realv *packed, *product, *unused;
    intv *kept;   // by dropout: [inner row / 4][vector], with a bit for each row
    int vectors;  // that the task's outer rows occupy, rounded up to a multiple of STRIP
} Worker;

INLINE __global realv *take(Worker *worker, int rows) {
    __global realv *taken = worker->unused;
    worker->unused += ROUND_UP(rows, STRIP * VEC_SIZE) * VECTORS;
    return taken;
}

INLINE Worker start_worker(__global real *scratch, intv *kept, const Problem *problem, Task task) {
    Worker worker = {0, 0, (__global realv *)scratch, kept, ROUND_UP(CEIL_DIV(task.count, VEC_SIZE), STRIP)};
    worker.packed = take(&worker, MAX(problem->head_dim, problem->value_dim));
    worker.product = take(&worker, problem->head_dim);
    return worker;
}

#define DECLARE_SHARED(keys_outer) intv kept[BLOCK / 4 * VECTORS]
#define BEGIN_WORK                                                                                        \
    Worker own = start_worker(scratch + scratch_offset + get_global_id(0) * share, kept, &problem, task), \
           *worker = &own

typedef __global realv *Array;
#define TILE(name) const Array name = take(worker, BLOCK)
#define ACCUMULATOR(name, columns) const Array name = take_zeros(worker, columns)
#define AT(i, v) ((i) * VECTORS + (v))
#define EACH_VECTOR(v) NO_UNROLL for (int v = 0; v < worker->vectors; v++)
#define EACH_ROW(i, count)                               \
    NO_UNROLL for (int top = 0; top < (count); top += 4) \
        UNROLL for (int done = 0, i = top; done < 4; done++, i++)
#define OUTER(v) ((v) * VEC_SIZE)
#define FIRST_INNER 0
#define INNER_DISTANCE(i) (i)
#define IS_LEADER true
#define max_over_inner(worker, value) (value)
#define sum_over_inner(worker, value) (value)
#define GREATER MAX
#define weight_of decay
#define SETTLE(value) (void)0

typedef Rows Inner;
#define expect_inner(worker, which, rows) (void)0
#define inner_rows(worker, which, rows) (rows)
#define EXPECT_STATISTIC(which, from, count) (void)(from)
#define STATISTIC(which, from, i, count) (from)[MIN(i, (count) - 1)]

#define IS_KEPT(i, v) (worker->kept[AT((i) / 4, v)] & 1 << (i) % 4)

// Of four inner rows from `inner` on.
INLINE intv kept_bits(const Problem *problem, Task task, int inner, int outer) {
    if (!task.keys_outer) return draw_quad(problem, task, (intv)(inner / 4), outer + COMPONENT);
    // Each four components draw one query each for their four keys.
    const intv bits = draw_quad(problem, task, (outer + COMPONENT) >> 2, inner + (COMPONENT & 3));
    intv transposed = (intv)(0);
    UNROLL for (int i = 0; i < 4; i++)
        transposed |= (shuffle(bits, REINTERPRET(uint, (COMPONENT & -4) + i)) >> (COMPONENT & 3) & 1) << i;
    return transposed;
}

INLINE void begin_block(Worker *worker, const Problem *problem, Task task, int first, int count) {
    if (problem->dropout.threshold) NO_UNROLL for (int top = 0; top < count; top += 4)
        EACH_VECTOR(v) worker->kept[AT(top / 4, v)] =
            kept_bits(problem, task, first + top, task.first + OUTER(v));
}

INLINE Array take_zeros(Worker *worker, int rows) {
    const Array taken = take(worker, rows);
    for (Array each = taken; each < worker->unused; each++) *each = ZERO;
    return taken;
}

// Copies rows to where they are dense and of type real, and adds rows of zeros up to `padded`.
// Returns their pitch in vectors, which is a multiple of STRIP.
INLINE int pack_rows(const Worker *worker, Rows rows, int padded) {
    const int pitch = CEIL_DIV(rows.columns, STRIP * VEC_SIZE) * STRIP;
    Array to = worker->packed;
    NO_UNROLL for (int row = 0; row < rows.count; row++) {
        const __global T *from = rows.at + row * rows.pitch;
        int left = rows.columns;
        NO_UNROLL for (; left >= VEC_SIZE; left -= VEC_SIZE, from += VEC_SIZE)
            *to++ = LOAD(T, from, 1, FULL_MASK);
        if (left) *to++ = LOAD(T, from, 1, prefix_mask(left));
        if (to < worker->packed + (row + 1) * pitch) *to++ = ZERO;
    }
    NO_UNROLL for (; to < worker->packed + padded * pitch; to++) *to = ZERO;
    return pitch;
}

typedef Array Outer;  // [column][outer]
#define LOAD_OUTER(name, rows) const Outer name = load_outer(worker, rows)

INLINE Outer load_outer(Worker *worker, Rows rows) {
    const Outer outer = take(worker, rows.columns);
    const int pitch = pack_rows(worker, rows, worker->vectors * VEC_SIZE);
    NO_UNROLL for (int v = 0; v < worker->vectors; v++) {
        NO_UNROLL for (int c = 0; c * VEC_SIZE < rows.columns; c++) {
            realv square[VEC_SIZE];
            UNROLL for (int i = 0; i < VEC_SIZE; i++)
                square[i] = worker->packed[(v * VEC_SIZE + i) * pitch + c];
            transpose_square(square);
            UNROLL for (int i = 0; i < VEC_SIZE; i++) outer[AT(c * VEC_SIZE + i, v)] = square[i];
        }
    }
    return outer;
}

// A matrix whose elements are read one by one.
typedef struct {
    const __global realv *at;
    int rows, k_size;
    long row_stride, k_stride;
} Matrix;

// out = (or +=) a · b. Rows of `out` and `b` have `vectors` vectors, at a pitch of `pitch`.
INLINE void gemm(Array out, bool adds, Matrix a, Array b, int vectors, long pitch) {
    NO_UNROLL for (int strip = 0; strip < vectors; strip += STRIP) {
        NO_UNROLL for (int row = 0; row < a.rows; row += MICRO_ROWS) {
            const __global real *numbers = (const __global real *)a.at + row * a.row_stride;
            Array line = b + strip, corner = out + row * pitch + strip;
            realv sum[MICRO_ROWS][STRIP];
            EACH_SUM(i, v) sum[i][v] = ZERO;
            NO_UNROLL for (int k = a.k_size; k > 0; k--, line += pitch, numbers += a.k_stride)
                EACH_SUM(i, v) sum[i][v] += numbers[i * a.row_stride] * line[v];
            EACH_SUM(i, v) corner[i * pitch + v] = adds ? corner[i * pitch + v] + sum[i][v] : sum[i][v];
        }
    }
}

INLINE void multiply(const Worker *worker, Array tile, Outer outer, Rows inner) {
    const int pitch = pack_rows(worker, inner, ROUND_UP(inner.count, MICRO_ROWS));
    const Matrix a = {worker->packed, inner.count, inner.columns, pitch * VEC_SIZE, 1};
    gemm(tile, false, a, outer, worker->vectors, VECTORS);
}

INLINE void accumulate(const Worker *worker, Array sums, Array tile, Rows inner) {
    const int pitch = pack_rows(worker, inner, inner.count);
    const Matrix a = {worker->packed, inner.columns, inner.count, 1, pitch * VEC_SIZE};
    gemm(sums, true, a, tile, worker->vectors, VECTORS);
}

INLINE void add_to_inner(const Worker *worker, __global real *out, int out_pitch, int count, bool adds,
                         real scale, Array tile, Rows outer) {
    const int pitch = pack_rows(worker, outer, outer.count);
    gemm(worker->product, false, (Matrix){tile, count, outer.count, BLOCK, 1}, worker->packed, pitch, pitch);
    NO_UNROLL for (int row = 0; row < count; row++, out += out_pitch) {
        NO_UNROLL for (int v = 0; v * VEC_SIZE < outer.columns; v++) {
            const uint valid = prefix_mask(outer.columns - v * VEC_SIZE);
            const realv before = adds ? LOAD(real, out + v * VEC_SIZE, 1, valid) : ZERO;
            STORE(real, out + v * VEC_SIZE, 1, valid, before + scale * worker->product[row * pitch + v]);
        }
    }
}

INLINE void rescale(Array sums, int columns, int v, realv factor) {
    NO_UNROLL for (int c = 0; c < columns; c++) sums[AT(c, v)] *= factor;
}

INLINE void store_accumulator(const Worker *worker, Rows rows, Array sums) {
    const int pitch = CEIL_DIV(rows.columns, VEC_SIZE);
    NO_UNROLL for (int v = 0; v * VEC_SIZE < rows.count; v++) {
        NO_UNROLL for (int c = 0; c < pitch; c++) {
            realv square[VEC_SIZE];
            UNROLL for (int i = 0; i < VEC_SIZE; i++) square[i] = sums[AT(c * VEC_SIZE + i, v)];
            transpose_square(square);
            UNROLL for (int i = 0; i < VEC_SIZE; i++) worker->packed[i * pitch + c] = square[i];
        }
        Array from = worker->packed;
        NO_UNROLL for (int row = v * VEC_SIZE; row < MIN(rows.count, (v + 1) * VEC_SIZE); row++)
            NO_UNROLL for (int c = 0; c < rows.columns; c += VEC_SIZE)
                STORE(T, rows.at + row * rows.pitch + c, 1, prefix_mask(rows.columns - c), *from++);
    }
}
