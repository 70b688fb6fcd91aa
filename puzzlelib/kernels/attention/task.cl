// Attention in memory that is linear in the lengths (after Dao, Fu, Ermon, Rudra and Ré, 2022).
// This file is what its schedules, gpu.cl and cpu.cl, have in common. passes.cl has the kernels.
//
// A task owns BLOCK rows of one head, queries or keys, and walks along the other kind a BLOCK at a time.
// Own rows always lie along the components of vectors, so no sum crosses components. A schedule provides
//   BEGIN_WORK(worker), EACH_TASK(index)   the frame of a kernel, which has WORKSPACE among its parameters
//   BEGIN_BLOCK(worker, row)   the start of the work on the other rows from `row` on
//   TILE(name)                 an [other][own] array, indexed by AT(i, v)
//   SUMS(name, columns)        a [column][own] array of zeros
//   EACH_VECTOR(v), OWN(v)     this work-item's vectors, and the own row in component 0 of each
//   EACH_QUAD(i, count), OTHER(i)   its part of `count` other rows, in fours, and the row that i stands for
//   hold                       own rows, prepared for `multiply`
//   multiply                   tile = others · transposed own rows
//   accumulate                 sums += transposed others · tile
//   add_to_others              a matrix of other rows = (or +=) scale · tile · own rows
//   rescale, write_sums
//   team_maximum, team_sum     over the work-items that share own rows, of which one IS_LEADER

typedef struct {
    int batch, head, row;
    int part;  // between the parts of a result that several tasks sum
} Strides;

typedef struct {
    int batch, head, other, own;  // `own` is 0 or 1
} MaskStrides;

typedef struct {
    int owns, others, tasks, split_length;
    Divisor slabs, splits, turns, heads;
    int depth, value_depth;
    int all_queries, all_keys;  // in all heads together
    int causal;
    uint seed[2], stream[2], dropped_below;
    Strides query, key, value, dy, out[3];
    MaskStrides mask[2];
    int first_block, end_block;  // the own blocks of this launch of the backward pass
} Problem;

typedef struct {
    int batch, head, flat_head;
    int turn;    // the own blocks of a head are dealt out in turns
    int split;   // of the other rows
    int column;  // of the results. A GPU sums WIDTH of them, and a wider head takes several tasks.
    bool owns_keys;
    int first, count;  // own rows
    int start, end;    // other rows
} Task;

INLINE Task find_task(const Problem *problem, int index, bool owns_keys) {
    Task task;
    task.owns_keys = owns_keys;
    task.column = divmod(&index, problem->slabs) * WIDTH;
    task.split = divmod(&index, problem->splits);
    task.turn = divmod(&index, problem->turns);
    task.flat_head = index;
    task.head = divmod(&index, problem->heads);
    task.batch = index;
    return task;
}

// Causal blocks leave out the other rows that they cannot meet.
INLINE void move_to_block(const Problem *problem, Task *task, int block) {
    task->first = block * BLOCK;
    task->count = MIN(BLOCK, problem->owns - task->first);
    task->start = task->split * problem->split_length;
    task->end = task->start + MIN(problem->split_length, problem->others - task->start);
    if (problem->causal && task->owns_keys) task->start = MAX(task->start, task->first);
    if (problem->causal && !task->owns_keys) task->end = MIN(task->end, task->first + task->count);
}

// Up to BLOCK rows of one head.
typedef struct {
    __global T *at;
    int pitch, count, columns;
} Rows;

INLINE int row_offset(Strides strides, Task task, int part, int row) {
    return part * strides.part + task.batch * strides.batch + task.head * strides.head + row * strides.row;
}
