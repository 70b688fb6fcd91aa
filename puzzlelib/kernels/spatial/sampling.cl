// Samples of images or volumes at points in [-1, 1], which a grid lists or, with AFFINE, a 2x3 map gives.
// Components are neighbouring pixels of the result, and a work-item finds their corners once for a block of
// CHANNELS channels. A point takes TAPS pixels along each of RANK axes, of which x is the first.

#include "include/lookup.cl"
#include "spatial/cubic.cl"

#if AFFINE
#define POINT T
#else
#define POINT real
// A fused multiply-add would move a point across a pixel's edge on some devices only.
#pragma OPENCL FP_CONTRACT OFF
#endif

#define TAP_BITS (TAPS / 2)
#define CORNERS (1 << TAP_BITS * RANK)
#define TAP_OF(corner, axis) ((axis) * TAPS + ((corner) >> TAP_BITS * (axis) & (TAPS - 1)))

enum { ZEROS, BORDER, REFLECTION };

// A coordinate u is pixel centre + u * radius of the image. With AFFINE, pixel i of the result lies at
// first + i * step before it is mapped.
typedef struct {
    real first[3], step[3], centre[3], radius[3];
    real frequency[3];  // of the reflected image
} Grid;

typedef struct {
    int items, images, channels, padding;
    int size[3], plane;  // of the image
    int pixels;          // of the result
    Divisor vectors, blocks, columns;
} Sampling;

typedef struct {
    int image, block, first;
    uint mask;
    realv unmapped[2];
    realv weight[RANK * TAPS], slope[RANK * TAPS];  // the slope is the weight's, by the coordinate
    intv corner[CORNERS];                           // within a plane, or -1
} Samples;

// Brings a place into the image as the padding says, and turns or clears its `slope`. NaN stays.
INLINE realv padded(const Grid *g, const Sampling *p, int axis, realv place, realv *slope) {
    if (AFFINE || p->padding == ZEROS) return place;
    if (p->padding == REFLECTION) {
        const real edge = g->centre[axis] - g->radius[axis], span = 2 * g->radius[axis];
        const realv away = fabs(place - edge), phase = away - floor(away * g->frequency[axis]) * (2 * span);
        *slope = (place < edge) ^ (phase > span) ? -*slope : *slope;
        place = edge + (phase > span ? 2 * span - phase : phase);
    }
    const realv last = (realv)(p->size[axis] - 1);
    *slope = (place <= ZERO) | (place >= last) ? ZERO : *slope;
    return place <= ZERO ? ZERO : place >= last ? last : place;
}

INLINE realv place_of(const __global POINT *points, const Grid *g, const Sampling *p, const Samples *s,
                      int axis) {
#if AFFINE
    const __global T *map = points + s->image * 6 + axis * 3;
    const realv moved = GET(map) * s->unmapped[0] + GET(map + 1) * s->unmapped[1] + GET(map + 2);
    return g->centre[axis] + moved * g->radius[axis];
#else
    // In PyTorch's order, which decides the side of an edge that a point is rounded to.
    const realv u = LOAD(real, points + (s->image * p->pixels + s->first) * RANK + axis, RANK, s->mask);
    return (u + 1) * g->radius[axis] + (g->centre[axis] - g->radius[axis]);
#endif
}

INLINE void find_samples(Samples *s, const __global POINT *points, const Grid *g, const Sampling *p) {
    int item = get_global_id(0);
    s->first = divmod(&item, p->vectors) * VEC_SIZE;
    s->block = divmod(&item, p->blocks);
    s->image = item;
    s->mask = prefix_mask(p->pixels - s->first);
    if (AFFINE) {
        intv row = s->first + COMPONENT;
        s->unmapped[0] = g->first[0] + CONVERT(real, divmod_vector(&row, p->columns)) * g->step[0];
        s->unmapped[1] = g->first[1] + CONVERT(real, row) * g->step[1];
    }
    intv taps[RANK * TAPS];
    EACH(axis, RANK) {
        realv place = place_of(points, g, p, s, axis), slope = (realv)(g->radius[axis]), unused = ZERO;
        if (TAPS < 4) place = padded(g, p, axis, place, &slope);  // bicubic pads each tap instead
        const realv below = TAPS == 1 ? rint(place) : floor(place), fraction = place - below;
        EACH(i, TAPS) {
            const int tap = axis * TAPS + i;
            const realv at = TAPS < 4 ? below + (real)i : padded(g, p, axis, below + (real)(i - 1), &unused);
            const realintv inside = (at >= ZERO) & (at < (real)p->size[axis]);
            taps[tap] = CONVERT(int, inside ? at : (realv)(-2));
            if (TAPS == 1) s->weight[tap] = IS_NAN(place) ? place : ONE, s->slope[tap] = ZERO;
            if (TAPS == 2) s->weight[tap] = i ? fraction : ONE - fraction, s->slope[tap] = i ? slope : -slope;
            if (TAPS == 4)
                s->weight[tap] = cubic_weight(fraction, i), s->slope[tap] = slope * cubic_slope(fraction, i);
        }
    }
    EACH(k, CORNERS) {
        intv corner = 0, signs = (intv)(p->pixels - s->first - 1) - COMPONENT;
        UNROLL for (int axis = RANK - 1; axis >= 0; axis--) {
            corner = corner * p->size[axis] + taps[TAP_OF(k, axis)];
            signs |= taps[TAP_OF(k, axis)];
        }
        s->corner[k] = signs < 0 ? (intv)(-1) : corner;
    }
}

