// The forward pass of flash attention. The softmax is online: relative to the maximum so far, with a
// correction of what was accumulated whenever that rises.

KERNEL attention_forward(INPUTS, TENSOR(T, y), WORKSPACE const Problem problem) {
    SEEK_INPUTS, SEEK(y);
    DECLARE_SHARED(false);
    EACH_TASK(index) {
        const Task task = find_query_task(&problem, index);
        BEGIN_WORK;
        EXPECT_KEYS(task.start)
        LOAD_OUTER(queries, OUTER_ROWS(QUERY, query, head_dim));
        TILE(weights);
        ACCUMULATOR(output, problem.value_dim);
        realv row_max[VECTORS], row_sum[VECTORS];
        EACH_VECTOR(v) row_max[v] = (realv)(LOWEST), row_sum[v] = ZERO;

        EACH_INNER_BLOCK(first, count, first + STEP) {
            begin_block(worker, &problem, task, first, count);
            EXPECT_KEYS(first + STEP)
            multiply(worker, weights, queries, INNER_KEYS);
            MAKE_SCORES(weights);
            EACH_VECTOR(v) {
                realv new_max = row_max[v], added = ZERO;
                EACH_ROW(i, count) new_max = GREATER(weights[AT(i, v)], new_max);
                new_max = max_over_inner(worker, new_max);
                EACH_ROW(i, count) added += weights[AT(i, v)] = weight_of(weights[AT(i, v)] - new_max);
                const realv correction = weight_of(row_max[v] - new_max);
                row_max[v] = new_max, row_sum[v] = row_sum[v] * correction + added;
                SETTLE(row_sum[v]);
                if (GPU || first > task.start) rescale(output, problem.value_dim, v, correction);
            }
            DROP(weights);
            accumulate(worker, output, weights, INNER_VALUES);
        }

        __global real *row =
            statistics + 2 * task.inner_split * ALL_QUERIES + task.flat_head * problem.queries;
        EACH_VECTOR(v) {
            const realv sum = sum_over_inner(worker, row_sum[v]), inverse = sum == ZERO ? ZERO : ONE / sum;
            const uint valid = IS_LEADER && task.column == 0 ? prefix_mask(task.count - OUTER(v)) : 0;
            STORE(real, row + task.first + OUTER(v), 1, valid, sum == ZERO ? ZERO : row_max[v]);
            STORE(real, row + ALL_QUERIES + task.first + OUTER(v), 1, valid, inverse);
            rescale(output, problem.value_dim, v, inverse * keep_scale);
        }
        store_accumulator(worker, RESULT_ROWS(y, 0, task.head, task.inner_split, value_dim), output);
    }
}
