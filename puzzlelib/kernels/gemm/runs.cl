// On the CPU schedule, a vector whose components are scattered over image rows is moved as a few runs: sets
// of components that one masked access reaches, because their addresses are `step` apart.

typedef struct {
    int vector;
    int offset;  // where component 0 would be
    uint mask;
} Run;

// Appends the runs of one vector, given each component's offset. Returns the new number of runs.
INLINE int find_runs(Run *runs, int count, int vector, intv offsets, int step, uint mask) {
    const intv starts = offsets - COMPONENT * step;
    int each[VEC_SIZE];
    VSTORE(starts, each);
    // Counted, since Mesa 22 would let the idle lanes of its CPU device go round without end.
    NO_UNROLL for (int turn = 0; turn < VEC_SIZE && mask; turn++) {
        const int start = each[LOWEST_BIT(mask)];
        const uint members = mask & mask_where(starts == start);
        runs[count].vector = vector, runs[count].offset = start, runs[count++].mask = members;
        mask &= ~members;
    }
    return count;
}

// A block of a loader's matrix, and where a packer puts it: full vectors along the fast axis, padded
// with zeros. Pitches count vectors.
typedef struct {
    int fast, fast_count, slow, slow_count;
    __global realv *to;
    int vector_pitch, slow_pitch;
    int ahead;  // along the fast axis, to what is packed soon
} Block;

// Copies `count` rows of one run. The first run of a vector clears its other components.
INLINE void copy_run(__global realv *to, int to_pitch, const __global T *from, int from_pitch, int count,
                     int step, uint mask, bool first, int ahead) {
    if (first) {
        NO_UNROLL for (int i = 0; i < count; i++, to += to_pitch, from += from_pitch) {
            EACH(line, MIN(step, 2)) PREFETCH(from + ahead * step + line * VEC_SIZE);
            *to = LOAD(T, from, step, mask);
        }
    } else if (mask) {
        NO_UNROLL for (int i = 0; i < count; i++, to += to_pitch, from += from_pitch)
            *to += LOAD(T, from, step, mask);
    }
}
