// Split-K: adds the splits of a product in a fixed order, and applies the epilogue once. Where results are
// few and splits many, as in a first layer's weight gradient, several work-items share a vector of results.
// They do it in SPLIT_K_ROWS rows, which are one part of the statistics of channels-last results.

typedef struct {
    Destination destination;
    Problem problem;
    Divisor vectors, bands;  // of SPLIT_K_ROWS rows
    int count;
    int slot_bits;  // a group has 2^slot_bits vectors, and the rest of its size shares each
} SplitK;

INLINE void emit_vector(const Epilogue *epilogue, const Destination *destination, const Problem *problem,
                        realv sum, realv shift, int row, int column) {
    if (is_contiguous(destination, problem, column)) {
        emit(epilogue, sum, shift, row, column_offset(destination, column), 1, FULL_MASK);
        return;
    }
    real sums[VEC_SIZE], shifts[VEC_SIZE];
    VSTORE(sum, sums);
    VSTORE(shift, shifts);
    EACH_COMPONENT(i) if (column + i < problem->n) {
        const int offset = column_offset(destination, column + i);
        emit(epilogue, (realv)(sums[i]), (realv)(shifts[i]), row, offset, 1, 1);
    }
}

KERNEL_OF(SPLIT_K_GROUP) reduce_split_k(EPILOGUE_PARAMETERS, const SplitK s) {
    const Destination destination = s.destination;
    const int id = get_local_id(0), slot_bits = GPU ? s.slot_bits : 0;
    const int member = id >> slot_bits, members = SPLIT_K_GROUP >> slot_bits;
    int index = (GROUP_ID << slot_bits) + id - (member << slot_bits);
    const bool active = index < s.count;
    Task at = {0};
    at.column = divmod(&index, s.vectors) * VEC_SIZE;
    at.row = divmod(&index, s.bands) * SPLIT_K_ROWS;
    at.batch = index;
    const int rows = SPLIT_K_ROWS == 1 ? 1 : MIN(SPLIT_K_ROWS, s.problem.m - at.row);

    SEEK(partials);
    realv sums[SPLIT_K_ROWS];
    EACH(i, SPLIT_K_ROWS) sums[i] = ZERO;
    if (active) {
        const __global realv *partial = partial_at(partials, &s.problem, at);
        _Pragma("unroll 4") for (int split = member; split < s.problem.splits.value; split += members)
            EACH(i, SPLIT_K_ROWS) {
                const int row = MIN(i, rows - 1);
                sums[i] += partial[split * s.problem.split_vectors + row * s.problem.partial_vectors];
            }
    }

    __local realv shared[SPLIT_K_GROUP];
    const Epilogue epilogue = EPILOGUE_OF(at.batch);
    const uint mask = prefix_mask(s.problem.n - at.column);
    ColumnStats own = NO_COLUMN_STATS;
    for (int i = 0; i < SPLIT_K_ROWS; i++) {
        realv sum = sums[0];  // they move up, since indexing registers would spill them
        EACH(j, SPLIT_K_ROWS - 1) sums[j] = sums[j + 1];
        if (SPLIT_K_ROWS > 1) release_shared(members, 1 << slot_bits);
        GROUP_SUM(realv, sum, members, 1 << slot_bits, shared);
        if (active && member == 0 && i < rows) {
            const realv shift = row_bias(&epilogue, at.row + i) + column_bias(&epilogue, at.column, mask);
            if (CHANNEL_STATS && CHANNELS_LAST) {
                add_to_column_stats(&own, sum + shift);
            } else if (CHANNEL_STATS) {
                RunningStats running = NO_STATS;
                add_to_stats(&running, sum + shift, mask);
                PUT_ROW_STATS(&s.problem, at.column / VEC_SIZE, at.batch, at.row, stats_of(running));
            }
            const int place = row_place(&destination, at.row + i);
            emit_vector(&epilogue, &destination, &s.problem, sum, shift, place, at.column);
        }
    }
    if (CHANNEL_STATS && CHANNELS_LAST && own.count > 0) {
        __global real *to = COLUMN_STATS_AT(&s.problem, at.row / SPLIT_K_ROWS, at.batch, at.column);
        const int field = s.problem.stats_field;
        STORE(real, to, 1, mask, own.pivot);
        STORE(real, to + field, 1, mask, own.sum);
        STORE(real, to + 2 * field, 1, mask, own.squares);
        STORE(real, to + 3 * field, 1, mask, (realv)(own.count));
    }
}
