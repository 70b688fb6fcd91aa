// The CPU schedule of the GEMM core. One worker for each core draws tiles until none is left. For each
// BLOCK_DEPTH of a tile it packs A and B into its own scratch memory, where the innermost loop reads them
// in order: MICRO_ROWS rows of A times a strip of up to 3 vectors of B, summed in registers.

#include "include/square.cl"
#include "cores/workers.cl"

#define STRIP 3
#include "gemm/block.cl"

#define STRIP_COLUMNS (STRIP * VEC_SIZE)
#define CACHE_LINE (64 / (int)sizeof(real))
// Pitches are a vector more than a power of two, to spread rows over the cache's sets.
#define PANEL (BLOCK_DEPTH + 1)          // vectors in a panel: VEC_SIZE lines, one vector for each depth
#define LINE (BLOCK_DEPTH / VEC_SIZE + 1)   // vectors in a line that is packed along the depth

#if A_DEPTH_FAST
#define A_ROWS(a, row) ((__global real *)((a) + (row) * LINE))
#define A_STEPS ((Steps){LINE * VEC_SIZE, 1})
#else
#define A_ROWS(a, row) ((__global real *)((a) + (row) / VEC_SIZE * PANEL) + (row) % VEC_SIZE)
#define A_STEPS ((Steps){1, VEC_SIZE})
#endif

INLINE void add_block(const int vectors, const __global real *a, const __global realv *b, int depth,
                      __global realv *c, int pitch, bool first) {
    realv sum[MICRO_ROWS][STRIP];
    multiply_block(sum, MICRO_ROWS, vectors, A_STEPS, a, (Steps){PANEL, 1}, b, depth);
    // Adding each block's sum at the end, not starting from it, keeps the chains of roundings short.
    UNROLL for (int i = 0; i < MICRO_ROWS; i++)
        UNROLL for (int v = 0; v < STRIP; v++)
            if (v < vectors) c[i * pitch + v] = first ? sum[i][v] : c[i * pitch + v] + sum[i][v];
}

// Turns up to VEC_SIZE lines that were packed along the depth into a panel.
INLINE void transpose(__global realv *panel, const __global realv *lines, int depth) {
    NO_UNROLL for (int k = 0; k * VEC_SIZE < depth; k++) {
        realv square[VEC_SIZE];
        UNROLL for (int i = 0; i < VEC_SIZE; i++) square[i] = lines[i * LINE + k];
        transpose_square(square);
        UNROLL for (int i = 0; i < VEC_SIZE; i++) panel[k * VEC_SIZE + i] = square[i];
    }
}

// Lines past the end of the matrix are computed and dropped. They are zeroed because stale bits may be
// denormal numbers, which are slow.
INLINE Block prepare_block(bool depth_fast, __global realv *to, int line, int lines, int multiple, int k,
                           int depth) {
    if (!depth_fast) return (Block){line, lines, k, depth, to, PANEL, 1, 2 * STRIP_COLUMNS};
    for (int i = lines * LINE; i < CEIL_DIV(lines, multiple) * multiple * LINE; i++) to[i] = ZERO;
    return (Block){k, depth, line, lines, to, 1, LINE, BLOCK_DEPTH};
}

// Row by row, so that memory is written in order.
INLINE void write_tile(const Epilogue *epilogue, const Destination *d, Task task, int rows, int columns,
                       const __global realv *c, int pitch) {
    Run runs[MAX_TILE_COLUMNS];
    int count = 0;
    const int step = COLUMN_STEP;  // d->stride[0], as a constant
    NO_UNROLL for (int v = 0; v * VEC_SIZE < columns; v++) {
        intv column = task.column + v * VEC_SIZE + COMPONENT, offsets = 0;
        UNROLL for (int i = 0; i < COLUMN_DIGITS; i++)
            offsets += divmod_vector(&column, d->extent[i]) * d->stride[i];
        offsets += column * d->stride[COLUMN_DIGITS];
        count = find_runs(runs, count, v, offsets, step, prefix_mask(columns - v * VEC_SIZE));
    }
    // Where a row is one stretch of memory, its whole vectors need neither the runs nor masks.
    const bool is_stretch = step == 1 && count == CEIL_DIV(columns, VEC_SIZE) &&
                            runs[count - 1].offset == runs[0].offset + (count - 1) * VEC_SIZE;
    const int plain = is_stretch ? columns / VEC_SIZE : 0;
    NO_UNROLL for (int row = 0; row < rows; row++) {
        const real own_bias = row_bias(epilogue, task.row + row);
        const int start = (task.row + row) * epilogue->row_stride + runs[0].offset;
        const Output *output = &epilogue->output;
        Epilogue moved = {{output->out + start, output->plain + start, output->side + start},
                          epilogue->bias, epilogue->alpha, epilogue->beta};
        EACH(i, TAIL_NUMBERS) moved.output.numbers.at[i] = output->numbers.at[i];
        NO_UNROLL for (int v = 0; v < plain; v++) {
            const realv bias = own_bias + column_bias(epilogue, task.column + v * VEC_SIZE, FULL_MASK);
            emit(&moved, c[row * pitch + v], bias, 0, v * VEC_SIZE, 1, FULL_MASK);
        }
        NO_UNROLL for (int r = plain; r < count; r++) {
            const int v = runs[r].vector;
            const realv bias = own_bias + column_bias(epilogue, task.column + v * VEC_SIZE, runs[r].mask);
            emit(epilogue, c[row * pitch + v], bias, task.row + row, runs[r].offset, step, runs[r].mask);
        }
    }
}

