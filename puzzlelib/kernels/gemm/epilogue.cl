// How products and convolutions store their results. The host defines:
//   EPILOGUE_OP    what is stored, as an expression of `value`, `side` (if HAS_SIDE) and NUMBER(i)
//   KEEPS_PLAIN    whether `value` is stored too, for a second reader
//   CHANNEL_STATS  whether the kernel leaves the statistics that batch normalisation needs of its results

#include "include/collectives.cl"

typedef struct {
    real at[OP_NUMBERS];
} Numbers;

typedef struct {
    __global T *out, *plain;
    const __global T *side;
    Numbers numbers;
} Output;

#define OUTPUT_PARAMETERS                                                                    \
    TENSOR(T, out), TENSOR(T, bias), TENSOR(T, side), TENSOR(T, plain), TENSOR(real, stats), \
        const Numbers numbers
#define OUTPUT_FROM(start)                                                                              \
    ((Output){out + out_offset + (start), plain + plain_offset + (start), side + side_offset + (start), \
              numbers})
#define NUMBER(i) ((realv)(output->numbers.at[i]))

INLINE realv result_of(const Output *output, realv value, realv side) { return EPILOGUE_OP; }

INLINE void put(const Output *output, realv value, int offset, int step, uint mask) {
    const realv side = HAS_SIDE ? LOAD(T, output->side + offset, step, mask) : ZERO;
    if (KEEPS_PLAIN) STORE(T, output->plain + offset, step, mask, value);
    STORE(T, output->out + offset, step, mask, result_of(output, value, side));
}

// Channel statistics sum some results of one channel, and their squares, relative to the first of them. That
// is close enough to their mean for the variance not to cancel. `stats` is [field][part][channel].
typedef struct {
    real pivot, sum, squares, count;
} Stats;

#define STATS_FIELDS(X, a, b) \
    X(a.pivot, b.pivot); X(a.sum, b.sum); X(a.squares, b.squares); X(a.count, b.count);

// The same while a work-item adds vectors to them.
typedef struct {
    real pivot;
    realv sum, squares;
    int count;
} RunningStats;

#define NO_STATS ((RunningStats){0, ZERO, ZERO, 0})

// The first call that has any components must have component 0.
INLINE void add_to_stats(RunningStats *running, realv value, uint mask) {
    value = AS_STORED(value);
    real each[VEC_SIZE];
    VSTORE(value, each);
    if (running->count == 0) running->pivot = each[0];
    const realv difference = is_in(mask) ? value - running->pivot : ZERO;
    running->sum += difference;
    running->squares += difference * difference;
    running->count += COUNT_BITS(mask);
}

INLINE Stats stats_of(RunningStats r) {
    return (Stats){r.pivot, horizontal_sum(r.sum), horizontal_sum(r.squares), r.count};
}

INLINE Stats merge_stats(Stats a, Stats b) {
    const real shift = b.count > 0 ? b.pivot - a.pivot : 0;
    return (Stats){a.pivot, a.sum + (b.sum + b.count * shift),
                   a.squares + (b.squares + shift * (2 * b.sum + b.count * shift)), a.count + b.count};
}

// Leaves those of `members` neighbours with the first. Those who have results come before those who have
// none. Every work-item of the group must call it.
INLINE Stats reduce_stats(RunningStats running, int members, __local Stats *shared) {
    Stats own = stats_of(running);
    release_shared(members, 1);  // an earlier call may still be reading
    GROUP_REDUCE(Stats, STATS_FIELDS, merge_stats, own, members, 1, shared);
    return own;
}

// `field` is the number of elements from one field to the next.
INLINE void put_stats(__global real *at, int field, Stats own) {
    at[0] = own.count > 0 ? own.pivot : 0;
    at[field] = own.sum, at[2 * field] = own.squares, at[3 * field] = own.count;
}

// Those of the whole group, every work-item of which must call it.
INLINE void put_group_stats(__global real *at, int field, RunningStats running, __local Stats *shared) {
    const Stats all = reduce_stats(running, GROUP, shared);
    if (get_local_id(0) == 0) put_stats(at, field, all);
}

// Where a vector's components are channels, each has its own.
typedef struct {
    realv pivot, sum, squares;
    int count;
} ColumnStats;

#define NO_COLUMN_STATS ((ColumnStats){ZERO, ZERO, ZERO, 0})

INLINE void add_to_column_stats(ColumnStats *own, realv value) {
    value = AS_STORED(value);
    if (own->count++ == 0) own->pivot = value;
    const realv difference = value - own->pivot;
    own->sum += difference;
    own->squares += difference * difference;
}

// The group's work-items, all of which must call it, are rows of `across` vectors. It stores the sums of the
// first `columns` columns, `step` apart.
INLINE void put_column_sums(__global real *at, int step, realv own, int columns, const int across,
                            __local realv *shared) {
    barrier(CLK_LOCAL_MEM_FENCE);  // an earlier call may still be reading
    shared[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int column = get_local_id(0); column < MIN(columns, across * VEC_SIZE); column += GROUP) {
        const __local real *terms = (const __local real *)shared + column;
        real sum = 0;
        _Pragma("unroll 8") for (int i = 0; i < GROUP; i += across) sum += terms[i * VEC_SIZE];
        at[column * step] = sum;
    }
}

// The same for statistics, of `count` results in each column. The first row must have some, if any has.
INLINE void put_column_stats(__global real *at, int field, ColumnStats own, int count, int columns,
                             const int across, __local realv *shared) {
    const int id = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < across) {
        const uint mask = prefix_mask(columns - id * VEC_SIZE);
        shared[id] = own.pivot;
        STORE(real, at + id * VEC_SIZE, 1, mask, own.pivot);
        STORE(real, at + id * VEC_SIZE + 3 * field, 1, mask, (realv)(count));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const realv shift = own.count > 0 ? own.pivot - shared[id % across] : ZERO;
    const realv moved = (real)own.count * shift;
    put_column_sums(at + field, 1, own.sum + moved, columns, across, shared);
    put_column_sums(at + 2 * field, 1, own.squares + shift * (2 * own.sum + moved), columns, across, shared);
}
