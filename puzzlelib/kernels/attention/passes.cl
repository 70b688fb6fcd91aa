// The passes of attention, for both schedules: task.cl has the terms.
//
// `statistics` is [2][query]: the highest score, and 1 / the sum of exp(score − highest). They are not
// folded into one logarithm, which a mask of −1e9 on a whole row would round away. Both are 0 for a query
// that sees no key. The backward pass computes the scores again, with the same additions in the same order.

#include "include/decay.cl"

#if REAL_BYTES == 8
#define LOWEST (-DBL_MAX)
#else
#define LOWEST (-FLT_MAX)
#endif

#define IN_QUAD(i, quad) UNROLL for (int done = 0, i = quad; done < 4; done++, i++)
#define EACH_ROW(i, count) EACH_QUAD(quad, count) IN_QUAD(i, quad)

// What turns the products of one vector of own rows into scores.
typedef struct {
    realintv earliest, latest;  // the other rows that each component sees
    real scale;               // 1 once it has been applied
} Sight;

#define STRIDE(axis) (m ? problem->mask[1].axis : problem->mask[0].axis)

// Adds the masks to vector v of the tile of the other rows from `first` on.
INLINE Sight apply_masks(const Problem *problem, Task task, Array tile, int v, int first, int count,
                         real scale, const __global real *mask, const __global real *padding) {
    const int own = task.first + OWN(v);
    const uint valid = prefix_mask(task.count - OWN(v));
    NO_UNROLL for (int m = 0; m < 2; m += 1 + UNSEEN_ZERO) {
        const __global real *at = m ? padding : mask;
        if (!at || !valid) continue;
        at += task.batch * STRIDE(batch) + task.head * STRIDE(head) + first * STRIDE(other) +
            own * STRIDE(own);
        EACH_ROW(i, count) {
            const __global real *row = at + MIN(OTHER(i), count - 1) * STRIDE(other);
            tile[AT(i, v)] =
                tile[AT(i, v)] * scale + (STRIDE(own) ? LOAD(real, row, 1, valid) : (realv)(*row));
        }
        scale = 1;
    }
    const realintv place = CONVERT(realint, own + COMPONENT), last = (realintv)(task.end - 1);
    Sight sight = {(realintv)(0), last, scale};
    if (task.owns_keys) sight.latest = is_in(valid) ? last : (realintv)(-1);
    if (problem->causal && task.owns_keys) sight.earliest = place;
    if (problem->causal && !task.owns_keys) sight.latest = MIN(place, last);
    return sight;
}

INLINE realv score_of(Sight sight, int other, realv product) {
    const realintv place = (realintv)(other), hidden = (place < sight.earliest) | (place > sight.latest);
    return hidden ? (realv)(-INFINITY) : product * sight.scale;
}

// Bit i of a component says whether dropout keeps its weight for other row `other` + i. A weight takes word
// key % 4 of the Philox counter (key / 4, the query's number among all heads, stream).
INLINE intv kept_bits(const Problem *problem, Task task, int own, int other) {
    if (!problem->dropped_below) return (intv)(15);
    const intv place = task.first + own + COMPONENT;
    const intv key = task.owns_keys ? place : (intv)(other),
        query = task.owns_keys ? other + (COMPONENT & 3) : place;
    const int head = task.flat_head * (task.owns_keys ? problem->others : problem->owns);
    uintv word[4];
    philox(word, key >> 2, head + query, problem->stream, problem->seed);
    intv bits = (intv)(0), turned = (intv)(0);
    UNROLL for (int w = 0; w < 4; w++) bits |= CONVERT(int, word[w] >= problem->dropped_below) & (1 << w);
    if (!task.owns_keys) return bits;
    // Each four components drew one query each for their four keys.
    UNROLL for (int i = 0; i < 4; i++)
        turned |= (shuffle(bits, REINTERPRET(uint, (COMPONENT & -4) + i)) >> (COMPONENT & 3) & 1) << i;
    return turned;
}

INLINE realv after_dropout(intv kept, int i, realv value) {
    return CONVERT(realint, kept & (1 << i)) != 0 ? value : ZERO;
}

// `gain` is 1 / (1 − the probability of dropout).
#define INPUTS                                                                                         \
    TENSOR(T, query), TENSOR(T, key), TENSOR(T, value), TENSOR(real, mask), TENSOR(real, padding),     \
        TENSOR(real, statistics), const real scale, const real gain
#define SEEK_INPUTS SEEK(query), SEEK(key), SEEK(value), SEEK(mask), SEEK(padding), SEEK(statistics)
#define ROWS(p, strides, first, count, columns) \
    ((Rows){p + row_offset(problem.strides, task, task.split, first), problem.strides.row, count, \
            problem.columns})
