// Attention for a few queries, as in decoding, where the time goes to reading the keys and values. A task
// reads its split of them once, for BLOCK rows: the queries of all the heads that share them. Results and
// statistics are those of attention_forward, and there is no dropout.
//
// SLOTS work-items, a segment, lie side by side along a row, and take VEC_SIZE keys at a time. One work-item
// finishes the scores of a segment and a row, and keeps their online softmax. Segments meet only at the end.

#if GPU
#define SLOTS (WIDTH / PIECE)
#define AWAIT_GROUP barrier(CLK_LOCAL_MEM_FENCE)
#define SHARED __local
#define VECTOR_IN(registers, v) (v ? registers[VECTORS - 1] : registers[0])
// The pieces of the next keys and values are on their way while these are multiplied.
#define HOLD(name) Piece name##_held[VEC_SIZE]
#define FETCH_AHEAD(name, first)                         \
    EITHER_WIDTH(are_aligned(name), EACH(j, VEC_SIZE)    \
        name##_held[j] = fetch_piece(name, first + segment * VEC_SIZE + j, slot * PIECE, is_wide))
#define PIECE_OF(name, j) cut_off(name##_held[j], name.columns - slot * PIECE)
#if PACKED == 2
#define VECTOR_OF(name, j, v) widen4(as_ushort4(v ? PIECE_OF(name, j).hi : PIECE_OF(name, j).lo))
#else
#define VECTOR_OF(name, j, v) PIECE_OF(name, j)
#endif
#else
#define SLOTS 1
#define AWAIT_GROUP
#define SHARED
#define VECTOR_IN(array, v) array[v]
#define HOLD(name)
#define FETCH_AHEAD(name, first)
#define VECTOR_OF(name, j, v)                                                        \
    LOAD(T, name.at + MIN(first + j, name.count - 1) * name.pitch + v * VEC_SIZE, 1, \
         prefix_mask(name.columns - v * VEC_SIZE))
#endif

#define SEGMENTS (GROUP / SLOTS)
#define VECTORS (WIDTH / SLOTS / VEC_SIZE)  // of a row, for each work-item
#define STRETCH (SEGMENTS * VEC_SIZE)
#define SOFTMAXES (BLOCK * SEGMENTS)
#define PARTIAL(softmax, slot) partial[(softmax) * (SLOTS + GPU) + (slot)]  // padded against bank conflicts
#define FIRST_COLUMN(slot, v) (((slot) * VECTORS + (v)) * VEC_SIZE)
#define EACH_SHARE(at, count) NO_UNROLL for (int at = id; at < (count); at += GROUP)

// The task for one of its rows, which is then `first` of `head`. Rows past the last repeat it.
INLINE Task row_of(const Problem *problem, Task task, int r) {
    const int row = MIN(task.outer_split * BLOCK + r, problem->task_heads * problem->queries - 1);
    const int member = row / problem->queries;
    Task own = COPY_OF(task);
    own.head += member, own.flat_head += member, own.first = row - member * problem->queries;
    return own;
}

// Of the keys from `first` on.
INLINE realv scores_of(const Problem *problem, Task row, int first, realv products, real scale,
                       const __global real *mask, const __global real *padding) {
    const int end = problem->causal ? MIN(row.end, row.first + problem->causal_offset + 1) : row.end;
    const uint visible = prefix_mask(end - first);
    realv scores = products * scale;
    NO_UNROLL for (int m = 0; m < 2; m += 1 + UNSEEN_ZERO) {
        const __global real *at = m ? padding : mask;
        if (!at || !visible) continue;
        at += mask_offset(problem, m, row, row.first, first);
        scores += MASK_STRIDE(m, outer) ? LOAD(real, at, 1, visible) : (realv)(*at);
    }
    return is_in(visible) ? scores : (realv)(-INFINITY);
}

INLINE real greatest_component(realv v, real least) {
    real each[VEC_SIZE];
    VSTORE(v, each);
    EACH(j, VEC_SIZE) least = each[j] > least ? each[j] : least;
    return least;
}

KERNEL attention_decode(INPUTS, TENSOR(T, y), WORKSPACE const Problem problem) {
    SEEK_INPUTS, SEEK(y);
    SHARED realv queries[BLOCK][VECTORS][SLOTS], partial[SOFTMAXES * (SLOTS + GPU)], weights[SOFTMAXES];
    SHARED real corrections[SOFTMAXES], maxima[SOFTMAXES], totals[SOFTMAXES];
    const int id = GPU ? get_local_id(0) : 0, slot = (uint)id % SLOTS, segment = (uint)id / SLOTS;
    EACH_TASK(index) {
        Task task = find_task(&problem, index, false);
        task.start = task.inner_split * problem.split_length;
        task.end = MIN(task.start + problem.split_length, problem.keys);
        if (problem.causal) task.end = MIN(task.end, problem.queries + problem.causal_offset);
        const int count = task.end - task.start;
        const Rows keys = KEY_ROWS(key, task.start, count, head_dim);
        const Rows values = KEY_ROWS(value, task.start, count, value_dim);
        HOLD(keys);
        HOLD(values);
        if (count > 0) {
            FETCH_AHEAD(keys, 0);
            FETCH_AHEAD(values, 0);
        }
        EACH_SHARE(at, BLOCK * VECTORS * SLOTS) {
            const int r = at / (VECTORS * SLOTS), v = at / SLOTS % VECTORS, column = FIRST_COLUMN(slot, v);
            const Task row = row_of(&problem, task, r);
            const __global T *from = query + row_offset(problem.query, row, row.head, 0, row.first);
            queries[r][v][slot] = LOAD(T, from + column, 1, prefix_mask(problem.head_dim - column));
        }
        EACH_SHARE(softmax, SOFTMAXES) maxima[softmax] = LOWEST, totals[softmax] = 0;
        realv sums[BLOCK][VECTORS];
        EACH(r, BLOCK) EACH(v, VECTORS) sums[r][v] = ZERO;
        AWAIT_GROUP;

        NO_UNROLL for (int first = 0; first < count; first += STRETCH) {
            EACH(r, BLOCK) {
                real products[VEC_SIZE];
                EACH_COMPONENT(j) {
                    realv terms = queries[r][0][slot] * VECTOR_OF(keys, j, 0);
                    UNROLL for (int v = 1; v < VECTORS; v++)
                        terms += queries[r][v][slot] * VECTOR_OF(keys, j, v);
                    products[j] = horizontal_sum(terms);
                }
                PARTIAL(r * SEGMENTS + segment, slot) = VLOAD(products);
            }
            FETCH_AHEAD(keys, first + STRETCH);
            AWAIT_GROUP;
            EACH_SHARE(softmax, SOFTMAXES) {
                realv products = ZERO;
                _Pragma("unroll 4") for (int each = 0; each < SLOTS; each += 1 + UNSEEN_ZERO)
                    products += PARTIAL(softmax, each);
                const realv scores =
                    scores_of(&problem, row_of(&problem, task, softmax / SEGMENTS),
                              task.start + first + softmax % SEGMENTS * VEC_SIZE, products, scale, mask,
                              padding);
                const real new_max = greatest_component(scores, maxima[softmax]);
                const realv own = weights[softmax] = decay(scores - new_max);
                const real correction = corrections[softmax] = decay((realv)(maxima[softmax] - new_max)).x;
                maxima[softmax] = new_max;
                totals[softmax] = totals[softmax] * correction + horizontal_sum(own);
            }
            AWAIT_GROUP;
            EACH(r, BLOCK) {
                real own[VEC_SIZE];
                VSTORE(weights[r * SEGMENTS + segment], own);
                EACH(v, VECTORS) sums[r][v] *= corrections[r * SEGMENTS + segment];
                EACH_COMPONENT(j) EACH(v, VECTORS) sums[r][v] += own[j] * VECTOR_OF(values, j, v);
            }
            FETCH_AHEAD(values, first + STRETCH);
        }

        NO_UNROLL for (int v = 0; v < VECTORS; v++) {
            AWAIT_GROUP;
            EACH(r, BLOCK) PARTIAL(r * SEGMENTS + segment, slot) = VECTOR_IN(sums[r], v);
            AWAIT_GROUP;
            EACH_SHARE(at,
                       MIN(BLOCK, problem.task_heads * problem.queries - task.outer_split * BLOCK) * SLOTS) {
                const int r = at / SLOTS, column = FIRST_COLUMN(slot, v);
                real row_max = LOWEST;
                NO_UNROLL for (int s = 0; s < SEGMENTS; s++) row_max = MAX(row_max, maxima[r * SEGMENTS + s]);
                realv sum = ZERO, total = ZERO;
                NO_UNROLL for (int s = r * SEGMENTS; s < (r + 1) * SEGMENTS; s += 1 + UNSEEN_ZERO) {
                    const realv share = decay((realv)(maxima[s] - row_max));
                    sum += share * PARTIAL(s, slot), total += share * totals[s];
                }
                const real inverse = total.x == 0 ? 0 : 1 / total.x;
                const Task row = row_of(&problem, task, r);
                __global T *to = y + row_offset(problem.out[0], row, row.head, task.inner_split, row.first);
                STORE(T, to + column, 1, prefix_mask(problem.value_dim - column), sum * inverse);
                if (column) continue;
                __global real *own = statistics + 2 * task.inner_split * ALL_QUERIES;
                own[row.flat_head * problem.queries + row.first] = total.x == 0 ? 0 : row_max;
                own[ALL_QUERIES + row.flat_head * problem.queries + row.first] = inverse;
            }
        }
    }
}
