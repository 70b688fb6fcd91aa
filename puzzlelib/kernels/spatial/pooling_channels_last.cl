// Max (MAXIMUM) and average pooling of channels-last images. A work-item has a vector of channels of one
// result, and its neighbours the next ones.

#include "spatial/pooling_window.cl"

typedef struct {
    int channel, x, y, z, image;
    uint mask;
} Item;

INLINE Item find_item(const Pooling *p, int index) {
    Item item;
    item.channel = divmod(&index, p->extent[0]) * VEC_SIZE;
    item.x = divmod(&index, p->extent[1]);
    item.y = divmod(&index, p->extent[2]);
    item.z = divmod(&index, p->extent[3]);
    item.image = index;
    item.mask = WHOLE_VECTORS ? FULL_MASK : prefix_mask(p->channels - item.channel);
    return item;
}

#define AT(pixels, pixel) ((item.image * (pixels) + (pixel)) * p.channels + item.channel)

INLINE void pool_item(const __global T *x, __global T *y, __global CHOICE *chosen, const Pooling p,
                      Item item) {
    const Axis ax = AXIS(p, 0), ay = AXIS(p, 1), az = AXIS(p, 2);
    realv result = MAXIMUM ? (realv)(-INFINITY) : ZERO;
    realintv best = -1;
    for (int tz = 0, iz = START(az, item.z); tz < az.taps; tz++, iz += az.dilation) {
        for (int ty = 0, iy = START(ay, item.y); ty < ay.taps; ty++, iy += ay.dilation) {
            for (int tx = 0, ix = START(ax, item.x); tx < ax.taps; tx++, ix += ax.dilation) {
                // Outside, it loads the first pixel: in a branch, each load would wait for the one before.
                const bool is_inside = ((uint)iz < az.size) & ((uint)iy < ay.size) & ((uint)ix < ax.size);
                const int pixel = is_inside ? (iz * ay.size + iy) * ax.size + ix : 0;
                const realv value = LOAD(T, x + AT(p.pixels, pixel), 1, item.mask);
#if MAXIMUM
                // NaN wins. So does the first value, so that a window of -inf has a valid position.
                const realintv wins =
                    -(realint)is_inside & ((value > result) | (value != value) | (best < 0));
                const int within = IN_WINDOW(tz * az.dilation, ty * ay.dilation, tx * ax.dilation);
                result = wins ? value : result;
                best = wins ? (realintv)(IS_BYTE ? within : pixel) : best;
#else
                result += is_inside ? value : ZERO;
#endif
            }
        }
    }
    const int at = AT(p.positions, (item.z * ay.outputs + item.y) * ax.outputs + item.x);
    STORE(T, y + at, 1, item.mask, MAXIMUM ? result : result / window_count(&p, item.x, item.y, item.z));
    if (MAXIMUM) WRITE(CHOICE, chosen + at, 1, item.mask, CONVERT(CHOICE, best));
}

INLINE void gather_item(const __global T *dy, const __global CHOICE *chosen, __global T *dx, const Pooling p,
                        Item item) {
    const Axis ax = AXIS(p, 0), ay = AXIS(p, 1), az = AXIS(p, 2);
    const int pixel = (item.z * ay.size + item.y) * ax.size + item.x;
    realv sum = ZERO;
    EACH_WINDOW(az, item.z + az.before, oz, distance_z) {
        EACH_WINDOW(ay, item.y + ay.before, oy, distance_y) {
            EACH_WINDOW(ax, item.x + ax.before, ox, distance_x) {
                if ((uint)oz >= az.outputs || (uint)oy >= ay.outputs || (uint)ox >= ax.outputs) continue;
                const int at = AT(p.positions, (oz * ay.outputs + oy) * ax.outputs + ox);
                const realv gradient = LOAD(T, dy + at, 1, item.mask);
#if MAXIMUM
                const int own = IS_BYTE ? IN_WINDOW(distance_z, distance_y, distance_x) : pixel;
                sum += CONVERT(realint, READ(CHOICE, chosen + at, 1, item.mask)) == own ? gradient : ZERO;
#else
                sum += gradient / window_count(&p, ox, oy, oz);
#endif
            }
        }
    }
    STORE(T, dx + AT(p.pixels, pixel), 1, item.mask, sum);
}

KERNEL pool(TENSOR(T, x), TENSOR(T, y), TENSOR(CHOICE, chosen), const Pooling p) {
    SEEK(x), SEEK(y), SEEK(chosen);
    EACH_TASK(index, p.items) pool_item(x, y, chosen, p, find_item(&p, index));
}

KERNEL pool_backward(TENSOR(T, dy), TENSOR(CHOICE, chosen), TENSOR(T, dx), const Pooling p) {
    SEEK(dy), SEEK(chosen), SEEK(dx);
    EACH_TASK(index, p.items) gather_item(dy, chosen, dx, p, find_item(&p, index));
}
