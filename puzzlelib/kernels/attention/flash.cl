// Flash attention (after Dao, Fu, Ermon, Rudra and Ré, 2022), whose memory is linear in the lengths. These
// kernels serve every schedule, in the terms of task.cl. The backward pass recomputes the scores, with the same
// order of additions.

#define IN_QUAD(i, quad) UNROLL for (int done = 0, i = quad; done < 4; done++, i++)
#define EACH_ROW(i, count) EACH_QUAD(quad, count) IN_QUAD(i, quad)

// What turns the products of one vector of outer rows into scores.
typedef struct {
    realintv earliest, latest;  // the inner rows that are not masked out, for each component
    real scale;                 // 1 once it has been applied
} Masking;

// Adds the masks to vector v of the tile of the inner rows from `first` on.
INLINE Masking apply_masks(const Problem *problem, Task task, Array tile, int v, int first, int count,
                           real scale, const __global real *mask, const __global real *padding) {
    const int outer = task.first + OUTER(v);
    const uint valid = prefix_mask(task.count - OUTER(v));
    NO_UNROLL for (int m = 0; m < 2; m += 1 + UNSEEN_ZERO) {
        const __global real *at = m ? padding : mask;
        if (!at || !valid) continue;
        at += mask_offset(problem, m, task, first, outer);
        EACH_ROW(i, count) {
            const __global real *row = at + MIN(INNER(i), count - 1) * MASK_STRIDE(m, inner);
            tile[AT(i, v)] =
                tile[AT(i, v)] * scale + (MASK_STRIDE(m, outer) ? LOAD(real, row, 1, valid) : (realv)(*row));
        }
        scale = 1;
    }
    const realintv place = CONVERT(realint, outer + COMPONENT), last = (realintv)(task.end - 1);
    Masking masking = {(realintv)(0), last, scale};
    if (task.keys_outer) masking.latest = is_in(valid) ? last : (realintv)(-1);
    if (problem->causal && task.keys_outer) masking.earliest = place - problem->causal_offset;
    if (problem->causal && !task.keys_outer) masking.latest = MIN(place + problem->causal_offset, last);
    return masking;
}

INLINE realv score_of(Masking masking, int inner, realv product) {
    const realintv place = (realintv)(inner), hidden = (place < masking.earliest) | (place > masking.latest);
    return hidden ? (realv)(-INFINITY) : product * masking.scale;
}

// Bit i of a component says whether dropout keeps its weight for inner row `inner` + i. A weight takes word
// key % 4 of the Philox counter (key / 4, the query's number among all heads, stream).
INLINE intv kept_bits(const Problem *problem, Task task, int outer, int inner) {
    const WeightDropout *dropout = &problem->dropout;
    if (!dropout->threshold) return (intv)(15);
    const intv place = task.first + outer + COMPONENT;
    const intv key = task.keys_outer ? place : (intv)(inner);
    const intv query = task.keys_outer ? inner + (COMPONENT & 3) : place;
    uintv word[4];
    philox(word, key >> 2, task.flat_head * problem->queries + query, dropout->stream, dropout->seed);
    intv bits = (intv)(0), transposed = (intv)(0);
    UNROLL for (int w = 0; w < 4; w++) bits |= CONVERT(int, word[w] >= dropout->threshold) & (1 << w);
    if (!task.keys_outer) return bits;
    // Each four components drew one query each for their four keys.
    UNROLL for (int i = 0; i < 4; i++)
        transposed |= (shuffle(bits, REINTERPRET(uint, (COMPONENT & -4) + i)) >> (COMPONENT & 3) & 1) << i;
    return transposed;
}

INLINE realv after_dropout(intv kept, int i, realv value) {
    return CONVERT(realint, kept & (1 << i)) != 0 ? value : ZERO;
}

#define OUTER_ROWS(KIND, p, columns) KIND##_ROWS(p, task.first, task.count, columns)
#define INNER_ROWS(KIND, p, columns) KIND##_ROWS(p, first, count, columns)
#define RESULT_ROWS(p, index, head, part, columns) ROWS(p, out[index], head, part, task.first, task.count, columns)
#define EACH_INNER_BLOCK(first, count) \
    int first = task.start;            \
    NO_UNROLL for (int count; (count = MIN(BLOCK, task.end - first)) > 0; first += BLOCK)
