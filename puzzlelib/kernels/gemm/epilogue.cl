// How products and convolutions store their results. The host defines:
//   TAIL         what is stored, as an expression of `value`, `side` (if HAS_SIDE) and NUMBER(i)
//   KEEPS_PLAIN  whether `value` is stored too, for a second reader
//   TALLIES      whether the kernel leaves what batch normalisation needs of its results

typedef struct {
    real at[TAIL_NUMBERS];
} Numbers;

typedef struct {
    __global T *out, *plain;
    const __global T *side;
    Numbers numbers;
} Output;

#define OUTPUT_PARAMETERS                                                                      \
    TENSOR(T, out), TENSOR(T, bias), TENSOR(T, side), TENSOR(T, plain), TENSOR(real, tallies), \
        const Numbers numbers
#define OUTPUT_FROM(start)                                                                          \
    ((Output){out + out_offset + (start), plain + plain_offset + (start), side + side_offset + (start), \
              numbers})
#define NUMBER(i) ((realv)(output->numbers.at[i]))

INLINE void put(const Output *output, realv value, int offset, int step, uint mask) {
    const realv side = HAS_SIDE ? LOAD(T, output->side + offset, step, mask) : ZERO;
    if (KEEPS_PLAIN) STORE(T, output->plain + offset, step, mask, value);
    STORE(T, output->out + offset, step, mask, TAIL);
}

// A tally sums some results of one channel, and their squares, relative to the first of them. That is close
// enough to their mean for the variance not to cancel. `tallies` is [field][part][channel], with the fields
// of a Total.
typedef struct {
    real pivot;
    realv sum, squares;
    int count;
} Tally;

typedef struct {
    real pivot, sum, squares, count;
} Total;

#define NO_TALLY ((Tally){0, ZERO, ZERO, 0})

// The first call that has any components must have component 0.
INLINE void count_in(Tally *tally, realv value, uint mask) {
    value = AS_STORED(value);
    real each[VEC_SIZE];
    VSTORE(value, each);
    if (tally->count == 0) tally->pivot = each[0];
    const realv difference = is_in(mask) ? value - tally->pivot : ZERO;
    tally->sum += difference;
    tally->squares += difference * difference;
    tally->count += COUNT_BITS(mask);
}

INLINE Total total_of(Tally tally) {
    return (Total){tally.pivot, horizontal_sum(tally.sum), horizontal_sum(tally.squares), tally.count};
}

// Leaves the total of `team` neighbours, a power of two, with the first, who has results if any of them has.
// Every work-item of the group must call it.
INLINE Total team_total(Tally tally, int team, __local Total *shared) {
    Total own = total_of(tally);
#if GPU
    const int id = get_local_id(0), member = id & (team - 1);
    barrier(CLK_LOCAL_MEM_FENCE);  // an earlier call may still be reading
    NO_UNROLL for (int gap = team / 2; gap > 0; gap /= 2) {
        if (member >= gap && member < 2 * gap) {
            shared[id].pivot = own.pivot, shared[id].sum = own.sum;
            shared[id].squares = own.squares, shared[id].count = own.count;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < gap && shared[id + gap].count > 0) {
            const __local Total *other = shared + id + gap;
            const real shift = other->pivot - own.pivot;
            own.sum += other->sum + other->count * shift;
            own.squares += other->squares + shift * (2 * other->sum + other->count * shift);
            own.count += other->count;
        }
    }
#endif
    return own;
}

// `field` is the number of elements from one field to the next.
INLINE void put_total(__global real *at, int field, Total total) {
    at[0] = total.count > 0 ? total.pivot : 0;
    at[field] = total.sum, at[2 * field] = total.squares, at[3 * field] = total.count;
}
