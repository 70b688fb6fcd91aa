// GPU: depthwise convolution of channels-last images, with a filter for each channel and channels as a
// vector's components. Weights are [tap][channel].
//
// A tile is ROWS rows of one column, and each row that it reads serves all rows that it overlaps. A group has
// ACROSS vectors of channels and one split of the tiles, which its members take in turn. The window is
// compiled in: WINDOW_X and WINDOW_Y are "taps, stride, dilation".

#define MEMBERS (GROUP / ACROSS)
#define EACH_ROW(r) EACH(r, ROWS)

typedef struct {
    int size, outputs, before;
} Extent;

typedef struct {
    int size, outputs, before, taps, stride, dilation;
} Axis;

typedef struct {
    Extent x, y;
    int channels, tiles, split_tiles, splits;
    Divisor columns, bands;  // of an image's tiles
    Divisor blocks;          // of ACROSS vectors
} Depthwise;

#define SPAN(axis, taps) (((taps) - 1) * (axis).dilation + 1)
#define IS_BELOW(value, limit) ((uint)(value) < (uint)(limit))

// `split` also has the digits of the group's number that lie above the block's.
#define FIND_SHARE                                                           \
    const Axis ax = {p.x.size, p.x.outputs, p.x.before, WINDOW_X};           \
    const Axis ay = {p.y.size, p.y.outputs, p.y.before, WINDOW_Y};           \
    int split = GROUP_ID;                                                    \
    const int first_channel = divmod(&split, p.blocks) * ACROSS * VEC_SIZE;  \
    const int channel = first_channel + get_local_id(0) % ACROSS * VEC_SIZE; \
    const bool is_active = channel < p.channels

#define EACH_TILE(index)                                                                             \
    NO_UNROLL for (int index = split * p.split_tiles + get_local_id(0) / ACROSS,                     \
                       end = is_active ? MIN((split + 1) * p.split_tiles, p.tiles) : 0; index < end; \
                   index += MEMBERS)

typedef struct {
    int x, y, image;
} Tile;

INLINE Tile find_tile(const Depthwise *p, int index) {
    Tile tile;
    tile.x = divmod(&index, p->columns);
    tile.y = divmod(&index, p->bands) * ROWS;
    tile.image = index;
    return tile;
}

// Zeros outside the image. It loads from the start then, so that the load stands in no branch.
INLINE realv pixel_at(const __global T *images, int channels, int channel, int image, int y, int height,
                      int x, int width) {
    const bool is_inside = IS_BELOW(y, height) & IS_BELOW(x, width);
    const uint offset = ((uint)image * height + y) * (width * channels) + ((uint)x * channels + channel);
    const realv value = LOAD(T, images + (is_inside ? offset : 0), 1, FULL_MASK);
    return REINTERPRET(real, REINTERPRET(realint, value) & -(realint)is_inside);
}

#define X_AT(row, column) pixel_at(x, p.channels, channel, tile.image, row, ay.size, column, ax.size)
#define DY_AT(row, column) pixel_at(dy, p.channels, channel, tile.image, row, ay.outputs, column, ax.outputs)
// A column of the window at a time: all of it would fill the registers with loads.
#define EACH_COLUMN(tx) NO_UNROLL for (int tx = 0; tx < ax.taps; tx += 1 + UNSEEN_ZERO)
#define LOAD_TAPS(tx)                                                                                \
    realv tap[TAPS_Y];                                                                               \
    EACH(ty, TAPS_Y)                                                                                 \
        tap[ty] = LOAD(T, weight + (uint)((ty * ax.taps + tx) * p.channels + channel), 1, FULL_MASK)

KERNEL depthwise(TENSOR(T, x), TENSOR(T, weight), OUTPUT_PARAMETERS, const Depthwise p) {
    const bool has_bias = bias;
    SEEK(x), SEEK(weight), SEEK(bias);
    FIND_SHARE;
    const Output output = OUTPUT_FROM(0);
    ColumnStats own = NO_COLUMN_STATS;
    EACH_TILE(index) {
        const Tile tile = find_tile(&p, index);
        const int left = tile.x * ax.stride - ax.before, top = tile.y * ay.stride - ay.before;
        const realv shift = has_bias ? LOAD(T, bias + channel, 1, FULL_MASK) : ZERO;
        realv sum[ROWS];
        EACH_ROW(r) sum[r] = shift;
        EACH_COLUMN(tx) {
            LOAD_TAPS(tx);
            EACH(j, (ROWS - 1) * ay.stride + SPAN(ay, TAPS_Y)) {
                const realv value = X_AT(top + j, left + tx * ax.dilation);
                EACH_ROW(r) EACH(ty, TAPS_Y)
                    if (j == r * ay.stride + ty * ay.dilation) sum[r] += value * tap[ty];
            }
        }
        EACH_ROW(r) if (tile.y + r < ay.outputs) {
            const int position = (tile.image * ay.outputs + tile.y + r) * ax.outputs + tile.x;
            put(&output, sum[r], position * p.channels + channel, 1, FULL_MASK);
            if (CHANNEL_STATS) add_to_column_stats(&own, sum[r]);
        }
    }
#if CHANNEL_STATS
    __local realv shared[GROUP];
    __local int counts[GROUP];
    int count = own.count;
    GROUP_SUM(int, count, MEMBERS, ACROSS, counts);
    put_column_stats(stats + stats_offset + split * p.channels + first_channel, p.splits * p.channels, own,
                     count, p.channels - first_channel, ACROSS, shared);
#endif
}

