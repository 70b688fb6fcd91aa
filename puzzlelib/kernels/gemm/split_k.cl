// Split-K: adds the splits of a product in a fixed order, and applies the epilogue once. Where results are
// few and splits many, as in a first layer's weight gradient, several work-items share a vector of results.

typedef struct {
    Destination destination;
    Problem problem;
    Divisor vectors, m;
    int count;
    int slot_bits;  // a group has 2^slot_bits vectors, and the rest of its size shares each
} SplitK;

KERNEL_OF(SPLIT_K_GROUP) reduce_split_k(EPILOGUE_PARAMETERS, const SplitK s) {
    const Destination destination = s.destination;
    const int id = get_local_id(0), slot_bits = GPU ? s.slot_bits : 0;
    const int member = id >> slot_bits, members = SPLIT_K_GROUP >> slot_bits;
    int index = (GROUP_ID << slot_bits) + id - (member << slot_bits);
    const bool active = index < s.count;
    Task at = {0};
    at.column = divmod(&index, s.vectors) * VEC_SIZE;
    at.row = divmod(&index, s.m);
    at.batch = index;

    SEEK(partials);
    realv sum = ZERO;
    if (active) {
        const __global realv *partial = partial_at(partials, &s.problem, at);
        _Pragma("unroll 4") for (int split = member; split < s.problem.splits.value; split += members)
            sum += partial[split * s.problem.split_vectors];
    }
    __local realv shared[SPLIT_K_GROUP];
    GROUP_SUM(realv, sum, members, 1 << slot_bits, shared);
    if (!active || member != 0) return;

    const Epilogue epilogue = EPILOGUE_OF(at.batch);
    const uint mask = prefix_mask(s.problem.n - at.column);
    const realv shift = row_bias(&epilogue, at.row) + column_bias(&epilogue, at.column, mask);
    if (CHANNEL_STATS) {
        RunningStats running = NO_STATS;
        add_to_stats(&running, sum + shift, mask);
        PUT_ROW_STATS(&s.problem, at.column / VEC_SIZE, at.batch, at.row, stats_of(running));
    }
    if (is_contiguous(&destination, &s.problem, at.column)) {
        emit(&epilogue, sum, shift, at.row, column_offset(&destination, at.column), 1, FULL_MASK);
        return;
    }
    real sums[VEC_SIZE], shifts[VEC_SIZE];
    VSTORE(sum, sums);
    VSTORE(shift, shifts);
    EACH_COMPONENT(i) if (mask >> i & 1) {
        const int offset = column_offset(&destination, at.column + i);
        emit(&epilogue, (realv)(sums[i]), (realv)(shifts[i]), at.row, offset, 1, 1);
    }
}
