// Sparse convolution on a CPU. A worker takes a tile of up to TILE slots and lists its pairs, tap by tap. It
// gathers a BATCH of their rows, and multiplies them with the micro-kernel of the GEMM core. The sums stay
// in the cache until the tile is done, so memory sees each row once.

#include "cores/workers.cl"

#define WIDTH (STRIP * VEC_SIZE)
#define HALF_ROWS (MICRO_M / 2)
#define LINE_ELEMENTS (64 / (int)sizeof(T))

typedef struct {
    __global int *sources, *slots, *starts;
} Pairs;

// `lists` has LIST_INTS for each worker.
INLINE Pairs list_tile(__global int *lists, const __global int *table, int count, int taps, int slots) {
    lists += get_global_id(0) * LIST_INTS;
    const Pairs pairs = {lists, lists + (LIST_INTS - TAPS - 1) / 2, lists + LIST_INTS - TAPS - 1};
    int listed = 0;
    NO_UNROLL for (int tap = 0; tap < taps; tap++, table += count) {
        pairs.starts[tap] = listed;
        NO_UNROLL for (int slot = 0; slot < slots; slot += 16) PREFETCH(table + count + slot);
        _Pragma("unroll 4") for (int slot = 0; slot < slots; slot++) {
            const int source = table[slot];
            pairs.sources[listed] = source, pairs.slots[listed] = slot;
            listed += source >= 0;
        }
    }
    pairs.starts[taps] = listed;
    EACH(i, SOME_AHEAD) pairs.sources[listed + i] = pairs.slots[listed + i] = 0;
    return pairs;
}

INLINE void gather_row(__global real *to, const __global T *from, const __global T *later, const int width) {
    for (int i = 0; i < width; i += LINE_ELEMENTS) PREFETCH(later + i);
    int i = 0;
    for (; i + VEC_SIZE <= width; i += VEC_SIZE)
        *(__global realv *)(to + i) = LOAD(T, from + i, 1, FULL_MASK);
    if (width % VEC_SIZE) *(__global realv *)(to + i) = LOAD(T, from + i, 1, prefix_mask(width % VEC_SIZE));
}

INLINE void clear(__global real *p, int count) {
    for (int i = 0; i < count; i += VEC_SIZE) STORE(real, p + i, 1, prefix_mask(count - i), ZERO);
}

#define ROW_AT(slot) (rows ? rows[rows_offset + (slot)] : (slot))
#define X_ROW(pair) (x + pairs.sources[pair] * (GROUPS * CHANNELS) + group * CHANNELS)

#if !FOR_WEIGHTS
#define STRIPS CEIL_DIV(FILTERS, WIDTH)
#define BLOCK_K 128

// `packed` is [group][tap][strip][channel][WIDTH].
KERNEL pack_weights(TENSOR(T, weight), TENSOR(real, packed), const int unused) {
    const int index = get_global_id(0), group = index / (TAPS * STRIPS), tap = index / STRIPS % TAPS;
    const int inner = TRANSPOSED ? FILTERS : CHANNELS;
    const int down = TRANSPOSED ? TAPS * inner : 1, across = TRANSPOSED ? 1 : TAPS * inner;
    weight += weight_offset + group * TAPS * FILTERS * CHANNELS + tap * inner;
    __global realv *to = (__global realv *)(packed + packed_offset) + index * CHANNELS * STRIP;
    NO_UNROLL for (int channel = 0; channel < CHANNELS; channel++) NO_UNROLL for (int v = 0; v < STRIP; v++) {
        const int filter = index % STRIPS * WIDTH + v * VEC_SIZE;
        *to++ = LOAD(T, weight + channel * down + filter * across, across, prefix_mask(FILTERS - filter));
    }
}

INLINE void add_rows(const int count, const __global real *a, const __global realv *b, int k_count,
                     __global realv *sums, const __global int *slots, int wanted) {
    realv sum[MICRO_M][STRIP];
    multiply_block(sum, count, STRIP, (Strides){X_PITCH, 1}, a, (Strides){1, STRIP}, b, k_count);
    EACH(i, count) {
        __global realv *row = sums + (i < wanted ? slots[i] : TILE) * (STRIPS * STRIP);
        EACH(v, STRIP) row[v] += sum[i][v];
    }
}

