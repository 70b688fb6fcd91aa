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
    EACH_COMPONENT(i) if (column + i < problem->n)
        emit(epilogue, (realv)(sums[i]), (realv)(shifts[i]), row, column_offset(destination, column + i), 1, 1);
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
    realv sum[SPLIT_K_ROWS];
    EACH(i, SPLIT_K_ROWS) sum[i] = ZERO;
    if (active) {
        const __global realv *partial = partial_at(partials, &s.problem, at);
        _Pragma("unroll 4") for (int split = member; split < s.problem.splits.value; split += members)
            EACH(i, SPLIT_K_ROWS)
                sum[i] += partial[split * s.problem.split_vectors + MIN(i, rows - 1) * s.problem.partial_vectors];
    }
    __local realv shared[SPLIT_K_GROUP];
    EACH(i, SPLIT_K_ROWS) {
        if (i > 0) release_shared(members, 1 << slot_bits);
        GROUP_SUM(realv, sum[i], members, 1 << slot_bits, shared);
    }
    if (!active || member != 0) return;

    const Epilogue epilogue = EPILOGUE_OF(at.batch);
    const uint mask = prefix_mask(s.problem.n - at.column);
    const realv shift = row_bias(&epilogue, at.row) + column_bias(&epilogue, at.column, mask);
    if (CHANNEL_STATS && CHANNELS_LAST) {
        ColumnStats own = NO_COLUMN_STATS;
        EACH(i, SPLIT_K_ROWS) if (i < rows) add_to_column_stats(&own, sum[i] + shift);
        __global real *to = COLUMN_STATS_AT(&s.problem, at.row / SPLIT_K_ROWS, at.batch, at.column);
        const realv fields[] = {own.pivot, own.sum, own.squares, (realv)(own.count)};
        EACH(f, 4) STORE(real, to + f * s.problem.stats_field, 1, mask, fields[f]);
    } else if (CHANNEL_STATS) {
        RunningStats running = NO_STATS;
        add_to_stats(&running, sum[0] + shift, mask);
        PUT_ROW_STATS(&s.problem, at.column / VEC_SIZE, at.batch, at.row, stats_of(running));
    }
    EACH(i, SPLIT_K_ROWS) if (i < rows)
        emit_vector(&epilogue, &destination, &s.problem, sum[i], shift, row_place(&destination, at.row + i), at.column);
}
