// Max (MAXIMUM) and average pooling, with components along the innermost axis. A work-item does the same
// place in PLANES planes, which share its index arithmetic. They lie far apart, so that each goes through
// memory in order, and the last may be done twice.

#include "spatial/pooling_window.cl"

#define EACH_PLANE(c) UNROLL for (int c = 0; c < PLANES; c++)

typedef struct {
    int phase, y, z, plane[PLANES];
    int x;  // of component 0
} Item;

INLINE Item find_item(const Pooling *p, int index) {
    Item item;
    item.phase = divmod(&index, p->extent[0]);
    item.x = divmod(&index, p->extent[1]) * VEC_SIZE;
    item.y = divmod(&index, p->extent[2]);
    item.z = divmod(&index, p->extent[3]);
    EACH_PLANE(c) item.plane[c] = MIN(index + c * CEIL_DIV(p->planes, PLANES), p->planes - 1);
    return item;
}

INLINE uint mask_below(intv values, int limit) {
    return mask_where(REINTERPRET(uint, values) < (uint)limit);
}

INLINE void pool_item(const __global T *x, __global T *y, __global CHOICE *chosen, const Pooling p,
                      Item item) {
    const Axis ax = AXIS(p, 0), ay = AXIS(p, 1), az = AXIS(p, 2);
    const uint present = prefix_mask(ax.outputs - item.x);

    realv result[PLANES];
    realintv best[PLANES];
    EACH_PLANE(c) result[c] = MAXIMUM ? (realv)(-INFINITY) : ZERO, best[c] = -1;

    for (int tz = 0, iz = START(az, item.z); tz < az.taps; tz++, iz += az.dilation) {
        for (int ty = 0, iy = START(ay, item.y); ty < ay.taps; ty++, iy += ay.dilation) {
            if ((uint)iz >= az.size || (uint)iy >= ay.size) continue;
            for (int tx = 0, ix = START(ax, item.x); tx < ax.taps; tx++, ix += ax.dilation) {
                const uint valid = present & mask_below(ix + COMPONENT * ax.stride, ax.size);
                const int pixel = (iz * ay.size + iy) * ax.size + ix;
                const int within = IN_WINDOW(tz * az.dilation, ty * ay.dilation, tx * ax.dilation);
                const intv place = IS_BYTE ? (intv)(within) : pixel + COMPONENT * ax.stride;
                EACH_PLANE(c) {
                    const realv value = LOAD(T, x + item.plane[c] * p.pixels + pixel, ax.stride, valid);
#if MAXIMUM
                    // NaN wins. So does the first value, so that a window of -inf has a valid position.
                    const realintv wins =
                        is_in(valid) & ((value > result[c]) | (value != value) | (best[c] < 0));
                    result[c] = wins ? value : result[c];
                    best[c] = wins ? CONVERT(realint, place) : best[c];
#else
                    result[c] += value;
#endif
                }
            }
        }
    }

    const realv count = MAXIMUM ? ONE : window_count(&p, item.x + COMPONENT, item.y, item.z);
    EACH_PLANE(c) {
        const int at = item.plane[c] * p.positions + (item.z * ay.outputs + item.y) * ax.outputs + item.x;
        STORE(T, y + at, 1, present, result[c] / count);
        if (MAXIMUM) WRITE(CHOICE, chosen + at, 1, present, CONVERT(CHOICE, best[c]));
    }
}

#define EACH_IN_CELL(axis, i) UNROLL for (int i = 0; i < 2; i++) if (i < (axis).cell)

// Components are pixels one stride apart, so that their windows are neighbours.
INLINE void gather_item(const __global T *dy, const __global CHOICE *chosen, __global T *dx, const Pooling p,
                        Item item) {
    const Axis ax = AXIS(p, 0), ay = AXIS(p, 1), az = AXIS(p, 2);
    const int padded_x = item.x * ax.stride + (ax.cell == ax.stride ? 0 : item.phase);
    const int ix = padded_x - ax.before;
    const int padded_y = item.y * ay.cell, iy = padded_y - ay.before;
    const int corner = (item.z * ay.size + iy) * ax.size + ix;

    realv sum[PLANES][2][2];
    EACH_PLANE(c) EACH_IN_CELL(ay, j) EACH_IN_CELL(ax, i) sum[c][j][i] = ZERO;

    EACH_WINDOW(az, item.z + az.before, oz, distance_z) {
        EACH_WINDOW(ay, padded_y, oy, distance_y) {
            if ((uint)oz >= az.outputs || (uint)oy >= ay.outputs) continue;
            EACH_WINDOW(ax, padded_x, ox, distance_x) {
                const uint valid = mask_below(ox + COMPONENT, ax.outputs);
                const int position = (oz * ay.outputs + oy) * ax.outputs + ox;
                EACH_PLANE(c) {
                    const int at = item.plane[c] * p.positions + position;
                    const realv gradient = LOAD(T, dy + at, 1, valid);
#if MAXIMUM
                    const intv own = IS_BYTE ? (intv)(IN_WINDOW(distance_z, distance_y, distance_x))
                                             : corner + COMPONENT * ax.stride;
                    const intv winner = CONVERT(int, READ(CHOICE, chosen + at, 1, valid)) - own;
                    const int pitch = IS_BYTE ? SPAN(ax) : ax.size;
                    EACH_IN_CELL(ay, j) EACH_IN_CELL(ax, i)
                        if (!IS_BYTE || (distance_y + j < SPAN(ay) && distance_x + i < SPAN(ax)))
                            sum[c][j][i] += CONVERT(realint, winner == j * pitch + i) ? gradient : ZERO;
#else
                    const realv count = window_count(&p, ox + COMPONENT, oy, oz);
                    const realv share = is_in(valid) ? gradient / count : ZERO;
                    EACH_IN_CELL(ay, j) EACH_IN_CELL(ax, i)
                        if (distance_y + j < ay.taps && distance_x + i < ax.taps) sum[c][j][i] += share;
#endif
                }
            }
        }
    }

    EACH_IN_CELL(ay, j) EACH_IN_CELL(ax, i) {
        // Two phases are interleaved into two stretches, which need no mask within the image.
        const bool interleaves = VEC_SIZE > 1 && ax.cell == 2;
        const int first = interleaves ? i * VEC_SIZE : i, step = interleaves ? 1 : ax.stride;
        const uint valid = (uint)(iy + j) < ay.size ? mask_below(ix + first + COMPONENT * step, ax.size) : 0;
        if (valid) EACH_PLANE(c) {
            realv value = sum[c][j][i];
#if VEC_SIZE > 1
            if (interleaves) value.even = i ? sum[c][j][0].hi : sum[c][j][0].lo;
            if (interleaves) value.odd = i ? sum[c][j][1].hi : sum[c][j][1].lo;
#endif
            STORE(T, dx + item.plane[c] * p.pixels + corner + j * ax.size + first, step, valid, value);
        }
    }
}

KERNEL pool(TENSOR(T, x), TENSOR(T, y), TENSOR(CHOICE, chosen), const Pooling p) {
    SEEK(x), SEEK(y), SEEK(chosen);
    EACH_TASK(index, p.items) pool_item(x, y, chosen, p, find_item(&p, index));
}

KERNEL pool_backward(TENSOR(T, dy), TENSOR(CHOICE, chosen), TENSOR(T, dx), const Pooling p) {
    SEEK(dy), SEEK(chosen), SEEK(dx);
    EACH_TASK(index, p.items) gather_item(dy, chosen, dx, p, find_item(&p, index));
}
