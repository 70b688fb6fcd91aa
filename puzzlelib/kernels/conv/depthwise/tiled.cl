// Depthwise convolution with pixels as a vector's components. There are three spatial axes, of which the
// outer may have size 1.
//
// A tile is ROWS rows of one vector in one plane. Each row that it reads serves all rows that it overlaps.
// The window belongs to the layer and is compiled in: WINDOW_i is "taps, stride, dilation" of axis i, the
// innermost first. If it is SMALL, its loops unroll and the tests of which tap meets which row vanish.

#define EACH_ROW(r) EACH(r, ROWS)
#if SMALL
#define WINDOW_LOOP UNROLL for
#else
#define WINDOW_LOOP NO_UNROLL for
#endif

typedef struct {
    int size, outputs, before;
} Extent;

typedef struct {
    int size, outputs, before, taps, stride, dilation;
} Axis;

typedef struct {
    Extent axis[3];
    int pixels, positions, tiles;
    Divisor grid[3];               // of a plane's tiles
    Divisor channels, multiplier;  // which is the filters of a channel
    Divisor blocks[3], filters;    // backward-weights
    int split_tiles;
} Depthwise;

#define AXIS(i) ((Axis){p.axis[i].size, p.axis[i].outputs, p.axis[i].before, WINDOW_##i})
#define SPAN(axis, taps) (((taps) - 1) * (axis).dilation + 1)
#define IS_BELOW(value, limit) ((uint)(value) < (uint)(limit))
#define IS_TAP(axis, taps, distance) \
    (IS_BELOW(distance, SPAN(axis, taps)) && (distance) % (axis).dilation == 0)

INLINE uint mask_inside(intv x, int size) { return mask_where(REINTERPRET(uint, x) < (uint)size); }

typedef struct {
    int x, y, z, plane;
} Tile;

INLINE Tile find_tile(const Depthwise *p, int index) {
    Tile tile;
    tile.x = divmod(&index, p->grid[0]) * VEC_SIZE;
    tile.y = divmod(&index, p->grid[1]) * ROWS;
    tile.z = divmod(&index, p->grid[2]);
    tile.plane = index;
    return tile;
}

// RUN is 1 on a GPU.
#define EACH_OWN_TILE(index) \
    NO_UNROLL for (int index = get_global_id(0) * RUN, end = MIN(index + RUN, p.tiles); index < end; index++)

// One split of the tiles of one filter. A tile's plane is then its image.
#define EACH_TILE_OF_SPLIT(index, split)                                                                    \
    NO_UNROLL for (int index = split * p.split_tiles + get_local_id(0),                                     \
                       end = MIN((split + 1) * p.split_tiles, p.tiles); index < end; index += GROUP)

