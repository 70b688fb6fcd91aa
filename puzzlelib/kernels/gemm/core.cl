// The GEMM core: out[batch][row][column] = epilogue(sum over depth of A(row, depth) * B(depth, column)).
// This file is what its schedules, gpu.cl and cpu.cl, have in common.
//
// A loader (A_LOADER, B_LOADER) presents a tensor as a matrix with a fast axis, along which memory is more
// or less contiguous, and a slow one. A_DEPTH_FAST and B_DEPTH_FAST say which is the depth; the other
// numbers the "lines", rows of A or columns of B. A loader called NAME provides
//   NAME_layout                       its parameters, with a batch_stride
//   NAME_locate_fast, _locate_slow    GPU: an index as a cursor, a NAME_fast or a NAME_slow
//   NAME_set                          GPU: assigns a cursor of either kind
//   NAME_fetch                        GPU: the stored element at two cursors, or 0 outside the matrix
//   NAME_fetch4                       GPU: four along the fast axis, if A_WIDTH or B_WIDTH is 4
//   NAME_pack                         CPU: copies a Block
//
// A deep product is cut into splits. Their sums go to `partials`, and splits.cl adds them.

typedef struct {
    int rows, columns, depth;
    int tile_rows, tile_columns, split_depth, tasks;
    int partial_rows, partial_vectors, split_vectors;  // `partials` is [split][batch][row][vector]
    int channels, tally_field;
    Divisor row_tiles, column_tiles, splits;
} Problem;

typedef struct {
    int batch, split, row, column, depth, depth_end;
} Task;

// Neighbouring tasks share their part of B, usually the larger operand.
INLINE Task find_task(const Problem *problem, int index) {
    Task task;
    task.row = divmod(&index, problem->row_tiles) * problem->tile_rows;
    task.column = divmod(&index, problem->column_tiles) * problem->tile_columns;
    task.split = divmod(&index, problem->splits);
    task.batch = index;
    task.depth = task.split * problem->split_depth;
    task.depth_end = task.depth + MIN(problem->split_depth, problem->depth - task.depth);
    return task;
}

INLINE __global realv *partial_at(__global real *partials, const Problem *problem, Task task) {
    const int row = task.batch * problem->partial_rows + task.row;
    return (__global realv *)partials + task.split * problem->split_vectors + row * problem->partial_vectors +
           task.column / VEC_SIZE;
}

// Where results go. A column is a number of COLUMN_DIGITS + 1 digits, such as (image, y, x), each with a
// stride. Offsets must grow with the column.
typedef struct {
    int batch_stride, row_stride, bias_stride;
    Divisor extent[3];
    int stride[4];
} Destination;

INLINE int column_offset(const Destination *d, int column) {
    int offset = 0;
    UNROLL for (int i = 0; i < COLUMN_DIGITS; i++) offset += divmod(&column, d->extent[i]) * d->stride[i];
    return offset + column * d->stride[COLUMN_DIGITS];
}

INLINE bool is_contiguous(const Destination *d, const Problem *problem, int column) {
    return column + VEC_SIZE <= problem->columns &&
           column_offset(d, column + VEC_SIZE - 1) == column_offset(d, column) + VEC_SIZE - 1;
}

typedef struct {
    Output output;
    const __global T *bias;
    real alpha, beta;
    int row_stride;
} Epilogue;

#define EPILOGUE_PARAMETERS OUTPUT_PARAMETERS, TENSOR(real, partials), const real alpha, const real beta
#define EPILOGUE_OF(batch)                                                                 \
    ((Epilogue){OUTPUT_FROM((batch) * destination.batch_stride),                           \
                bias + bias_offset + (batch) * destination.bias_stride, alpha, beta,       \
                destination.row_stride})

// A row is a channel, of a product whose alpha is 1 and whose beta is 0.
#define PUT_TOTAL(problem, part, batch, row, total)                                                    \
    put_total(tallies + tallies_offset + (part) * (problem)->channels + (batch) * (problem)->rows + (row), \
              (problem)->tally_field, total)

INLINE real row_bias(const Epilogue *e, int row) { return ROW_BIAS ? GET(e->bias + row) : 0; }

INLINE realv column_bias(const Epilogue *e, int column, uint mask) {
    return COLUMN_BIAS ? LOAD(T, e->bias + column, 1, mask) : ZERO;
}

// alpha * sum + bias + beta * out, each part only if it is compiled in. So with beta 0 the output is not
// read. `offset` is that of component 0's column. The caller loads the bias, ahead of its
// stores: behind one, a load would have to wait.
INLINE void emit(const Epilogue *e, realv sum, realv bias, int row, int offset, int step, uint mask) {
    offset += row * e->row_stride;
    realv value = e->alpha * sum;
    if (ROW_BIAS || COLUMN_BIAS) value += bias;
    if (ACCUMULATE) value += e->beta * LOAD(T, e->output.out + offset, step, mask);
    put(&e->output, value, offset, step, mask);
}

typedef struct {
    CAT(A_LOADER, _layout) a;
    CAT(B_LOADER, _layout) b;
    Destination destination;
    Problem problem;
} Product;
