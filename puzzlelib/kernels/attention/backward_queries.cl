// The gradient of the queries, where backward.cl leaves it out. With matrix instructions, finding the scores
// a third time is cheaper than adding to dquery in memory.

KERNEL attention_backward_queries(BACKWARD_INPUTS, TENSOR(T, dquery), WORKSPACE const Problem problem) {
    SEEK_INPUTS, SEEK(dy), SEEK(delta), SEEK(dquery);
    DECLARE_SHARED(false);
    EACH_TASK(index) {
        const Task task = find_query_task(&problem, index);
        BEGIN_WORK;
        EXPECT_KEYS(task.start)
        LOAD_OUTER(queries, OUTER_ROWS(QUERY, query, head_dim));
        LOAD_OUTER(dys, OUTER_ROWS(QUERY, dy, value_dim));
        TILE(weights);
        TILE(gradients);
        ACCUMULATOR(dqueries, problem.head_dim);
        real row_max[VECTORS], inverse_sum[VECTORS], row_delta[VECTORS];
        EACH_VECTOR(v) {
            const int row = task.flat_head * problem.queries + task.first + MIN(OUTER(v), task.count - 1);
            row_max[v] = *MAXIMA(row), inverse_sum[v] = *INVERSE_SUMS(row), row_delta[v] = *DELTAS(row);
        }

        EACH_INNER_BLOCK(first, count, first + STEP) {
            begin_block(worker, &problem, task, first, count);
            EXPECT_KEYS(first + STEP)
            multiply(worker, weights, queries, INNER_KEYS);
            MAKE_SCORES(weights);
            multiply(worker, gradients, dys, INNER_VALUES);
            DROP(gradients);
            EACH_ENTRY(i, v) DIFFERENTIATE(i, v, row_max[v], inverse_sum[v], row_delta[v]);
            accumulate(worker, dqueries, gradients, INNER_KEYS);
        }
        EACH_VECTOR(v) rescale(dqueries, problem.head_dim, v, scale);
        store_accumulator(worker, RESULT_ROWS(dquery, 0, task.head, task.inner_split, head_dim), dqueries);
    }
}