// `scratch` is, for each worker, these parts in this order. cpu_schedule.py computes its size.
#define A_VECTORS (MAX_TILE_ROWS * LINE)
#define B_VECTORS (MAX_TILE_COLUMNS * LINE)
#define STRIP_VECTORS (STRIP * PANEL)
#define C_VECTORS (MAX_TILE_ROWS * (MAX_TILE_COLUMNS / VEC_SIZE + 1))

KERNEL gemm(TENSOR(T, a), TENSOR(T, b), EPILOGUE_PARAMETERS, TENSOR(real, scratch), TENSOR(int, ticket),
            const Product product) {
    const Problem *problem = &product.problem;
    const Destination destination = product.destination;
    SEEK(scratch), SEEK(partials);
    __global realv *packed_a =
        (__global realv *)scratch + get_global_id(0) * (A_VECTORS + B_VECTORS + STRIP_VECTORS + C_VECTORS);
    __global realv *packed_b = packed_a + A_VECTORS, *transposed = packed_b + B_VECTORS;
    const bool split = problem->splits.value > 1;

    EACH_DRAWN(index, ticket + ticket_offset, problem->tasks) {
        const Task task = find_task(problem, index);
        const int rows = MIN(problem->tile_rows, problem->rows - task.row);
        const int columns = MIN(problem->tile_columns, problem->columns - task.column);
        __global realv *c = split ? partial_at(partials, problem, task) : transposed + STRIP_VECTORS;
        const int pitch = split ? problem->partial_vectors : problem->tile_columns / VEC_SIZE + 1;

        int k = task.depth;
#ifdef STREAMS
        if (problem->rows == 1)
            multiply_row(a + a_offset + task.batch * product.a.batch_stride,
                         A_DEPTH_FAST ? 1 : product.a.slow_stride,
                         b + b_offset + task.batch * product.b.batch_stride, product.b.slow_stride, task,
                         columns, c);
        else
#endif
        do {  // once even with no depth, which gives zeros
            const int depth = MIN(BLOCK_DEPTH, task.depth_end - k);
            CAT(A_LOADER, _pack)(a + a_offset + task.batch * product.a.batch_stride, &product.a,
                                 prepare_block(A_DEPTH_FAST, packed_a, task.row, rows, MICRO_ROWS, k, depth));
            NO_UNROLL for (int column = 0; column < columns; column += STRIP_COLUMNS) {
                const int packed = column % B_COLUMNS;  // B is packed that many columns at a time
                if (packed == 0) {
                    const int line = task.column + column, lines = MIN(B_COLUMNS, columns - column);
                    CAT(B_LOADER, _pack)(b + b_offset + task.batch * product.b.batch_stride, &product.b,
                                         prepare_block(B_DEPTH_FAST, packed_b, line, lines, VEC_SIZE, k, depth));
                }
                const int vectors = MIN(STRIP, CEIL_DIV(columns - column, VEC_SIZE));
                const __global realv *strip = B_DEPTH_FAST ? transposed : packed_b + packed / VEC_SIZE * PANEL;
                NO_UNROLL for (int v = 0; B_DEPTH_FAST && v < vectors; v++)
                    transpose(transposed + v * PANEL, packed_b + (packed + v * VEC_SIZE) * LINE, depth);

                const __global T *results = out + out_offset + task.batch * destination.batch_stride +
                                            column_offset(&destination, task.column + column);
                NO_UNROLL for (int row = 0; row < rows; row += MICRO_ROWS) {
                    // Their lines arrive during the arithmetic, instead of stalling the stores.
                    if (!split && k + BLOCK_DEPTH >= task.depth_end) EACH(i, MICRO_ROWS) {
                        const long start = (long)(task.row + row + i) * destination.row_stride;
                        EACH(line, CEIL_DIV(STRIP_COLUMNS * MIN(COLUMN_STEP, 2), CACHE_LINE))
                            PREFETCH(results + start + line * CACHE_LINE);
                    }
                    __global realv *corner = c + row * pitch + column / VEC_SIZE;
                    const bool first = k == task.depth;
                    if (vectors == 3) add_block(3, A_ROWS(packed_a, row), strip, depth, corner, pitch, first);
                    if (vectors == 2) add_block(2, A_ROWS(packed_a, row), strip, depth, corner, pitch, first);
                    if (vectors == 1) add_block(1, A_ROWS(packed_a, row), strip, depth, corner, pitch, first);
                }
            }
        } while ((k += BLOCK_DEPTH) < task.depth_end);

        if (!split) {
            const Epilogue epilogue = EPILOGUE_OF(task.batch);
            write_tile(&epilogue, &destination, task, rows, columns, c, pitch);
            NO_UNROLL for (int row = 0; TALLIES && row < rows; row++) {
                const real own_bias = row_bias(&epilogue, task.row + row);
                Tally tally = NO_TALLY;
                NO_UNROLL for (int v = 0; v * VEC_SIZE < columns; v++)
                    count_in(&tally, c[row * pitch + v] + own_bias, prefix_mask(columns - v * VEC_SIZE));
                const int part = task.column / problem->tile_columns;
                PUT_TOTAL(problem, part, task.batch, task.row + row, total_of(tally));
            }
        }
    }
}
