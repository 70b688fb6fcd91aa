// The backward pass of flash attention, which computes the scores again. With matrix instructions (MMA), it
// leaves dquery to backward_queries.cl.

#define EXPECT_QUERIES(first)                                       \
    if ((first) < task.end) {                                       \
        const int row = task.flat_head * problem.queries + (first); \
        EXPECT_INNER(QUERY, query, dy, first);                      \
        EXPECT_STATISTIC(0, MAXIMA(row), COUNT_FROM(first));        \
        EXPECT_STATISTIC(1, INVERSE_SUMS(row), COUNT_FROM(first));  \
        EXPECT_STATISTIC(2, DELTAS(row), COUNT_FROM(first));        \
    }
#define INNER_QUERIES INNER_ROWS(0, QUERY, query, head_dim)
#define INNER_DYS INNER_ROWS(1, QUERY, dy, value_dim)

// A task has every `outer_splits`th key block, and sums its own part of dquery over them, so it needs no
// atomics. If they are given, `dscores` gets [query][key] for each head, and `dpadding` their sums over a
// task's queries, as [part][batch][key head][key]. In the tiles that a causal mask leaves out, dquery and
// dscores are not written.
KERNEL attention_backward(BACKWARD_INPUTS, TENSOR(real, dquery), TENSOR(T, dkey), TENSOR(T, dvalue),
                          TENSOR(real, dscores), TENSOR(real, dpadding), WORKSPACE const Problem problem) {
    SEEK_INPUTS, SEEK(dy), SEEK(delta), SEEK(dquery), SEEK(dkey), SEEK(dvalue), SEEK(dscores), SEEK(dpadding);
    DECLARE_SHARED(true);
    EACH_TASK(index) {
        Task task = find_task(&problem, index, true);
        const int part = task.head_split * problem.inner_splits.value + task.inner_split;
        NO_UNROLL for (int block = problem.first_block + task.outer_split;;) {
            move_to_block(&problem, &task, block);
            BEGIN_WORK;
            EXPECT_QUERIES(task.start)
            LOAD_OUTER(keys, OUTER_ROWS(KEY, key, head_dim));
            LOAD_OUTER(values, OUTER_ROWS(KEY, value, value_dim));
            TILE(weights);
            TILE(gradients);
            ACCUMULATOR(dkeys, problem.head_dim);
            ACCUMULATOR(dvalues, problem.value_dim);
            realv key_sum[VECTORS];
            EACH_VECTOR(v) key_sum[v] = ZERO;

            int next;
            EACH_INNER_BLOCK(first, count, next) {
                const int row = task.flat_head * problem.queries + first;
                begin_block(worker, &problem, task, first, count);
                Task ahead = COPY_OF(task);
                next = advance(&problem, &ahead, first + STEP);
                {
                    const Task task = COPY_OF(ahead);
                    EXPECT_QUERIES(next)
                }
                multiply(worker, weights, keys, INNER_QUERIES);
                MAKE_SCORES(weights);
                multiply(worker, gradients, values, INNER_DYS);
                DROP(gradients);
                EACH_ENTRY(i, v)
                    DIFFERENTIATE(i, v, STATISTIC(0, MAXIMA(row), i, count),
                                  STATISTIC(1, INVERSE_SUMS(row), i, count),
                                  STATISTIC(2, DELTAS(row), i, count));
                EACH_ENTRY(i, v) SETTLE(gradients[AT(i, v)]);
                DROP(weights);
                if (dpadding) EACH_VECTOR(v) {
                    realv added = ZERO;
                    EACH_ROW(i, count) added += gradients[AT(i, v)];
                    key_sum[v] += added;
                }
                if (dscores && task.column == 0) EACH_ENTRY(i, v) if (INNER(i) < count)
                    STORE(real, dscores + ((row + INNER(i)) * problem.keys + task.first + OUTER(v)), 1,
                          prefix_mask(task.count - OUTER(v)), gradients[AT(i, v)]);
                accumulate(worker, dvalues, weights, INNER_DYS);
                accumulate(worker, dkeys, gradients, INNER_QUERIES);
#if !MMA
                add_to_inner(worker,
                             dquery + row_offset(problem.out[0], task, task.head, task.outer_split, first),
                             problem.out[0].row, count, block != task.outer_split, scale, gradients,
                             OUTER_ROWS(KEY, key, head_dim));
#endif
                task.head = ahead.head, task.flat_head = ahead.flat_head, task.heads_left = ahead.heads_left;
            }

            const int head = (part * problem.batch + task.batch) * problem.key_heads.value + task.key_head;
            EACH_VECTOR(v) {
                const realv sum = sum_over_inner(worker, key_sum[v]);
                if (dpadding && IS_LEADER && task.column == 0)
                    STORE(real, dpadding + (head * problem.keys + task.first + OUTER(v)), 1,
                          prefix_mask(task.count - OUTER(v)), sum);
                rescale(dkeys, problem.head_dim, v, (realv)(scale));
                rescale(dvalues, problem.value_dim, v, (realv)(keep_scale));
            }
            store_accumulator(worker, RESULT_ROWS(dkey, 1, task.key_head, part, head_dim), dkeys);
            store_accumulator(worker, RESULT_ROWS(dvalue, 2, task.key_head, part, value_dim), dvalues);
            if (MMA || (block += problem.outer_splits.value) >= problem.end_block) break;
        }
    }
}