#define EACH_INNER_BLOCK_OF_EACH_HEAD(first, count) \
    int first = task.start;                         \
    NO_UNROLL for (int count; (count = MIN(BLOCK, task.end - first)) > 0; first = advance(&problem, &task, first + BLOCK))
#define APPLY_MASKS(v) apply_masks(&problem, task, weights, v, first, count, scale, mask, padding)
#define SCORE(i, v) score_of(masking, first + INNER(i), weights[AT(i, v)])
#define KEPT(quad, v) kept_bits(&problem, task, OUTER(v), first + INNER(quad))

// A task has one query block, and the longest causal ones come first. The softmax is online: relative to the
// maximum so far, with a correction of what was accumulated whenever that rises.
KERNEL attention_forward(INPUTS, TENSOR(T, y), WORKSPACE const Problem problem) {
    SEEK_INPUTS, SEEK(y);
    DECLARE_SHARED;
    EACH_TASK(index) {
        Task task = find_task(&problem, index, false);
        move_to_block(&problem, &task, problem.outer_splits.value - 1 - task.outer_split);
        BEGIN_WORK(worker);
        const Outer queries = load_outer(&worker, OUTER_ROWS(QUERY, query, head_dim));
        TILE(weights);
        ACCUMULATOR(output, problem.value_dim);
        realv row_max[VECTORS], row_sum[VECTORS];
        EACH_VECTOR(v) row_max[v] = (realv)(LOWEST), row_sum[v] = ZERO;

        EACH_INNER_BLOCK(first, count) {
            BEGIN_BLOCK(worker, first);
            multiply(&worker, weights, queries, INNER_ROWS(KEY, key, head_dim));
            EACH_VECTOR(v) {
                const Masking masking = APPLY_MASKS(v);
                realv new_max = row_max[v], added = ZERO;
                EACH_ROW(i, count) {
                    const realv score = weights[AT(i, v)] = SCORE(i, v);
                    new_max = score > new_max ? score : new_max;
                }
                new_max = max_over_inner(&worker, new_max);
                EACH_QUAD(quad, count) {
                    const intv kept = KEPT(quad, v);
                    IN_QUAD(i, quad) {
                        const realv weight = decay(weights[AT(i, v)] - new_max);
                        added += weight;
                        weights[AT(i, v)] = after_dropout(kept, i - quad, weight);
                    }
                }
                const realv correction = decay(row_max[v] - new_max);
                row_max[v] = new_max, row_sum[v] = row_sum[v] * correction + added;
                if (first > task.start) rescale(output, problem.value_dim, v, correction);
            }
            accumulate(&worker, output, weights, INNER_ROWS(KEY, value, value_dim));
        }

        __global real *row =
            statistics + 2 * task.inner_split * ALL_QUERIES + task.flat_head * problem.queries;
        EACH_VECTOR(v) {
            const realv sum = sum_over_inner(&worker, row_sum[v]), inverse = sum == ZERO ? ZERO : ONE / sum;
            const uint valid = IS_LEADER && task.column == 0 ? prefix_mask(task.count - OUTER(v)) : 0;
            STORE(real, row + task.first + OUTER(v), 1, valid, sum == ZERO ? ZERO : row_max[v]);
            STORE(real, row + ALL_QUERIES + task.first + OUTER(v), 1, valid, inverse);
            rescale(output, problem.value_dim, v, inverse * keep_scale);
        }
        store_accumulator(&worker, RESULT_ROWS(y, 0, task.head, task.inner_split, value_dim), output);
    }
}

