// The GPU schedule of the GEMM core: a group multiplies one tile, and applies the epilogue to it.

#include "gemm/tile.cl"

// One register more would leave GCN a single wavefront on each SIMD, whichever compiler the user has. Tiles
// with longer steps or more sums are for chips with more registers.
#if defined(__AMDGCN__) && REAL_BYTES == 4 && !MMA && ITEM_M * ITEM_N * DEPTH <= 512
#define HAS_128_REGISTERS 1
#else
#define HAS_128_REGISTERS 0
#endif

// The rows whose epilogue loads together.
#define AT_ONCE (ITEM_M == 1 || !(HAS_SIDE || ACCUMULATE) ? 1 : HAS_128_REGISTERS || ACCUMULATE ? 2 : 4)
#define EACH_ROW_INSIDE(i) EACH_ROW(i) if (ROW_OF(i) < rows)
#define PLACE_OF(i) row_place(destination, task.row + ROW_OF(i))

// Selected, since indexing registers would spill them.
INLINE realv component(realv four, int j) {
    return (realv)(j < 2 ? (j == 0 ? four.x : four.y) : (j == 2 ? four.z : four.w));
}

// Whether every row has an aligned vector at this column's offset.
INLINE bool is_aligned(const Output *output, const Destination *d, int offset) {
    int strides = CHANNELS_LAST ? 0 : d->row_stride;
    EACH(i, CHANNELS_LAST * (DIGITS + 1)) strides |= d->strides[i];
    const __global T *out = output->out + offset;
    return IS_ALIGNED(out, 4) & IS_ALIGNED(out + strides, 4) &
           IS_ALIGNED(HAS_SIDE ? output->side + offset : out, 4) &
           IS_ALIGNED(KEEPS_PLAIN ? output->plain + offset : out, 4);
}

// Vector v of each of this work-item's rows. It has one or two.
INLINE void store_vector(const Epilogue *epilogue, const Problem *problem, const Destination *destination,
                         Task task, __global real *partials, realv sum[ITEM_M][VECTORS],
                         const real *row_biases, const int v) {
    const uint across = ACROSS, down = DOWN;
    const int rows = problem->m - task.row;
    const int column = task.column + VECTOR_OF(v) * 4, count = problem->n - column;
    if (count <= 0) return;
    if (problem->splits.value > 1) {
        __global realv *partial = partial_at(partials, problem, task) + VECTOR_OF(v);
        EACH_ROW_INSIDE(i) partial[ROW_OF(i) * problem->partial_vectors] = sum[i][v];
        return;
    }
    const realv biases = column_bias(epilogue, column, prefix_mask(count));
    const Output *output = &epilogue->output;
    const int first = column_offset(destination, column);
    if (is_contiguous(destination, problem, column) && is_aligned(output, destination, first)) {
        // Some rows load all that they need before any of them stores, and so wait for memory only once.
        EACH(part, ITEM_M / AT_ONCE) if (ROW_OF(part * AT_ONCE) < rows) {
            int offsets[AT_ONCE];
            realv values[AT_ONCE], sides[AT_ONCE];
            EACH(j, AT_ONCE) {
                const int i = part * AT_ONCE + j;  // past the edge, it reads the first of these rows again
                offsets[j] = j == 0 || ROW_OF(i) < rows ? first + offset_of_row(epilogue, PLACE_OF(i))
                    : offsets[0];
                values[j] = with_bias(epilogue, sum[i][v], row_biases[i] + biases);
                if (ACCUMULATE) values[j] += epilogue->beta * LOAD_FOUR(output->out + offsets[j]);
                sides[j] = HAS_SIDE ? LOAD_FOUR(output->side + offsets[j]) : ZERO;
            }
            EACH(j, AT_ONCE) if (ROW_OF(part * AT_ONCE + j) < rows) {
                if (KEEPS_PLAIN) STORE_FOUR(output->plain + offsets[j], values[j]);
                STORE_FOUR(output->out + offsets[j], result_of(output, values[j], sides[j]));
            }
        }
        return;
    }
    NO_UNROLL for (int j = 0; j < MIN(count, 4); j++) {
        const int offset = column_offset(destination, column + j);
        EACH_ROW_INSIDE(i)
            emit(epilogue, component(sum[i][v], j), row_biases[i] + component(biases, j), PLACE_OF(i),
                 offset, 1, 1);
    }
}

#if HAS_128_REGISTERS
__attribute__((amdgpu_num_vgpr(128)))
#endif
KERNEL gemm(TENSOR(T, a), TENSOR(T, b), EPILOGUE_PARAMETERS, const Product product) {
    DECLARE_TILES;
    const Problem *problem = &product.problem;
    const Task task = find_task(problem, GROUP_ID);
    const uint across = ACROSS, down = DOWN;
    a += a_offset + task.a_start;
    b += b_offset + task.b_start;
    SEEK(partials);

    A_Stage stage_a;
    B_Stage stage_b;
    A_begin(&stage_a, &product.a, task.row, problem->m);
    B_begin(&stage_b, &product.b, task.column, problem->n);
    realv sum[ITEM_M][VECTORS];
    multiply_tile(sum, &stage_a, a, &product.a, &stage_b, b, &product.b, task.k, task.k_end, tiles, exchange);

    const int rows = problem->m - task.row;
    const Destination destination = product.destination;
    const Epilogue epilogue = EPILOGUE_OF(task.batch);
    real row_biases[ITEM_M];
    EACH_ROW(i) row_biases[i] = row_bias(&epilogue, task.row + MIN((int)ROW_OF(i), rows - 1));
#if CHANNEL_STATS && CHANNELS_LAST
    EACH_VECTOR(v) {
        const int first = task.column + v * ITEMS_ACROSS * 4, column = first + across * 4;
        const realv biases = column_bias(&epilogue, column, prefix_mask(problem->n - column));
        ColumnStats own = NO_COLUMN_STATS;
        EACH_ROW_INSIDE(i) add_to_column_stats(&own, sum[i][v] + biases);
        put_column_stats(COLUMN_STATS_AT(problem, task.row / TILE_M, task.batch, first), problem->stats_field,
                         own, MIN(rows, TILE_M), problem->splits.value == 1 ? problem->n - first : 0,
                         ITEMS_ACROSS, (__local realv *)tiles);
    }
#elif CHANNEL_STATS
    __local Stats *shared = (__local Stats *)tiles;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ROW(i) {
        RunningStats running = NO_STATS;
        EACH_VECTOR(v) {
            const uint mask = prefix_mask(problem->n - task.column - VECTOR_OF(v) * 4);
            add_to_stats(&running, sum[i][v] + row_biases[i], mask);
        }
        const Stats own = reduce_stats(running, ITEMS_ACROSS, shared);
        if (across == 0 && ROW_OF(i) < rows && problem->splits.value == 1)
            PUT_ROW_STATS(problem, task.column / TILE_N, task.batch, task.row + ROW_OF(i), own);
    }
#endif
    // Not a loop, which Mesa would find too long to unroll with some epilogues. `sum` would go to memory.
    store_vector(&epilogue, problem, &destination, task, partials, sum, row_biases, 0);
    if (VECTORS > 1)
        store_vector(&epilogue, problem, &destination, task, partials, sum, row_biases, VECTORS - 1);
}
