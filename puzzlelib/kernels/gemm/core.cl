// The GEMM core: out[batch][row][column] = epilogue(sum over k of A(row, k) * B(k, column)), for an M x K
// matrix A and a K x N matrix B. This file is what its schedules, gpu.cl and cpu.cl, have in common.
//
// A loader (A_LOADER, B_LOADER) presents a tensor as a matrix with a fast axis, along which memory is more
// or less contiguous, and a slow one. K is the fast axis of a K-major operand (A_K_MAJOR, B_K_MAJOR), and
// the slow one of an MN-major operand. A loader called NAME provides
//   NAME_layout                       its parameters
//   NAME_locate_fast, _locate_slow    GPU: an index inside the matrix as a NAME_cursor
//   NAME_set                          GPU: assigns a cursor
//   NAME_has                          GPU: whether the element at two cursors is stored, and is no padding
//   NAME_address                      GPU: where it then lies, as the first of A_WIDTH or B_WIDTH neighbours
//   NAME_pack                         CPU: copies a Block
//
// With split-K, each split of K leaves its sums in `partials`, and split_k.cl adds them.

typedef struct {
    int m, n, k;
    int tile_m, tile_n, k_per_split, tasks;
    int partial_rows, partial_vectors, split_vectors;  // `partials` is [split][batch][row][vector]
    int channels, stats_field;
    Divisor tiles_m, tiles_n, splits;
    Divisor batch_extents[BATCH_AXES];  // innermost first; the last is not used
    int a_strides[BATCH_AXES], b_strides[BATCH_AXES];
} Problem;

typedef struct {
    int batch, split, row, column, k, k_end;
    int a_start, b_start;  // of this batch's matrices
} Task;

#define BAND 8u  // tiles along M

// Neighbouring tasks share their part of B. A GPU runs hundreds at once, so there they go through the tiles
// in bands, and find both operands in the cache.
INLINE Task find_task(const Problem *problem, int index) {
    Task task = {0};
    uint down = divmod(&index, problem->tiles_m), across = divmod(&index, problem->tiles_n);
    if (GPU) {
        const uint tile = across * problem->tiles_m.value + down;
        const uint top = quotient(tile / BAND, problem->tiles_n) * BAND;
        const uint height = MIN(BAND, problem->tiles_m.value - top);
        const uint rest = tile - top * problem->tiles_n.value;
        across = rest / height, down = top + (rest - across * height);
    }
    task.row = down * problem->tile_m, task.column = across * problem->tile_n;
    task.split = divmod(&index, problem->splits);
    task.batch = index;
    task.k = task.split * problem->k_per_split;
    task.k_end = task.k + MIN(problem->k_per_split, problem->k - task.k);
    EACH(axis, BATCH_AXES) {
        const int at = axis < BATCH_AXES - 1 ? divmod(&index, problem->batch_extents[axis]) : index;
        task.a_start += at * problem->a_strides[axis], task.b_start += at * problem->b_strides[axis];
    }
    return task;
}

INLINE __global realv *partial_at(__global real *partials, const Problem *problem, Task task) {
    const int row = task.batch * problem->partial_rows + task.row;
    return (__global realv *)partials + task.split * problem->split_vectors + row * problem->partial_vectors +
           task.column / VEC_SIZE;
}

// Where results go. A column is a number of DIGITS + 1 digits, such as (image, y, x), each with a stride.
// Offsets must grow with the column. With CHANNELS_LAST the digits are a row's, and columns are contiguous.
typedef struct {
    int batch_stride, row_stride, bias_stride;
    Divisor extents[3];
    int strides[4];
} Destination;

INLINE int offset_of_digits(const Destination *d, int number) {
    int offset = 0;
    EACH(i, DIGITS) offset += divmod(&number, d->extents[i]) * d->strides[i];
    return offset + number * d->strides[DIGITS];
}

INLINE int column_offset(const Destination *d, int column) {
    return CHANNELS_LAST ? column : offset_of_digits(d, column);
}

// In steps of `row_stride`.
INLINE int row_place(const Destination *d, int row) { return CHANNELS_LAST ? offset_of_digits(d, row) : row; }

INLINE bool is_contiguous(const Destination *d, const Problem *problem, int column) {
    return column + VEC_SIZE <= problem->n &&
           column_offset(d, column + VEC_SIZE - 1) == column_offset(d, column) + VEC_SIZE - 1;
}

typedef struct {
    Output output;
    const __global T *bias;
    real alpha, beta;
    int row_stride;
} Epilogue;

#define EPILOGUE_PARAMETERS OUTPUT_PARAMETERS, TENSOR(real, partials), const real alpha, const real beta
#define EPILOGUE_OF(batch)                                       \
    ((Epilogue){OUTPUT_FROM((batch) * destination.batch_stride), \
                bias + bias_offset + (batch) * destination.bias_stride, alpha, beta, destination.row_stride})

// A row is a channel, or with CHANNELS_LAST a column, of a product whose alpha is 1 and whose beta is 0.
#define COLUMN_STATS_AT(problem, part, batch, column) \
    (stats + stats_offset + (part) * (problem)->channels + (batch) * (problem)->n + (column))
#define PUT_ROW_STATS(problem, part, batch, row, own)                                               \
    put_stats(stats + stats_offset + (part) * (problem)->channels + (batch) * (problem)->m + (row), \
              (problem)->stats_field, own)

INLINE real row_bias(const Epilogue *e, int row) { return ROW_BIAS ? GET(e->bias + row) : 0; }

INLINE realv column_bias(const Epilogue *e, int column, uint mask) {
    return COLUMN_BIAS ? LOAD(T, e->bias + column, 1, mask) : ZERO;
}

INLINE int offset_of_row(const Epilogue *e, int place) {
    return CHANNELS_LAST ? place : place * e->row_stride;
}

INLINE realv with_bias(const Epilogue *e, realv sum, realv bias) {
    const realv scaled = e->alpha * sum;
    return ROW_BIAS || COLUMN_BIAS ? scaled + bias : scaled;
}

// alpha * sum + bias + beta * out, each part only if it is compiled in. So with beta 0 the output is not
// read. `offset` is that of component 0's column. The caller loads the bias, ahead of its stores: behind
// one, a load would have to wait.
INLINE void emit(const Epilogue *e, realv sum, realv bias, int row, int offset, int step, uint mask) {
    offset += offset_of_row(e, row);
    realv value = with_bias(e, sum, bias);
    if (ACCUMULATE) value += e->beta * LOAD(T, e->output.out + offset, step, mask);
    put(&e->output, value, offset, step, mask);
}

typedef struct {
    A_LAYOUT a;
    B_LAYOUT b;
    Destination destination;
    Problem problem;
} Product;
