// The GPU schedule of the GEMM core. A group computes a TILE_ROWS x TILE_COLUMNS tile, and each work-item
// ITEM_ROWS x ITEM_COLUMNS of it in registers. While one step of STEP_DEPTH is multiplied out of local
// memory, the next is fetched into registers and then written to the other buffer: one barrier a step.
//
// A work-item's rows and columns come in fours, interleaved with its neighbours', so that local reads are
// 16 bytes wide and free of bank conflicts, and neighbours write neighbouring memory. LANES is 4.

#define SIDE(name) A_##name
#define LOADER(name) CAT(A_LOADER, name)
#define DEPTH_FAST A_DEPTH_FAST
#define LINES TILE_ROWS
#include "gemm/stage.cl"

#define SIDE(name) B_##name
#define LOADER(name) CAT(B_LOADER, name)
#define DEPTH_FAST B_DEPTH_FAST
#define LINES TILE_COLUMNS
#include "gemm/stage.cl"

#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define VECTORS (ITEM_COLUMNS / 4)
#define ROW_RUN MIN(ITEM_ROWS, 4)
#define ROW_HOP(i) ((i) / ROW_RUN * ITEMS_DOWN * ROW_RUN + (i) % ROW_RUN)
#define ROW_OF(i) (down * ROW_RUN + ROW_HOP(i))
#define VECTOR_OF(v) ((v) * ITEMS_ACROSS + across)
#define EACH_ROW(i) UNROLL for (int i = 0; i < ITEM_ROWS; i++)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < VECTORS; v++)
#define EACH_ROW_INSIDE(i) EACH_ROW(i) if (ROW_OF(i) < rows)

// Selected, since indexing registers would spill them.
INLINE realv lane(realv four, int j) {
    return (realv)(j < 2 ? (j == 0 ? four.x : four.y) : (j == 2 ? four.z : four.w));
}

// One register more would leave GCN a single wavefront on each SIMD, whichever compiler the user has.
#if defined(__AMDGCN__) && REAL_BYTES == 4
__attribute__((amdgpu_num_vgpr(128)))
#endif
KERNEL gemm(TENSOR(T, a), TENSOR(T, b), EPILOGUE_PARAMETERS, const Product product) {
    __local realv tile_a[2][STEP_DEPTH * A_PITCH / 4], tile_b[2][STEP_DEPTH * B_PITCH / 4];
    const Problem *problem = &product.problem;
    const Task task = find_task(problem, get_group_id(0));
    const uint across = (uint)get_local_id(0) % ITEMS_ACROSS, down = (uint)get_local_id(0) / ITEMS_ACROSS;
    a += a_offset + task.batch * product.a.batch_stride;
    b += b_offset + task.batch * product.b.batch_stride;
    SEEK(partials);

    A_Stage stage_a;
    B_Stage stage_b;
    A_begin(&stage_a, &product.a, task.row);
    B_begin(&stage_b, &product.b, task.column);
    A_fetch(&stage_a, a, &product.a, task.depth);
    B_fetch(&stage_b, b, &product.b, task.depth);

    realv sum[ITEM_ROWS][VECTORS];
    EACH_ROW(i) EACH_VECTOR(v) sum[i][v] = ZERO;

    for (int k = task.depth, buffer = 0; k < task.depth_end; k += STEP_DEPTH, buffer ^= 1) {
        A_publish(&stage_a, (__local real *)tile_a[buffer]);
        B_publish(&stage_b, (__local real *)tile_b[buffer]);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (k + STEP_DEPTH < task.depth_end) {
            A_fetch(&stage_a, a, &product.a, k + STEP_DEPTH);
            B_fetch(&stage_b, b, &product.b, k + STEP_DEPTH);
        }
        const __local real *own_a = (const __local real *)tile_a[buffer] + down * ROW_RUN;
        const __local realv *own_b = tile_b[buffer] + across;
        UNROLL for (int d = 0; d < STEP_DEPTH; d++) {
            realv row[VECTORS];
            EACH_VECTOR(v) row[v] = own_b[d * (B_PITCH / 4) + v * ITEMS_ACROSS];
            EACH_VECTOR(v) EACH_ROW(i) sum[i][v] += own_a[d * A_PITCH + ROW_HOP(i)] * row[v];
        }
    }

    const int rows = problem->rows - task.row;
    const Destination destination = product.destination;
    const Epilogue epilogue = EPILOGUE_OF(task.batch);
    real row_biases[ITEM_ROWS];
    EACH_ROW(i) row_biases[i] = row_bias(&epilogue, task.row + MIN((int)ROW_OF(i), rows - 1));
#if TALLIES
    __local Total totals[GROUP];
    EACH_ROW(i) {
        Tally tally = NO_TALLY;
        EACH_VECTOR(v) {
            const uint lanes = first_lanes(problem->columns - task.column - VECTOR_OF(v) * 4);
            count_in(&tally, sum[i][v] + row_biases[i], lanes);
        }
        const Total total = team_total(tally, ITEMS_ACROSS, totals);
        if (across == 0 && ROW_OF(i) < rows && problem->splits.value == 1)
            PUT_TOTAL(problem, task.column / TILE_COLUMNS, task.batch, task.row + ROW_OF(i), total);
    }
#endif
    EACH_VECTOR(v) {
        const int column = task.column + VECTOR_OF(v) * 4, count = problem->columns - column;
        if (count <= 0) continue;
        if (problem->splits.value > 1) {
            __global realv *partial = partial_at(partials, problem, task) + VECTOR_OF(v);
            EACH_ROW_INSIDE(i) partial[ROW_OF(i) * problem->partial_vectors] = sum[i][v];
            continue;
        }
        const realv biases = column_bias(&epilogue, column, first_lanes(count));
        if (is_contiguous(&destination, problem, column)) {
            const int offset = column_offset(&destination, column);
            EACH_ROW_INSIDE(i)
                emit(&epilogue, sum[i][v], row_biases[i] + biases, task.row + ROW_OF(i), offset, 1,
                     ALL_LANES);
            continue;
        }
        NO_UNROLL for (int j = 0; j < MIN(count, 4); j++) {
            const int offset = column_offset(&destination, column + j);
            EACH_ROW_INSIDE(i)
                emit(&epilogue, lane(sum[i][v], j), row_biases[i] + lane(biases, j), task.row + ROW_OF(i),
                     offset, 1, 1);
        }
    }
}
