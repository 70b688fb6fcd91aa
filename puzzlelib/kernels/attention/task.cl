// What the kernels of attention and their schedules have in common.
//
// Scores are computed in tiles of BLOCK outer rows by STEP inner rows. The outer block stays, while the inner
// loop goes through the rows of the other kind. Queries are outer in the forward pass, and keys in the
// backward pass. Outer rows lie along the components of vectors, so no sum crosses components. A schedule
// (cpu.cl, or gpu.cl with items.cl or fragments.cl) provides
//   DECLARE_SHARED, BEGIN_WORK       the top of a kernel; the start of an outer block, with `worker`
//   expect_inner, EXPECT_STATISTIC   what the next tile will read
//   begin_block                      starts a tile. inner_rows and STATISTIC then give what was expected
//   TILE(name)                       an [inner][outer] array, indexed by AT(i, v)
//   ACCUMULATOR(name, columns)       a [column][outer] array of zeros
//   EACH_VECTOR(v), OUTER(v)         this work-item's vectors, and the outer row in component 0 of each
//   EACH_ROW(i, count)               its part of `count` inner rows or more: FIRST_INNER + INNER_DISTANCE(i)
//   IS_KEPT(i, v)                    by dropout
//   LOAD_OUTER(name, rows)           declares outer rows, prepared for `multiply`
//   multiply                         tile = inner rows · transposed outer rows
//   accumulate                       accumulator += transposed inner rows · tile
//   add_to_inner                     a matrix of inner rows = (or +=) scale · tile · outer rows, but for MMA
//   rescale, store_accumulator, weight_of (exp), GREATER, SETTLE
//   max_over_inner, sum_over_inner   across the work-items that share outer rows, of which one IS_LEADER

#include "include/decay.cl"

// The frame of a kernel, which has WORKSPACE among its parameters. On a CPU, a worker for each core draws
// tasks.
#if GPU
#define WORKSPACE
#define EACH_TASK(index) const int index = GROUP_ID;
#else
#define WORKSPACE TENSOR(real, scratch), const int share, TENSOR(int, ticket),
#define EACH_TASK(index) for (int index; (index = next_task(ticket + ticket_offset, problem.tasks)) >= 0;)
#endif

// `statistics` is [2][query]: the maximum of a row of scores, and 1 / the sum of exp(score − maximum). They
// stand for the usual logsumexp, in which a mask of −1e9 on a whole row would round the sum away. Both are 0
// for a query that sees no key. `keep_scale` is 1 / (1 − the probability of dropout).
#define INPUTS                                                                                     \
    TENSOR(T, query), TENSOR(T, key), TENSOR(T, value), TENSOR(real, mask), TENSOR(real, padding), \
        TENSOR(real, statistics), const real scale, const real keep_scale
#define SEEK_INPUTS SEEK(query), SEEK(key), SEEK(value), SEEK(mask), SEEK(padding), SEEK(statistics)
#define ALL_QUERIES (problem.batch * problem.heads * problem.queries)

#define LOWEST (-CAT(MAX_, real))
#define MAX_float FLT_MAX
#define MAX_double DBL_MAX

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
    int batch, heads, queries, keys, head_dim, value_dim, tasks;
    int causal, causal_offset;  // query i sees the keys up to i + causal_offset
    int split_length;           // the inner rows of one task
    int task_heads;             // the query heads of one task. Those of a key head take `head_splits` tasks
    Divisor key_heads, head_splits, column_tiles, inner_splits, outer_splits;
    Strides query, key, value, dy, out[3];
    MaskStrides mask[2];
    int first_block, end_block;  // the key blocks of this launch of the backward pass
    // As an argument of its own, it would stay in scalar registers, and Mesa 25 would spill some on RDNA.
    WeightDropout dropout;
} Problem;

typedef struct {
    int batch, key_head, head_split;
    int head, flat_head;  // of the queries, within the sample and among all
    int heads_left;       // after this one
    int outer_split;  // the outer blocks of a head are dealt out round-robin
    int inner_split;  // as in split-K: a stretch of the inner rows
    int column;       // of the results. A GPU accumulates WIDTH of them, and a wider head takes several tasks
    bool keys_outer;
    int first, count;  // outer rows
    int start, end;    // inner rows
} Task;

// An initializer, since Mesa loses the stores to a struct that was copied whole.
#define COPY_OF(t)                                                                                       \
    {t.batch, t.key_head, t.head_split, t.head, t.flat_head, t.heads_left, t.outer_split, t.inner_split, \
     t.column, t.keys_outer, t.first, t.count, t.start, t.end}

INLINE Task find_task(const Problem *problem, int index, bool keys_outer) {
    Task task;
    task.keys_outer = keys_outer;
    task.column = divmod(&index, problem->column_tiles) * WIDTH;
    task.inner_split = divmod(&index, problem->inner_splits);
    task.outer_split = divmod(&index, problem->outer_splits);
    task.flat_head = index * problem->task_heads;
    task.head_split = divmod(&index, problem->head_splits);
    task.key_head = divmod(&index, problem->key_heads);
    task.batch = index;
    task.head = task.flat_head - task.batch * problem->heads;
    task.heads_left = problem->task_heads - 1;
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
    if (problem->causal && task->keys_outer)
        task->start = MAX(task->start, (task->first - problem->causal_offset) & -BLOCK);
    if (problem->causal && !task->keys_outer)
        task->end = MIN(task->end, task->first + task->count + problem->causal_offset);
}

// The inner row that follows: `next`, or the start in the task's next head. After the last, it has its first
// again.
INLINE int advance(const Problem *problem, Task *task, int next) {
    if (next < task->end) return next;
    const bool is_last = task->heads_left == 0;
    const int step = is_last ? 1 - problem->task_heads : 1;
    task->head += step, task->flat_head += step, task->heads_left -= step;
    return is_last ? next : task->start;
}

// Rows of one head.
typedef struct {
    __global T *at;
    int pitch, count, columns;
} Rows;

INLINE int row_offset(Strides strides, Task task, int head, int part, int row) {
    return part * strides.part + task.batch * strides.batch + head * strides.head + row * strides.row;
}

#define ROWS(p, strides, head, part, first, count, columns)                                       \
    ((Rows){p + row_offset(problem.strides, task, head, part, first), problem.strides.row, count, \
     problem.columns})
#define QUERY_ROWS(p, first, count, columns) ROWS(p, p, task.head, 0, first, count, columns)
#define KEY_ROWS(p, first, count, columns) ROWS(p, p, task.key_head, 0, first, count, columns)

// Of the attention mask if m is 0, and else of the padding mask.
#define MASK_STRIDE(m, axis) (m ? problem->mask[1].axis : problem->mask[0].axis)

INLINE int mask_offset(const Problem *problem, int m, Task task, int inner, int outer) {
    const int head = task.batch * MASK_STRIDE(m, batch) + task.head * MASK_STRIDE(m, head);
    return head + inner * MASK_STRIDE(m, inner) + outer * MASK_STRIDE(m, outer);
}