// A corner's weight, or its derivative by the coordinate `by`.
#define NO_AXIS (-1)
INLINE realv weight_of(const Samples *s, int corner, int by) {
    realv product = ONE;
    EACH(axis, RANK) product *= axis == by ? s->slope[TAP_OF(corner, axis)] : s->weight[TAP_OF(corner, axis)];
    return product;
}

#define EACH_PLANE(n)                                                             \
    NO_UNROLL for (int n = s.image * p.channels + s.block * CHANNELS,             \
                       end = MIN(n + CHANNELS, (s.image + 1) * p.channels); n < end; n++)
#define FETCH_NEXT_BLOCK(n) PREFETCH(x + ((long)(n) + CHANNELS) * p.plane + s.first)
#define CORNER(n, k) look_up(x + (n) * p.plane, s.corner[k])

KERNEL sample_values(TENSOR(T, x), TENSOR(POINT, points), TENSOR(T, y), const Grid g, const Sampling p) {
    if ((int)get_global_id(0) >= p.items) return;
    SEEK(x), SEEK(points), SEEK(y);
    Samples s;
    find_samples(&s, points, &g, &p);
    EACH_PLANE(n) {
        FETCH_NEXT_BLOCK(n);
        realv sum = ZERO;
        EACH(k, CORNERS) sum += weight_of(&s, k, NO_AXIS) * CORNER(n, k);
        STORE(T, y + n * p.pixels + s.first, 1, s.mask, sum);
    }
}

// The terms of the points' gradient: [image][6][block][pixel] for a map, [block][image][pixel][axis] else.
KERNEL sample_slopes(TENSOR(T, dy), TENSOR(T, x), TENSOR(POINT, points), TENSOR(real, terms), const Grid g,
                     const Sampling p) {
    if ((int)get_global_id(0) >= p.items) return;
    SEEK(dy), SEEK(x), SEEK(points), SEEK(terms);
    Samples s;
    find_samples(&s, points, &g, &p);
    realv sum[CORNERS];
    EACH(k, CORNERS) sum[k] = ZERO;
    EACH_PLANE(n) {
        FETCH_NEXT_BLOCK(n);
        const realv upstream = LOAD(T, dy + n * p.pixels + s.first, 1, s.mask);
        EACH(k, CORNERS) sum[k] += upstream * CORNER(n, k);
    }
    EACH(axis, RANK) {
        realv slope = ZERO;
        // The slopes of the weights add up to 0, so that a level that all corners share is best left out.
        EACH(k, CORNERS) if (k) slope += weight_of(&s, k, axis) * (sum[k] - sum[0]);
#if AFFINE
        EACH(i, 3) {
            const int line = (s.image * 6 + axis * 3 + i) * p.blocks.value + s.block;
            const realv term = i < 2 ? slope * s.unmapped[i % 2] : slope;
            STORE(real, terms + line * p.pixels + s.first, 1, s.mask, term);
        }
#else
        const int point = (s.block * p.images + s.image) * p.pixels + s.first;
        STORE(real, terms + point * RANK + axis, RANK, s.mask, slope);
#endif
    }
}

// The pixel of each corner among those of all images, and its weight, as [image][pixel][corner].
KERNEL sample_corners(TENSOR(POINT, points), TENSOR(int, keys), TENSOR(real, weights), const Grid g,
                      const Sampling p) {
    if ((int)get_global_id(0) >= p.items) return;
    SEEK(points), SEEK(keys), SEEK(weights);
    Samples s;
    find_samples(&s, points, &g, &p);
    const int at = (s.image * p.pixels + s.first) * CORNERS;
    EACH(k, CORNERS) {
        const intv key = s.corner[k] < 0 ? s.corner[k] : s.image * p.plane + s.corner[k];
        WRITE(int, keys + at + k, CORNERS, s.mask, key);
        STORE(real, weights + at + k, CORNERS, s.mask, weight_of(&s, k, NO_AXIS));
    }
}