KERNEL convolve_rows(PART_PARAMETERS, TENSOR(real, packed), TENSOR(real, scratch), TENSOR(int, lists),
                     TENSOR(int, ticket), const Part p) {
    SEEK(x), SEEK(sources), SEEK(y), SEEK(packed), SEEK(lists);
    __global real *gathered = scratch + scratch_offset + get_global_id(0) * SCRATCH;
    __global realv *sums = (__global realv *)(gathered + BATCH * X_PITCH);
    clear(gathered, SCRATCH);  // stale bits may be denormal numbers, which are slow

    EACH_DRAWN(index, ticket + ticket_offset, p.tasks) {
        const int group = index % GROUPS, first = index / GROUPS * p.tile;
        const int slots = MIN(p.tile, p.count - first);
        const Pairs pairs = list_tile(lists, sources + first, p.count, p.taps, slots);
        NO_UNROLL for (int tap = 0; tap < p.taps; tap++)
            NO_UNROLL for (int pair = pairs.starts[tap]; pair < pairs.starts[tap + 1]; pair += BATCH) {
                const int count = MIN(BATCH, pairs.starts[tap + 1] - pair);
                NO_UNROLL for (int i = 0, at = pair; i < count; i++, at++)
                    gather_row(gathered + i * X_PITCH, X_ROW(at), X_ROW(at + SOME_AHEAD), CHANNELS);
                const __global realv *b = (const __global realv *)packed;
                b += (group * TAPS + tap_of(&p, tap)) * STRIPS * CHANNELS * STRIP;
                NO_UNROLL for (int strip = 0; strip < STRIPS; strip++)
                    NO_UNROLL for (int k = 0; k < CHANNELS; k += BLOCK_K)
                        NO_UNROLL for (int i = 0; i < count; i += MICRO_M) {
#define ADD_ROWS(rows)                                                                              \
    add_rows(rows, gathered + i * X_PITCH + k, b + (strip * CHANNELS + k) * STRIP,                  \
             MIN(BLOCK_K, CHANNELS - k), sums + strip * STRIP, pairs.slots + pair + i, count - i)
                            if (count - i > HALF_ROWS) ADD_ROWS(MICRO_M);
                            else ADD_ROWS(HALF_ROWS);
                        }
            }
        NO_UNROLL for (int slot = 0; slot < slots; slot++) {
            __global RESULT *to = y + ROW_AT(first + slot) * (GROUPS * FILTERS) + group * FILTERS;
            const __global RESULT *later = y + ROW_AT(first + MIN(slot + 8, slots - 1)) * (GROUPS * FILTERS);
            __global realv *row = sums + slot * (STRIPS * STRIP);
            for (int v = 0; v < CEIL_DIV(FILTERS, VEC_SIZE); v++) {
                PREFETCH(later + group * FILTERS + v * VEC_SIZE);
                finish(to + v * VEC_SIZE, bias ? bias + bias_offset + group * FILTERS + v * VEC_SIZE : 0,
                       p.adds, prefix_mask(FILTERS - v * VEC_SIZE), row[v]);
                row[v] = ZERO;
            }
        }
    }
}
#else
INLINE void add_filters(const int count, const __global real *a, const __global realv *b, int k_count,
                        __global real *partial, int filters, int channels) {
    realv sum[MICRO_M][STRIP];
    multiply_block(sum, count, STRIP, (Strides){1, DY_PITCH}, a, (Strides){1, X_PITCH / VEC_SIZE}, b,
                   k_count);
    EACH(i, count) if (i < filters) EACH(v, STRIP) {
        __global real *at = partial + i * TAPS * CHANNELS + v * VEC_SIZE;
        const uint mask = CHANNELS % WIDTH ? prefix_mask(channels - v * VEC_SIZE) : FULL_MASK;
        STORE(real, at, 1, mask, LOAD(real, at, 1, mask) + sum[i][v]);
    }
}

// A task is one split of the slots, for `taps` of the taps.
KERNEL correlate_rows(TENSOR(T, dy), TENSOR(T, x), TENSOR(int, sources), TENSOR(int, rows),
                      TENSOR(real, partials), TENSOR(real, scratch), TENSOR(int, lists), TENSOR(int, ticket),
                      const Part p) {
    SEEK(dy), SEEK(x), SEEK(sources), SEEK(partials), SEEK(lists);
    __global real *features = scratch + scratch_offset + get_global_id(0) * SCRATCH;
    __global real *gradients = features + BATCH * X_PITCH;
    clear(features, SCRATCH);

    EACH_DRAWN(index, ticket + ticket_offset, p.tasks) {
        const int group = index % GROUPS, split = index / GROUPS % p.splits;
        const int share = CEIL_DIV(p.count, p.splits);
        const int first_tap = index / (GROUPS * p.splits) * p.taps, taps = MIN(p.taps, TAPS - first_tap);
        const int end = MIN((split + 1) * share, p.count);
        NO_UNROLL for (int filter = 0; filter < FILTERS; filter++)
            NO_UNROLL for (int tap = 0; tap < taps; tap++)
                clear(partials + PARTIAL(split, group, filter, tap_of(&p, first_tap + tap)), CHANNELS);
        NO_UNROLL for (int first = split * share; first < end; first += TILE) {
            const __global int *table = sources + first_tap * p.count + first;
            const Pairs pairs = list_tile(lists, table, p.count, taps, MIN(TILE, end - first));
#define DY_ROW(pair) (dy + ROW_AT(first + pairs.slots[pair]) * (GROUPS * FILTERS) + group * FILTERS)
            NO_UNROLL for (int tap = 0; tap < taps; tap++)
                NO_UNROLL for (int pair = pairs.starts[tap]; pair < pairs.starts[tap + 1]; pair += BATCH) {
                    const int count = MIN(BATCH, pairs.starts[tap + 1] - pair);
                    NO_UNROLL for (int i = 0, at = pair; i < count; i++, at++) {
                        gather_row(features + i * X_PITCH, X_ROW(at), X_ROW(at + SOME_AHEAD), CHANNELS);
                        gather_row(gradients + i * DY_PITCH, DY_ROW(at), DY_ROW(at + SOME_AHEAD), FILTERS);
                    }
                    __global real *partial = partials + PARTIAL(split, group, 0, tap_of(&p, first_tap + tap));
                    NO_UNROLL for (int channel = 0; channel < CHANNELS; channel += WIDTH)
                        NO_UNROLL for (int filter = 0; filter < FILTERS; filter += MICRO_M) {
#define ADD_FILTERS(rows)                                                                           \
    add_filters(rows, gradients + filter, (const __global realv *)(features + channel), count,      \
                partial + filter * TAPS * CHANNELS + channel, FILTERS - filter, CHANNELS - channel)
                            if (FILTERS - filter > HALF_ROWS) ADD_FILTERS(MICRO_M);
                            else ADD_FILTERS(HALF_ROWS);
                        }
                }
        }
    }
}
#endif
