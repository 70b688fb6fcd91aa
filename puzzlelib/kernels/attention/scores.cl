// Flash attention (after Dao, Fu, Ermon, Rudra and Ré, 2022), whose memory is linear in the lengths: what its
// passes do to a tile alike. They serve every schedule, in the terms of task.cl.
//
// Masks and dropout are steps of their own, which most tiles skip.

#define INNER(i) (FIRST_INNER + INNER_DISTANCE(i))
#define EACH_ENTRY(i, v) EACH_VECTOR(v) EACH_ROW(i, count)

INLINE void add_masks(const Worker *worker, const Problem *problem, Task task, Array tile, int first,
                      int count, const __global real *mask, const __global real *padding) {
    NO_UNROLL for (int m = 0; m < 2; m += 1 + UNSEEN_ZERO) {
        const __global real *at = m ? padding : mask;
        if (at) EACH_VECTOR(v) {
            const uint valid = prefix_mask(task.count - OUTER(v));
            const int corner = mask_offset(problem, m, task, first, task.first + OUTER(v));
            if (valid) EACH_ROW(i, count) {
                const __global real *row = at + (corner + MIN(INNER(i), count - 1) * MASK_STRIDE(m, inner));
                tile[AT(i, v)] += MASK_STRIDE(m, outer) ? LOAD(real, row, 1, valid) : (realv)(*row);
                if (VEC_SIZE > 1) SETTLE(tile[AT(i, v)]);
            }
        }
    }
}

// What the causal mask hides, and the rows and keys past the last.
INLINE void hide(const Worker *worker, const Problem *problem, Task task, Array tile, int first, int count) {
    EACH_VECTOR(v) {
        // For each component: the first and the last row of the tile that it sees.
        const realintv outer = CONVERT(realint, OUTER(v) + COMPONENT), place = outer + (task.first - first);
        realintv earliest = (realintv)(0), latest = (realintv)(count - 1);
        if (task.keys_outer) latest = outer < task.count ? latest : (realintv)(-1);
        if (problem->causal && task.keys_outer) earliest = place - problem->causal_offset;
        if (problem->causal && !task.keys_outer) latest = MIN(place + problem->causal_offset, latest);
        earliest -= FIRST_INNER, latest -= FIRST_INNER;
        EACH_ROW(i, count) {
            const realintv distance = (realintv)(INNER_DISTANCE(i));
            tile[AT(i, v)] = (distance < earliest) | (distance > latest) ? (realv)(-INFINITY)
                : tile[AT(i, v)];
        }
    }
}

// From the products of the inner rows from `first` on. Each pass gets the same bits.
INLINE void make_scores(const Worker *worker, const Problem *problem, Task task, Array tile, int first,
                        int count, real scale, const __global real *mask, const __global real *padding) {
    EACH_ENTRY(i, v) tile[AT(i, v)] *= scale;
    if (mask || padding) add_masks(worker, problem, task, tile, first, count, mask, padding);
    const int lead = task.keys_outer ? task.first + BLOCK - first : first + STEP - task.first;  // of the keys
    const bool is_ragged = count < STEP || (task.keys_outer && task.count < BLOCK);
    if (is_ragged || (problem->causal && lead - 1 > problem->causal_offset))
        hide(worker, problem, task, tile, first, count);
}

INLINE void drop(const Worker *worker, const Problem *problem, Task task, Array tile, int count) {
    if (problem->dropout.threshold)
        EACH_ENTRY(i, v) tile[AT(i, v)] = CONVERT(realint, IS_KEPT(i, v)) != 0 ? tile[AT(i, v)] : ZERO;
}

#define MAKE_SCORES(tile) make_scores(worker, &problem, task, tile, first, count, scale, mask, padding)
#define DROP(tile) drop(worker, &problem, task, tile, count)

#define OUTER_ROWS(KIND, p, columns) KIND##_ROWS(p, task.first, task.count, columns)
#define RESULT_ROWS(p, index, head, part, columns) \
    ROWS(p, out[index], head, part, task.first, task.count, columns)
#define COUNT_FROM(first) MIN(STEP, task.end - (first))
#define EACH_INNER_BLOCK(first, count, next) \
    int first = task.start;                  \
    NO_UNROLL for (int count; (count = COUNT_FROM(first)) > 0; first = (next))

// A block of inner rows is of two operands: keys and values, or queries and the gradients of their results.
#define EXPECT_INNER(KIND, a, b, first)                                          \
    expect_inner(worker, 0, KIND##_ROWS(a, first, COUNT_FROM(first), head_dim)); \
    expect_inner(worker, 1, KIND##_ROWS(b, first, COUNT_FROM(first), value_dim))
#define EXPECT_KEYS(first) if ((first) < task.end) { EXPECT_INNER(KEY, key, value, first); }
#define INNER_ROWS(which, KIND, p, columns) inner_rows(worker, which, KIND##_ROWS(p, first, count, columns))
#define INNER_KEYS INNER_ROWS(0, KEY, key, head_dim)
#define INNER_VALUES INNER_ROWS(1, KEY, value, value_dim)

// A task of one query block. The longest causal ones come first.
INLINE Task find_query_task(const Problem *problem, int index) {
    Task task = find_task(problem, index, false);
    move_to_block(problem, &task, problem->outer_splits.value - 1 - task.outer_split);
    return task;
}

// `delta` is dy · y for each query, which equals the sum of its weights times their gradients.
#define BACKWARD_INPUTS INPUTS, TENSOR(T, dy), TENSOR(real, delta)
#define MAXIMA(row) (statistics + (row))
#define INVERSE_SUMS(row) (statistics + ALL_QUERIES + (row))
#define DELTAS(row) (delta + (row))

// From a score and the gradient of its weight after dropout, to the weight and the gradient of the score.
#define DIFFERENTIATE(i, v, row_max, inverse_sum, row_delta)                     \
    weights[AT(i, v)] = weight_of(weights[AT(i, v)] - row_max) * inverse_sum,    \
    gradients[AT(i, v)] = weights[AT(i, v)] * (keep_scale * gradients[AT(i, v)] - row_delta)