#define OWN_ROWS(p, strides, columns) ROWS(p, strides, task.first, task.count, columns)
#define OTHER_ROWS(p, columns) ROWS(p, p, first, count, columns)
#define EACH_BLOCK(first, count) \
    int first = task.start;      \
    NO_UNROLL for (int count; (count = MIN(BLOCK, task.end - first)) > 0; first += BLOCK)
#define SIGHT(v) apply_masks(&problem, task, weights, v, first, count, scale, mask, padding)
#define SCORE(i, v) score_of(sight, first + OTHER(i), weights[AT(i, v)])
#define KEPT(quad, v) kept_bits(&problem, task, OWN(v), first + OTHER(quad))

// A task has one block of queries. Its softmax is relative to the highest score so far, and what was summed
// fades when that rises.
KERNEL attention_forward(INPUTS, TENSOR(T, y), WORKSPACE const Problem problem) {
    SEEK_INPUTS, SEEK(y);
    EACH_TASK(index) {
        Task task = find_task(&problem, index, false);
        move_to_block(&problem, &task, problem.turns.value - 1 - task.turn);  // the longest causal ones first
        BEGIN_WORK(worker);
        const Held queries = hold(&worker, OWN_ROWS(query, query, depth));
        TILE(weights);
        SUMS(sums, problem.value_depth);
        realv peak[VECTORS], total[VECTORS];
        EACH_VECTOR(v) peak[v] = (realv)(LOWEST), total[v] = ZERO;

        EACH_BLOCK(first, count) {
            BEGIN_BLOCK(worker, first);
            multiply(&worker, weights, queries, OTHER_ROWS(key, depth));
            EACH_VECTOR(v) {
                const Sight sight = SIGHT(v);
                realv highest = peak[v], added = ZERO;
                EACH_ROW(i, count) {
                    const realv score = weights[AT(i, v)] = SCORE(i, v);
                    highest = score > highest ? score : highest;
                }
                highest = team_maximum(&worker, highest);
                EACH_QUAD(quad, count) {
                    const intv kept = KEPT(quad, v);
                    IN_QUAD(i, quad) {
                        const realv weight = decay(weights[AT(i, v)] - highest);
                        added += weight;
                        weights[AT(i, v)] = after_dropout(kept, i - quad, weight);
                    }
                }
                const realv fade = decay(peak[v] - highest);
                peak[v] = highest, total[v] = total[v] * fade + added;
                if (first > task.start) rescale(sums, problem.value_depth, v, fade);
            }
            accumulate(&worker, sums, weights, OTHER_ROWS(value, value_depth));
        }

        __global real *row =
            statistics + 2 * task.split * problem.all_queries + task.flat_head * problem.owns;
        EACH_VECTOR(v) {
            const realv sum = team_sum(&worker, total[v]), share = sum == ZERO ? ZERO : ONE / sum;
            const uint valid = IS_LEADER && task.column == 0 ? prefix_mask(task.count - OWN(v)) : 0;
            STORE(real, row + task.first + OWN(v), 1, valid, sum == ZERO ? ZERO : peak[v]);
            STORE(real, row + problem.all_queries + task.first + OWN(v), 1, valid, share);
            rescale(sums, problem.value_depth, v, share * gain);
        }
        write_sums(&worker, OWN_ROWS(y, out[0], value_depth), sums);
    }
}

