// What both schedules of sparse convolution share. Of a layer, GROUPS and TAPS are compiled in, and for one
// group its CHANNELS, which are read, and FILTERS, which are written. The weight is [filter][tap][channel],
// or with TRANSPOSED, for the input's gradient, [channel][tap][filter]. RESULT is the output's type.

typedef struct {
    int count;  // of slots
    int first_tap, taps, is_mirrored;
    int adds;  // to what the output holds
    int splits;  // of the weight's gradient
    int tile, tasks;  // on a CPU
} Part;

#define PART_PARAMETERS \
    TENSOR(T, x), TENSOR(int, sources), TENSOR(int, rows), TENSOR(T, bias), TENSOR(RESULT, y)

INLINE int tap_of(const Part *p, int own) {
    return p->is_mirrored ? TAPS - 1 - p->first_tap - own : p->first_tap + own;
}

INLINE void finish(__global RESULT *to, const __global T *bias, bool adds, uint mask, realv sum) {
    if (adds) sum += LOAD(RESULT, to, 1, mask);
    if (bias) sum += LOAD(T, bias, 1, mask);
    STORE(RESULT, to, 1, mask, sum);
}

// The weight's gradient is the sum of an array of its shape for each split of the pairs.
#define PARTIAL(split, group, filter, tap) \
    ((((split) * GROUPS + (group)) * FILTERS + (filter)) * TAPS + (tap)) * CHANNELS
