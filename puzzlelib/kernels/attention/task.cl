// What the two schedules of flash attention, gpu.cl and cpu.cl, have in common. flash.cl has the kernels.
//
// Scores are computed in tiles of a query block by a key block, of BLOCK rows each. The outer block stays,
// while the inner loop goes through the blocks of the other kind. Queries are outer in the forward pass, and
// keys in the backward pass. Outer rows lie along the components of vectors, so no sum crosses components.
// A schedule provides
//   BEGIN_WORK(worker), EACH_TASK(index)   the frame of a kernel, which has WORKSPACE among its parameters
//   BEGIN_BLOCK(worker, row)         the start of the inner block from `row` on
//   TILE(name)                       an [inner][outer] array, indexed by AT(i, v)
//   ACCUMULATOR(name, columns)       a [column][outer] array of zeros
//   EACH_VECTOR(v), OUTER(v)         this work-item's vectors, and the outer row in component 0 of each
//   EACH_QUAD(i, count), INNER(i)    its part of `count` inner rows, in fours, and the row that i stands for
//   load_outer                       outer rows, prepared for `multiply`
//   multiply                         tile = inner rows · transposed outer rows
//   accumulate                       accumulator += transposed inner rows · tile
//   add_to_inner                     a matrix of inner rows = (or +=) scale · tile · outer rows
//   rescale, store_accumulator
//   max_over_inner, sum_over_inner   across the work-items that share outer rows, of which one IS_LEADER

// In elements, and of any sign. The head dimension is contiguous.
typedef struct {
    int batch, head, row;
    int part;  // between the partial results of a split
} Strides;

typedef struct {
    int batch, head, inner, outer;  // `outer` is 0 or 1
} MaskStrides;

typedef struct {
    uint seed[2], stream[2];
    uint threshold;  // a weight that draws less is dropped
} WeightDropout;

typedef struct {
    int batch, queries, keys, head_dim, value_dim, causal, tasks;
    int split_length;  // the inner rows of one task
    Divisor heads, column_tiles, inner_splits, outer_splits;
    Strides query, key, value, dy, out[3];
    MaskStrides mask[2];
    int first_block, end_block;  // the key blocks of this launch of the backward pass
    // As an argument of its own, it would stay in scalar registers, and Mesa 25 would spill some on RDNA.
    WeightDropout dropout;
} Problem;

typedef struct {
    int batch, head, flat_head;
    int outer_split;  // the outer blocks of a head are dealt out round-robin
    int inner_split;  // as in split-K: a stretch of the inner rows
    int column;       // of the results. A GPU accumulates WIDTH of them, and a wider head takes several tasks
    bool keys_outer;
    int first, count;  // outer rows
    int start, end;    // inner rows
} Task;

INLINE Task find_task(const Problem *problem, int index, bool keys_outer) {
    Task task;
    task.keys_outer = keys_outer;
    task.column = divmod(&index, problem->column_tiles) * WIDTH;
    task.inner_split = divmod(&index, problem->inner_splits);
    task.outer_split = divmod(&index, problem->outer_splits);
    task.flat_head = index;
    task.head = divmod(&index, problem->heads);
    task.batch = index;
    return task;
}

// The inner blocks that a causal mask hides in full are left out.
INLINE void move_to_block(const Problem *problem, Task *task, int block) {
    const int outer_rows = task->keys_outer ? problem->keys : problem->queries;
    const int inner_rows = task->keys_outer ? problem->queries : problem->keys;
    task->first = block * BLOCK;
    task->count = MIN(BLOCK, outer_rows - task->first);
    task->start = task->inner_split * problem->split_length;
    task->end = task->start + MIN(problem->split_length, inner_rows - task->start);
    if (problem->causal && task->keys_outer) task->start = MAX(task->start, task->first);
    if (problem->causal && !task->keys_outer) task->end = MIN(task->end, task->first + task->count);
}

// Up to BLOCK rows of one head.
typedef struct {
    __global T *at;
    int pitch, count, columns;
} Rows;

INLINE int row_offset(Strides strides, Task task, int part, int row) {
    return part * strides.part + task.batch * strides.batch + task.head * strides.head + row * strides.row;
}