// A task has every `turns`th block of keys, and sums its own part of dquery over them: so no two tasks add to
// one element. `along` is dy · y for each query, which equals the sum of its weights times their gradients.
// If they are given, `dscores` gets [query][key] for each head, and `dpadding` their sums over the queries,
// as [split][key]. Where no causal block comes, dquery and dscores are not written.
KERNEL attention_backward(INPUTS, TENSOR(T, dy), TENSOR(real, along), TENSOR(real, dquery), TENSOR(T, dkey),
                          TENSOR(T, dvalue), TENSOR(real, dscores), TENSOR(real, dpadding),
                          WORKSPACE const Problem problem) {
    SEEK_INPUTS, SEEK(dy), SEEK(along), SEEK(dquery), SEEK(dkey), SEEK(dvalue), SEEK(dscores), SEEK(dpadding);
    EACH_TASK(index) {
        Task task = find_task(&problem, index, true);
        const int head = task.flat_head * problem.others;
        NO_UNROLL for (int block = problem.first_block + task.turn;;) {
            move_to_block(&problem, &task, block);
            BEGIN_WORK(worker);
            const Rows own_keys = OWN_ROWS(key, key, depth);
            const Held keys = hold(&worker, OWN_ROWS(key, key, depth)),
                values = hold(&worker, OWN_ROWS(value, value, value_depth));
            TILE(weights);
            TILE(gradients);
            SUMS(key_sums, problem.depth);
            SUMS(value_sums, problem.value_depth);
            realv total[VECTORS];
            EACH_VECTOR(v) total[v] = ZERO;

            EACH_BLOCK(first, count) {
                BEGIN_BLOCK(worker, first);
                multiply(&worker, weights, keys, OTHER_ROWS(query, depth));
                multiply(&worker, gradients, values, OTHER_ROWS(dy, value_depth));
                EACH_VECTOR(v) {
                    const Sight sight = SIGHT(v);
                    realv added = ZERO;
                    EACH_QUAD(quad, count) {
                        const intv kept = KEPT(quad, v);
                        IN_QUAD(i, quad) {
                            const int row = head + first + MIN(OTHER(i), count - 1);
                            const real peak = statistics[row], share = statistics[problem.all_queries + row];
                            const realv weight = decay(SCORE(i, v) - peak) * share;
                            const realv dweight = after_dropout(kept, i - quad, gradients[AT(i, v)]);
                            added += gradients[AT(i, v)] = weight * (gain * dweight - along[row]);
                            weights[AT(i, v)] = after_dropout(kept, i - quad, weight);
                        }
                    }
                    total[v] += added;
                    if (dscores && task.column == 0) {
                        __global real *corner = dscores + (head + first) * problem.owns + task.first + OWN(v);
                        const uint valid = prefix_mask(task.count - OWN(v));
                        EACH_ROW(i, count) if (OTHER(i) < count)
                            STORE(real, corner + OTHER(i) * problem.owns, 1, valid, gradients[AT(i, v)]);
                    }
                }
                accumulate(&worker, value_sums, weights, OTHER_ROWS(dy, value_depth));
                accumulate(&worker, key_sums, gradients, OTHER_ROWS(query, depth));
                add_to_others(&worker, dquery + row_offset(problem.out[0], task, task.turn, first),
                              problem.out[0].row, count, block != task.turn, scale, gradients, own_keys);
            }

            const int row = task.split * problem.all_keys + task.flat_head * problem.owns + task.first;
            EACH_VECTOR(v) {
                const realv sum = team_sum(&worker, total[v]);
                if (dpadding && IS_LEADER && task.column == 0)
                    STORE(real, dpadding + row + OWN(v), 1, prefix_mask(task.count - OWN(v)), sum);
                rescale(key_sums, problem.depth, v, (realv)(scale));
                rescale(value_sums, problem.value_depth, v, (realv)(gain));
            }
            write_sums(&worker, OWN_ROWS(dkey, out[1], depth), key_sums);
            write_sums(&worker, OWN_ROWS(dvalue, out[2], value_depth), value_sums);
            if ((block += problem.turns.value) >= problem.end_block) break;
        }
    }
}

typedef struct {
    int parts, all_rows, columns;
    Divisor slots, rows, heads;  // `slots` work-items share a row
    Strides out;
} Merge;

// Adds the parts of a result, [part][row][column], which are in `narrow` or in `wide`. Those of the forward
// pass come with their statistics, and count by their portion of the softmax's sum.
KERNEL attention_merge(TENSOR(T, narrow), TENSOR(real, wide), TENSOR(real, part_statistics), TENSOR(T, out),
                       TENSOR(real, statistics), const Merge merge) {
    SEEK(narrow), SEEK(wide), SEEK(part_statistics), SEEK(out), SEEK(statistics);
    int rest = get_global_id(0);
    const int slot = divmod(&rest, merge.slots), row = rest;
    if (row >= merge.all_rows) return;
    out += divmod(&rest, merge.rows) * merge.out.row;
    out += divmod(&rest, merge.heads) * merge.out.head;
    out += rest * merge.out.batch;

    NO_UNROLL for (int column = slot * VEC_SIZE; column < merge.columns; column += merge.slots.value * VEC_SIZE) {
        const uint valid = prefix_mask(merge.columns - column);
        realv sum = ZERO, peak = (realv)(LOWEST), total = ZERO;
        NO_UNROLL for (int part = 0; part < merge.parts; part++) {
            realv fade = ONE, weight = ONE;
            if (statistics) {
                const __global real *own = part_statistics + 2 * part * merge.all_rows + row;
                if (own[merge.all_rows] == 0) continue;
                const realv highest = MAX(peak, (realv)(*own));
                fade = decay(peak - highest), weight = decay(*own - highest) / own[merge.all_rows];
                peak = highest, total = total * fade + weight;
            }
            const int at = (part * merge.all_rows + row) * merge.columns + column;
            sum = sum * fade +
                weight * (wide ? LOAD(real, wide + at, 1, valid) : LOAD(T, narrow + at, 1, valid));
        }
        const realv share = total == ZERO ? ZERO : ONE / total;
        STORE(T, out + column, 1, valid, statistics ? sum * share : sum);
        if (statistics && column == 0) {
            statistics[row] = total.x == 0 ? 0 : peak.x;
            statistics[merge.all_rows + row] = share.x;
        }
    }
}
