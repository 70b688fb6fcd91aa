// The CPU schedule of the GEMM core. One worker for each core draws tiles until none is left. For each
// BLOCK_K of a tile it packs A and B into its own scratch memory, where the innermost loop reads them in
// order: MICRO_M rows of A times a strip of up to 3 vectors of B, summed in registers.
//
// A line is a row of A or a column of B. A K-major operand is packed line by line, in LINE vectors each, and
// an MN-major one in panels of PANEL vectors: VEC_SIZE lines, with a vector for each k.

#include "include/square.cl"
#include "cores/workers.cl"
#include "gemm/block.cl"

#define STRIP_COLUMNS (STRIP * VEC_SIZE)
#define CACHE_LINE (64 / (int)sizeof(real))

#if A_K_MAJOR
#define A_ROWS(a, row) ((__global real *)((a) + (row) * LINE))
#define A_STRIDES ((Strides){LINE * VEC_SIZE, 1})
#else
#define A_ROWS(a, row) ((__global real *)((a) + (row) / VEC_SIZE * PANEL) + (row) % VEC_SIZE)
#define A_STRIDES ((Strides){1, VEC_SIZE})
#endif

INLINE void add_block(const int vectors, const __global real *a, const __global realv *b, int k_count,
                      __global realv *c, int pitch, bool first) {
    realv sum[MICRO_M][STRIP];
    multiply_block(sum, MICRO_M, vectors, A_STRIDES, a, (Strides){PANEL, 1}, b, k_count);
    // Adding each block's sum at the end, not starting from it, keeps the chains of roundings short.
    EACH(i, MICRO_M) EACH(v, STRIP)
        if (v < vectors) c[i * pitch + v] = first ? sum[i][v] : c[i * pitch + v] + sum[i][v];
}

// Turns up to VEC_SIZE lines that were packed along K into a panel.
INLINE void transpose(__global realv *panel, const __global realv *lines, int k_count) {
    NO_UNROLL for (int k = 0; k * VEC_SIZE < k_count; k++) {
        realv square[VEC_SIZE];
        EACH(i, VEC_SIZE) square[i] = lines[i * LINE + k];
        transpose_square(square);
        EACH(i, VEC_SIZE) panel[k * VEC_SIZE + i] = square[i];
    }
}

// Lines past the end of the matrix are computed and dropped. They are zeroed because stale bits may be
// denormal numbers, which are slow.
INLINE Block prepare_block(bool k_major, __global realv *to, int line, int lines, int multiple, int k,
                           int k_count) {
    if (!k_major) return (Block){line, lines, k, k_count, to, PANEL, 1, 2 * STRIP_COLUMNS};
    for (int i = lines * LINE; i < CEIL_DIV(lines, multiple) * multiple * LINE; i++) to[i] = ZERO;
    return (Block){k, k_count, line, lines, to, 1, LINE, BLOCK_K};
}