KERNEL depthwise(TENSOR(T, x), TENSOR(T, weight), OUTPUT_PARAMETERS, const Depthwise p) {
    const bool has_bias = bias;
    SEEK(x), SEEK(weight), SEEK(bias);
    const Axis ax = AXIS(0), ay = AXIS(1), az = AXIS(2);
    const Output output = OUTPUT_FROM(0);
    RunningStats running = NO_STATS;
#if CHANNEL_STATS
    int split = GROUP_ID;
    const int own_filter = divmod(&split, p.filters);
    EACH_TILE_OF_SPLIT(index, split) {
        Tile tile = find_tile(&p, index);
        tile.plane = tile.plane * p.filters.value + own_filter;
#else
    EACH_OWN_TILE(index) {
        const Tile tile = find_tile(&p, index);
#endif
        int image = tile.plane;
        const int filter = divmod(&image, p.filters), plane = quotient(tile.plane, p.multiplier);
        const int left = tile.x * ax.stride - ax.before, top = tile.y * ay.stride - ay.before;
        realv sum[ROWS];
        EACH_ROW(r) sum[r] = (realv)(has_bias ? GET(bias + filter) : 0);

        NO_UNROLL for (int tz = 0; tz < az.taps; tz++) {
            const int z = tile.z * az.stride - az.before + tz * az.dilation;
            if (!IS_BELOW(z, az.size)) continue;
            const __global T *taps = weight + (filter * az.taps + tz) * ay.taps * ax.taps;
            const __global T *corner = x + plane * p.pixels + (z * ay.size + top) * ax.size + left;
            WINDOW_LOOP (int tx = 0; tx < ax.taps; tx++) {
                const uint mask = mask_inside(left + tx * ax.dilation + COMPONENT * ax.stride, ax.size);
                WINDOW_LOOP (int j = 0; j < (ROWS - 1) * ay.stride + SPAN(ay, ay.taps); j++) {
                    const __global T *row = corner + j * ax.size + tx * ax.dilation;
                    const realv value = LOAD(T, row, ax.stride, IS_BELOW(top + j, ay.size) ? mask : 0);
                    EACH_ROW(r) if (IS_TAP(ay, ay.taps, j - r * ay.stride))
                        sum[r] += value * GET(taps + (j - r * ay.stride) / ay.dilation * ax.taps + tx);
                }
            }
        }

        const int at = tile.plane * p.positions + (tile.z * ay.outputs + tile.y) * ax.outputs + tile.x;
        EACH_ROW(r) if (tile.y + r < ay.outputs) {
            put(&output, sum[r], at + r * ax.outputs, 1, prefix_mask(ax.outputs - tile.x));
            if (CHANNEL_STATS) add_to_stats(&running, sum[r], prefix_mask(ax.outputs - tile.x));
        }
    }
#if CHANNEL_STATS
    __local Stats shared[GROUP];
    const int groups = p.filters.value * MAX(CEIL_DIV(p.tiles, p.split_tiles), 1);
    put_group_stats(stats + stats_offset + GROUP_ID, groups, running, shared);
#endif
}

// A gather. Tiles cover the padded image, and components are pixels one stride apart, which the same taps
// reach from neighbouring outputs. A tile does each remainder by that stride in turn.
KERNEL depthwise_backward_data(TENSOR(T, dy), TENSOR(T, weight), TENSOR(T, dx), const Depthwise p) {
    SEEK(dy), SEEK(weight), SEEK(dx);
    const Axis ax = AXIS(0), ay = AXIS(1), az = AXIS(2);
    EACH_OWN_TILE(index) {
        const Tile tile = find_tile(&p, index);
        int image = tile.plane;
        const int channel = divmod(&image, p.channels);
        // `column` and `last` are the last outputs whose windows start at or before the tile's corner.
        const int column = tile.x + ax.before / ax.stride, last = tile.y / ay.stride + ay.before / ay.stride;
        const int phase_y = ROWS % ay.stride ? tile.y % ay.stride : 0, top = tile.y - ay.before % ay.stride;

        WINDOW_LOOP (int phase_x = 0; phase_x < ax.stride; phase_x++) {
            realv sum[ROWS];
            EACH_ROW(r) sum[r] = ZERO;
            NO_UNROLL for (int k = 0; k < p.multiplier.value * az.taps; k++) {
                const int m = k / az.taps, distance_z = tile.z + az.before - k % az.taps * az.dilation;
                const int z = distance_z / az.stride;
                if (distance_z < 0 || distance_z % az.stride || z >= az.outputs) continue;
                const int first_filter = channel * p.multiplier.value;
                const __global T *taps = weight + (first_filter * az.taps + k) * ay.taps * ax.taps;
                const __global T *corner = dy + (tile.plane * p.multiplier.value + m) * p.positions +
                                           (z * ay.outputs + last) * ax.outputs + column;
                WINDOW_LOOP (int tx = 0; tx < ax.taps; tx++) {
                    if (tx * ax.dilation % ax.stride != phase_x) continue;
                    const int back = tx * ax.dilation / ax.stride;
                    const uint mask = mask_inside(column - back + COMPONENT, ax.outputs);
                    const int highest = (SPAN(ay, ay.taps) - 1) / ay.stride;
                    WINDOW_LOOP (int j = -highest; j <= CEIL_DIV(ROWS - 1, ay.stride); j++) {
                        const __global T *row = corner + j * ax.outputs - back;
                        const realv value = LOAD(T, row, 1, IS_BELOW(last + j, ay.outputs) ? mask : 0);
                        EACH_ROW(r) {
                            const int distance = phase_y + r - j * ay.stride;
                            if (IS_TAP(ay, ay.taps, distance))
                                sum[r] += value * GET(taps + distance / ay.dilation * ax.taps + tx);
                        }
                    }
                }
            }
            const int left = column * ax.stride + phase_x - ax.before;
            const uint mask = mask_inside(left + COMPONENT * ax.stride, ax.size);
            __global T *out = dx + tile.plane * p.pixels + (tile.z * ay.size + top) * ax.size + left;
            EACH_ROW(r) if (IS_BELOW(top + r, ay.size)) STORE(T, out + r * ax.size, ax.stride, mask, sum[r]);
        }
    }
}

// A group sums one split of the tiles of one filter, for a block of BLOCK_Y × BLOCK_X taps. `partials` is
// [split][filter][tap].
KERNEL depthwise_backward_weights(TENSOR(T, dy), TENSOR(T, x), TENSOR(real, partials), const Depthwise p) {
    SEEK(dy), SEEK(x), SEEK(partials);
    const Axis ax = AXIS(0), ay = AXIS(1), az = AXIS(2);
    int split = GROUP_ID;
    const int tx = divmod(&split, p.blocks[0]) * BLOCK_X, ty = divmod(&split, p.blocks[1]) * BLOCK_Y;
    const int tz = divmod(&split, p.blocks[2]), filter = divmod(&split, p.filters);
    const int channel = quotient(filter, p.multiplier);
    realv sum[BLOCK_Y][BLOCK_X];
    EACH(b, BLOCK_Y) EACH(a, BLOCK_X) sum[b][a] = ZERO;

    EACH_TILE_OF_SPLIT(index, split) {
        const Tile tile = find_tile(&p, index);
        const int z = tile.z * az.stride - az.before + tz * az.dilation;
        if (!IS_BELOW(z, az.size)) continue;
        const int left = tile.x * ax.stride - ax.before + tx * ax.dilation;
        const int top = tile.y * ay.stride - ay.before + ty * ay.dilation;
        const uint present = prefix_mask(ax.outputs - tile.x);
        const __global T *from = dy + (tile.plane * p.filters.value + filter) * p.positions +
                                 (tile.z * ay.outputs + tile.y) * ax.outputs + tile.x;
        const __global T *corner =
            x + (tile.plane * p.channels.value + channel) * p.pixels + (z * ay.size + top) * ax.size + left;
        realv gradient[ROWS];
        EACH_ROW(r) gradient[r] = LOAD(T, from + r * ax.outputs, 1, tile.y + r < ay.outputs ? present : 0);

        EACH(a, BLOCK_X) {
            const uint mask = present & mask_inside(left + a * ax.dilation + COMPONENT * ax.stride, ax.size);
            WINDOW_LOOP (int j = 0; j < (ROWS - 1) * ay.stride + SPAN(ay, BLOCK_Y); j++) {
                const __global T *row = corner + j * ax.size + a * ax.dilation;
                const realv value = LOAD(T, row, ax.stride, IS_BELOW(top + j, ay.size) ? mask : 0);
                // An absent row is skipped, since its zeros would turn an infinite value into NaN.
                EACH_ROW(r) EACH(b, BLOCK_Y)
                    if (j == r * ay.stride + b * ay.dilation && tile.y + r < ay.outputs)
                        sum[b][a] += value * gradient[r];
            }
        }
    }

    const int slab = (split * p.filters.value + filter) * az.taps + tz;
    __global real *out = partials + (slab * ay.taps + ty) * ax.taps + tx;
#if GPU
    DECLARE_TERMS(terms, BLOCK_Y * BLOCK_X);
    EACH(b, BLOCK_Y) EACH(a, BLOCK_X) terms[b * BLOCK_X + a][get_local_id(0)] = sum[b][a];
    EACH_GROUP_SUM(tap, BLOCK_Y * BLOCK_X) {
        const int b = tap / BLOCK_X, a = tap % BLOCK_X;
        if (ty + b < ay.taps && tx + a < ax.taps) out[b * ax.taps + a] = sum_of_terms(terms[tap]);
    }
#else
    EACH(b, BLOCK_Y) EACH(a, BLOCK_X)
        if (ty + b < ay.taps && tx + a < ax.taps) out[b * ax.taps + a] = horizontal_sum(sum[b][a]);
#endif
}
