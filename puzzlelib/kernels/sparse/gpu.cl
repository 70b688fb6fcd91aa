// Sparse convolution on a GPU: tiles of the GEMM core, with gathered rows.

#include "include/collectives.cl"

#define EITHER(a, b) ((a) | (b))
#define COLUMN_TILES CEIL_DIV(A_K_MAJOR ? FILTERS : CHANNELS, TILE_N)

#if A_K_MAJOR
// A tile has slots as rows and filters as columns. Its K is the channels of each tap that any of its
// slots has. The rows of the next tap are looked up while this one is fetched.
KERNEL convolve_rows(PART_PARAMETERS, TENSOR(T, weight), const Part p) {
    DECLARE_TILES;
    const int id = get_local_id(0), index = GROUP_ID, group = index / COLUMN_TILES % GROUPS;
    const int slot = index / (COLUMN_TILES * GROUPS) * TILE_M, slots = MIN(TILE_M, p.count - slot);
    const int filter = index % COLUMN_TILES * TILE_N;
    SEEK(sources);

    uint mask = 0;
    for (int i = id; i < p.taps * TILE_M; i += GROUP)
        if (i % TILE_M < slots && sources[i / TILE_M * p.count + slot + i % TILE_M] >= 0)
            mask |= 1u << i / TILE_M;
    __local uint *shared = (__local uint *)tiles;  // free until the loop below has passed a barrier
    GROUP_ALL_REDUCE(uint, PLAIN, EITHER, mask, GROUP, 1, shared);
    const int written = mask || !p.adds ? p.count : 0;  // PoCL miscompiles a return between barriers

    const int inner = TRANSPOSED ? FILTERS : CHANNELS, outer = TRANSPOSED ? CHANNELS : FILTERS;
    const strided_layout weights = {inner, outer, TAPS * inner};
    x += x_offset + group * CHANNELS;
    weight += weight_offset + group * outer * TAPS * inner;
#define ROWS_OF(taps) (sources + ((taps) ? LOWEST_BIT(taps) : 0) * p.count)

    A_Stage stage_a, next_a;
    B_Stage stage_b;
    gathered_layout features = {ROWS_OF(mask), GROUPS * CHANNELS};
    A_begin(&next_a, &features, slot, p.count);
    B_begin(&stage_b, &weights, filter, FILTERS);
    Accumulator accumulator;
    clear(accumulator);

    // Each round fetches one step and multiplies the one before. A tap's first step may be ragged.
    const int first_k = -(-CHANNELS & (TILE_K - 1));
    const int steps = COUNT_BITS(mask) * CEIL_DIV(CHANNELS, TILE_K);
    for (int step = 0, k = first_k, tap = 0; step <= steps; step++) {
        const int buffer = step & 1 ? BUFFER_VECTORS : 0;
        if (step > 0) STORE_STEP(&stage_a, &stage_b, buffer);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (step < steps) {
            if (k == first_k) {
                EACH(i, A_OWN_MN) stage_a.mn[i] = next_a.mn[i];
                tap = tap_of(&p, LOWEST_BIT(mask));
                mask &= mask - 1;
                features.list = ROWS_OF(mask);
                A_begin(&next_a, &features, slot, p.count);
            }
            fetch_step(&stage_a, x, &features, &stage_b, weight + tap * inner, &weights, k, first_k < 0, 0);
            k = k + TILE_K < CHANNELS ? k + TILE_K : first_k;
        }
        if (step > 0) MULTIPLY_STEP(accumulator, buffer);
    }
    realv sum[ITEM_M][VECTORS];
    collect(sum, accumulator, tiles);

    const uint across = ACROSS, down = DOWN;
    EACH_ROW(i) {
        const int own = slot + ROW_OF(i), row = own >= written ? -1 : rows[rows_offset + own];
        EACH_VECTOR(v) {
            const int column = filter + VECTOR_OF(v) * 4, place = group * FILTERS + column;
            if (row >= 0 && column < FILTERS)
                finish(y + y_offset + row * (GROUPS * FILTERS) + place, bias ? bias + bias_offset + place : 0,
                       p.adds, FILTERS % 4 ? prefix_mask(FILTERS - column) : FULL_MASK, sum[i][v]);
        }
    }
}
#else
// A tile has filters as rows and channels as columns. Its K is one split of a tap's pairs.
KERNEL correlate_rows(TENSOR(T, dy), TENSOR(T, x), TENSOR(int, sources), TENSOR(int, rows),
                      TENSOR(real, partials), const Part p) {
    DECLARE_TILES;
    int index = GROUP_ID;
#define TAKE(name, count) const int name = index % (count); index /= (count)
    TAKE(column_tile, COLUMN_TILES);
    TAKE(row_tile, CEIL_DIV(FILTERS, TILE_M));
    TAKE(group, GROUPS);
    TAKE(tap, TAPS);
    const int split = index, filter = row_tile * TILE_M, channel = column_tile * TILE_N;
    sources += sources_offset + tap * p.count, rows += rows_offset + tap * p.count;
    dy += dy_offset + group * FILTERS, x += x_offset + group * CHANNELS;

    int pairs = 0;
    for (int step = p.count ? 1 << (31 - clz(p.count)) : 0; step > 0; step /= 2)
        pairs += step <= p.count - pairs && sources[pairs + step - 1] >= 0 ? step : 0;
    const int share = CEIL_DIV(pairs, p.splits * TILE_K) * TILE_K;
    const int begin = split * share, end = MIN(begin + share, pairs);
    const gathered_layout gradients = {rows, GROUPS * FILTERS}, features = {sources, GROUPS * CHANNELS};

    A_Stage stage_a;
    B_Stage stage_b;
    A_begin(&stage_a, &gradients, filter, FILTERS);
    B_begin(&stage_b, &features, channel, CHANNELS);
    realv sum[ITEM_M][VECTORS];
    multiply_tile(sum, &stage_a, dy, &gradients, &stage_b, x, &features, begin, end, tiles, exchange);

    const uint across = ACROSS, down = DOWN;
    EACH_ROW(i) EACH_VECTOR(v) {
        const int row = filter + ROW_OF(i), column = channel + VECTOR_OF(v) * 4;
        if (row < FILTERS && column < CHANNELS)
            STORE(real, partials + partials_offset + PARTIAL(split, group, row, tap_of(&p, tap)) + column, 1,
                  CHANNELS % 4 ? prefix_mask(CHANNELS - column) : FULL_MASK, sum[i][v]);
    }
}
#endif