// Row by row, so that memory is written in order.
INLINE void write_tile(const Epilogue *epilogue, const Destination *d, Task task, int rows, int columns,
                       const __global realv *c, int pitch) {
    Run runs[MAX_TILE_N];
    int count = 0;
    const int step = COLUMN_STEP;  // d->strides[0], as a constant
    NO_UNROLL for (int v = 0; v * VEC_SIZE < columns; v++) {
        intv column = task.column + v * VEC_SIZE + COMPONENT, offsets = 0;
        EACH(i, DIGITS) offsets += divmod_vector(&column, d->extents[i]) * d->strides[i];
        offsets += column * d->strides[DIGITS];
        count = find_runs(runs, count, v, offsets, step, prefix_mask(columns - v * VEC_SIZE));
    }
    // Where a row is one stretch of memory, its full vectors need neither the runs nor masks.
    const bool is_stretch = step == 1 && count == CEIL_DIV(columns, VEC_SIZE) &&
                            runs[count - 1].offset == runs[0].offset + (count - 1) * VEC_SIZE;
    const int plain = is_stretch ? columns / VEC_SIZE : 0;
    NO_UNROLL for (int row = 0; row < rows; row++) {
        const real own_bias = row_bias(epilogue, task.row + row);
        const int start = (task.row + row) * epilogue->row_stride + runs[0].offset;
        const Output *output = &epilogue->output;
        Epilogue moved = {{output->out + start, output->plain + start, output->side + start},
                          epilogue->bias, epilogue->alpha, epilogue->beta};
        EACH(i, OP_NUMBERS) moved.output.numbers.at[i] = output->numbers.at[i];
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

KERNEL gemm(TENSOR(T, a), TENSOR(T, b), EPILOGUE_PARAMETERS, TENSOR(real, scratch), TENSOR(int, ticket),
            const Product product) {
    const Problem *problem = &product.problem;
    const Destination destination = product.destination;
    SEEK(scratch), SEEK(partials);
    __global realv *packed_a = (__global realv *)scratch + get_global_id(0) * SCRATCH;
    __global realv *packed_b = packed_a + B_START, *transposed = packed_a + STRIP_START;
    const bool split = problem->splits.value > 1;

    EACH_DRAWN(index, ticket + ticket_offset, problem->tasks) {
        const Task task = find_task(problem, index);
        const int rows = MIN(problem->tile_m, problem->m - task.row);
        const int columns = MIN(problem->tile_n, problem->n - task.column);
        __global realv *c = split ? partial_at(partials, problem, task) : packed_a + C_START;
        const int pitch = split ? problem->partial_vectors : problem->tile_n / VEC_SIZE + 1;

        const __global T *own_a = a + a_offset + task.a_start, *own_b = b + b_offset + task.b_start;
        int k = task.k;
#ifdef STREAMS
        if (problem->m == 1)
            multiply_row(own_a, A_K_MAJOR ? 1 : product.a.ld, own_b, product.b.ld, task, columns, c);
        else
#endif
        do {  // once even if K is 0, which gives zeros
            const int k_count = MIN(BLOCK_K, task.k_end - k);
            CAT(A_LOADER, _pack)(own_a, &product.a,
                                 prepare_block(A_K_MAJOR, packed_a, task.row, rows, MICRO_M, k, k_count));
            NO_UNROLL for (int column = 0; column < columns; column += STRIP_COLUMNS) {
                const int packed = column % B_COLUMNS;  // B is packed that many columns at a time
                if (packed == 0) {
                    const int line = task.column + column, lines = MIN(B_COLUMNS, columns - column);
                    const Block block = prepare_block(B_K_MAJOR, packed_b, line, lines, VEC_SIZE, k, k_count);
                    CAT(B_LOADER, _pack)(own_b, &product.b, block);
                }
                const int vectors = MIN(STRIP, CEIL_DIV(columns - column, VEC_SIZE));
                const __global realv *strip = B_K_MAJOR ? transposed : packed_b + packed / VEC_SIZE * PANEL;
                NO_UNROLL for (int v = 0; B_K_MAJOR && v < vectors; v++)
                    transpose(transposed + v * PANEL, packed_b + (packed + v * VEC_SIZE) * LINE, k_count);

                const __global T *results = out + out_offset + task.batch * destination.batch_stride +
                                            column_offset(&destination, task.column + column);
                NO_UNROLL for (int row = 0; row < rows; row += MICRO_M) {
                    // Their lines arrive during the arithmetic, instead of stalling the stores.
                    if (!split && k + BLOCK_K >= task.k_end) EACH(i, MICRO_M) {
                        const long start = (long)(task.row + row + i) * destination.row_stride;
                        EACH(line, CEIL_DIV(STRIP_COLUMNS * MIN(COLUMN_STEP, 2), CACHE_LINE))
                            PREFETCH(results + start + line * CACHE_LINE);
                    }
                    __global realv *corner = c + row * pitch + column / VEC_SIZE;
                    const bool first = k == task.k;
                    const __global real *from = A_ROWS(packed_a, row);
                    if (vectors == 3) add_block(3, from, strip, k_count, corner, pitch, first);
                    if (vectors == 2) add_block(2, from, strip, k_count, corner, pitch, first);
                    if (vectors == 1) add_block(1, from, strip, k_count, corner, pitch, first);
                }
            }
        } while ((k += BLOCK_K) < task.k_end);

        if (!split) {
            const Epilogue epilogue = EPILOGUE_OF(task.batch);
            write_tile(&epilogue, &destination, task, rows, columns, c, pitch);
            NO_UNROLL for (int row = 0; CHANNEL_STATS && row < rows; row++) {
                const real own_bias = row_bias(&epilogue, task.row + row);
                RunningStats running = NO_STATS;
                NO_UNROLL for (int v = 0; v * VEC_SIZE < columns; v++) {
                    const uint mask = prefix_mask(columns - v * VEC_SIZE);
                    add_to_stats(&running, c[row * pitch + v] + own_bias, mask);
                }
                const int part = task.column / problem->tile_n;
                PUT_ROW_STATS(problem, part, task.batch, task.row + row, stats_of(running));
            }
        }
    }
}