// A task has every `outer_splits`th key block, and sums its own part of dquery over them, so it needs no
// atomics. `delta` is dy · y for each query, which equals the sum of its weights times their gradients.
// If they are given, `dscores` gets [query][key] for each head, and `dpadding` their sums over the queries,
// as [part][batch][key head][key]. In the tiles that a causal mask leaves out, dquery and dscores are not written.
KERNEL attention_backward(INPUTS, TENSOR(T, dy), TENSOR(real, delta), TENSOR(real, dquery), TENSOR(T, dkey),
                          TENSOR(T, dvalue), TENSOR(real, dscores), TENSOR(real, dpadding),
                          WORKSPACE const Problem problem) {
    SEEK_INPUTS, SEEK(dy), SEEK(delta), SEEK(dquery), SEEK(dkey), SEEK(dvalue), SEEK(dscores), SEEK(dpadding);
    DECLARE_SHARED;
    EACH_TASK(index) {
        Task task = find_task(&problem, index, true);
        const int part = task.head_split * problem.inner_splits.value + task.inner_split;
        NO_UNROLL for (int block = problem.first_block + task.outer_split;;) {
            move_to_block(&problem, &task, block);
            BEGIN_WORK(worker);
            const Rows key_rows = OUTER_ROWS(KEY, key, head_dim);
            const Outer keys = load_outer(&worker, OUTER_ROWS(KEY, key, head_dim));
            const Outer values = load_outer(&worker, OUTER_ROWS(KEY, value, value_dim));
            TILE(weights);
            TILE(gradients);
            ACCUMULATOR(dkeys, problem.head_dim);
            ACCUMULATOR(dvalues, problem.value_dim);
            realv key_sum[VECTORS];
            EACH_VECTOR(v) key_sum[v] = ZERO;

            EACH_INNER_BLOCK_OF_EACH_HEAD(first, count) {
                const int head = task.flat_head * problem.queries;
                BEGIN_BLOCK(worker, first);
                multiply(&worker, weights, keys, INNER_ROWS(QUERY, query, head_dim));
                multiply(&worker, gradients, values, INNER_ROWS(QUERY, dy, value_dim));
                EACH_VECTOR(v) {
                    const Masking masking = APPLY_MASKS(v);
                    realv added = ZERO;
                    EACH_QUAD(quad, count) {
                        const intv kept = KEPT(quad, v);
                        IN_QUAD(i, quad) {
                            const int row = head + first + MIN(INNER(i), count - 1);
                            const real inverse_sum = statistics[ALL_QUERIES + row];
                            const realv weight = decay(SCORE(i, v) - statistics[row]) * inverse_sum;
                            const realv dweight = after_dropout(kept, i - quad, gradients[AT(i, v)]);
                            added += gradients[AT(i, v)] = weight * (keep_scale * dweight - delta[row]);
                            weights[AT(i, v)] = after_dropout(kept, i - quad, weight);
                        }
                    }
                    key_sum[v] += added;
                    if (dscores && task.column == 0) {
                        __global real *corner = dscores + (head + first) * problem.keys + task.first;
                        const uint valid = prefix_mask(task.count - OUTER(v));
                        EACH_ROW(i, count) if (INNER(i) < count)
                            STORE(real, corner + INNER(i) * problem.keys + OUTER(v), 1, valid,
                                  gradients[AT(i, v)]);
                    }
                }
                accumulate(&worker, dvalues, weights, INNER_ROWS(QUERY, dy, value_dim));
                accumulate(&worker, dkeys, gradients, INNER_ROWS(QUERY, query, head_dim));
                add_to_inner(&worker, dquery + row_offset(problem.out[0], task, task.head, task.outer_split, first),
                             problem.out[0].row, count, block != task.outer_split, scale, gradients,
                             key_rows);
            }

            const int all_heads = problem.batch * problem.key_heads.value;
            const int row = (part * all_heads + task.batch * problem.key_heads.value + task.key_head) * problem.keys + task.first;
            EACH_VECTOR(v) {
                const realv sum = sum_over_inner(&worker, key_sum[v]);
                if (dpadding && IS_LEADER && task.column == 0)
                    STORE(real, dpadding + row + OUTER(v), 1, prefix_mask(task.count - OUTER(v)), sum);
                rescale(dkeys, problem.head_dim, v, (realv)(scale));
                rescale(dvalues, problem.value_dim, v, (realv)(keep_scale));
            }
            store_accumulator(&worker, RESULT_ROWS(dkey, 1, task.key_head, part, head_dim), dkeys);
            store_accumulator(&worker, RESULT_ROWS(dvalue, 2, task.key_head, part, value_dim), dvalues);
            if ((block += problem.outer_splits.value) >= problem.end_block) break;
        }
    }
}
