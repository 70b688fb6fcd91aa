// Adds the splits of a product in a fixed order, and applies the epilogue once. Where results are few and
// splits many, as in a first layer's weight gradient, a team of work-items shares each vector of results.

typedef struct {
    Destination destination;
    Problem problem;
    Divisor vectors, rows;
    int count;
    int slot_bits;  // a group has 2^slot_bits vectors, and the rest of its size is the team's
} Splits;

KERNEL_OF(SPLITS_GROUP) add_splits(EPILOGUE_PARAMETERS, const Splits splits) {
    const Destination destination = splits.destination;
    const int id = get_local_id(0), slot_bits = GPU ? splits.slot_bits : 0;
    const int member = id >> slot_bits, team = SPLITS_GROUP >> slot_bits;
    int index = (GROUP_ID << slot_bits) + id - (member << slot_bits);
    const bool active = index < splits.count;
    Task at = {0};
    at.column = divmod(&index, splits.vectors) * VEC_SIZE;
    at.row = divmod(&index, splits.rows);
    at.batch = index;

    SEEK(partials);
    realv sum = ZERO;
    if (active) {
        const __global realv *partial = partial_at(partials, &splits.problem, at);
        _Pragma("unroll 4") for (int split = member; split < splits.problem.splits.value; split += team)
            sum += partial[split * splits.problem.split_vectors];
    }
#if GPU
    __local realv shared[SPLITS_GROUP];
    shared[id] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 1; member == 0 && other < team; other++) sum += shared[id + (other << slot_bits)];
#endif
    if (!active || member != 0) return;

    const Epilogue epilogue = EPILOGUE_OF(at.batch);
    const uint mask = prefix_mask(splits.problem.columns - at.column);
    const realv shift = row_bias(&epilogue, at.row) + column_bias(&epilogue, at.column, mask);
    if (TALLIES) {
        Tally tally = NO_TALLY;
        count_in(&tally, sum + shift, mask);
        PUT_TOTAL(&splits.problem, at.column / VEC_SIZE, at.batch, at.row, total_of(tally));
    }
    if (is_contiguous(&destination, &splits.problem, at.column)) {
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