// A gather. Tiles cover the padded image, and ROWS is a multiple of the stride, so that the same taps reach
// the same rows of each. A tile does each column of one stride in turn.
KERNEL depthwise_backward_data(TENSOR(T, dy), TENSOR(T, weight), TENSOR(T, dx), const Depthwise p) {
    SEEK(dy), SEEK(weight), SEEK(dx);
    FIND_SHARE;
    EACH_TILE(index) {
        const Tile tile = find_tile(&p, index);
        // `column` and `last` are the last outputs whose windows start at or before the tile's corner.
        const int column = tile.x + ax.before / ax.stride, last = tile.y / ay.stride + ay.before / ay.stride;
        const int top = tile.y - ay.before % ay.stride, highest = (SPAN(ay, ay.taps) - 1) / ay.stride;
        NO_UNROLL for (int phase = 0; phase < ax.stride; phase++) {
            realv sum[ROWS];
            EACH_ROW(r) sum[r] = ZERO;
            EACH_COLUMN(tx) {
                if (tx * ax.dilation % ax.stride != phase) continue;
                LOAD_TAPS(tx);
                UNROLL for (int j = -highest; j < ROWS / ay.stride; j++) {
                    const realv value = DY_AT(last + j, column - tx * ax.dilation / ax.stride);
                    EACH_ROW(r) EACH(ty, TAPS_Y)
                        if (r == j * ay.stride + ty * ay.dilation) sum[r] += value * tap[ty];
                }
            }
            const int left = column * ax.stride + phase - ax.before;
            EACH_ROW(r) if (IS_BELOW(top + r, ay.size) && IS_BELOW(left, ax.size)) {
                const int pixel = (tile.image * ay.size + top + r) * ax.size + left;
                STORE(T, dx + pixel * p.channels + channel, 1, FULL_MASK, sum[r]);
            }
        }
    }
}

// A group sums BLOCK_X columns of the window's taps. `partials` is [split][channel][tap].
KERNEL depthwise_backward_weights(TENSOR(T, dy), TENSOR(T, x), TENSOR(real, partials), const Depthwise p) {
    SEEK(dy), SEEK(x), SEEK(partials);
    FIND_SHARE;
    const int tx = split % (ax.taps / BLOCK_X) * BLOCK_X;
    split /= ax.taps / BLOCK_X;
    realv sum[TAPS_Y][BLOCK_X];
    EACH(b, TAPS_Y) EACH(a, BLOCK_X) sum[b][a] = ZERO;
    EACH_TILE(index) {
        const Tile tile = find_tile(&p, index);
        const int left = tile.x * ax.stride - ax.before, top = tile.y * ay.stride - ay.before;
        realv gradient[ROWS];
        EACH_ROW(r) gradient[r] = DY_AT(tile.y + r, tile.x);
        EACH(a, BLOCK_X) EACH(j, (ROWS - 1) * ay.stride + SPAN(ay, TAPS_Y)) {
            const realv value = X_AT(top + j, left + (tx + a) * ax.dilation);
            // An absent row is skipped, since its zeros would turn an infinite value into NaN.
            EACH_ROW(r) EACH(b, TAPS_Y) if (j == r * ay.stride + b * ay.dilation)
                sum[b][a] += (tile.y + r < ay.outputs ? value : ZERO) * gradient[r];
        }
    }

    __local realv shared[GROUP];
    const int taps = TAPS_Y * ax.taps;
    __global real *out = partials + (split * p.channels + first_channel) * taps + tx;
    NO_UNROLL for (int tap = 0; tap < TAPS_Y * BLOCK_X; tap++) {
        realv own = ZERO;  // selected, since indexing registers would spill them
        EACH(b, TAPS_Y) EACH(a, BLOCK_X) own = tap == b * BLOCK_X + a ? sum[b][a] : own;
        const int place = tap / BLOCK_X * ax.taps + tap % BLOCK_X;
        put_column_sums(out + place, taps, own, p.channels - first_channel, ACROSS, shared);
    }
}
