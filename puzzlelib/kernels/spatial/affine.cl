// Bilinear samples of images on an affine grid, with zeros outside. Components are neighbouring pixels of the
// result, and a work-item finds their corners once for a block of CHANNELS channels.

#include "include/lookup.cl"

#define EACH_CORNER(k) UNROLL for (int k = 0; k < 4; k++)

// For x and y. Pixel i of the result lies at first + i * step in [-1, 1], and u there is pixel
// centre + u * radius of the image.
typedef struct {
    real first[2], step[2], centre[2], radius[2];
} Grid;

typedef struct {
    int items, channels, height, width, pixels;  // the last is of the result
    Divisor vectors, blocks, columns;
} Sampling;

typedef struct {
    int image, block, first;
    uint mask;
    realv grid[2], fraction[2];
    intv corner[4];  // within a plane, or -1
} Samples;

INLINE Samples find_samples(const __global T *theta, const Grid *g, const Sampling *p) {
    Samples s = {.image = get_global_id(0)};
    s.first = divmod(&s.image, p->vectors) * VEC_SIZE;
    s.block = divmod(&s.image, p->blocks);
    s.mask = prefix_mask(p->pixels - s.first);
    intv row = s.first + COMPONENT, below[2];
    s.grid[0] = g->first[0] + CONVERT(real, divmod_vector(&row, p->columns)) * g->step[0];
    s.grid[1] = g->first[1] + CONVERT(real, row) * g->step[1];
    UNROLL for (int axis = 0; axis < 2; axis++) {
        const __global T *map = theta + s.image * 6 + axis * 3;
        const realv moved = GET(map) * s.grid[0] + GET(map + 1) * s.grid[1] + GET(map + 2);
        const realv place = g->centre[axis] + moved * g->radius[axis], floored = floor(place);
        const realintv near = (place > -2) & (place < (real)(axis ? p->height : p->width));
        s.fraction[axis] = place - floored;  // hands on NaN
        below[axis] = CONVERT(int, near ? floored : (realv)(-2));
    }
    EACH_CORNER(k) {
        const intv x = below[0] + k % 2, y = below[1] + k / 2;
        const intv inside =
            (x >= 0) & (x < p->width) & (y >= 0) & (y < p->height) & (COMPONENT < p->pixels - s.first);
        s.corner[k] = inside ? y * p->width + x : (intv)(-1);
    }
    return s;
}

INLINE realv weight_of(const Samples *s, int k) {
    return (k % 2 ? s->fraction[0] : ONE - s->fraction[0]) * (k / 2 ? s->fraction[1] : ONE - s->fraction[1]);
}

#define EACH_PLANE(plane)                                                                 \
    NO_UNROLL for (int plane = s.image * p.channels + s.block * CHANNELS,                 \
                       end = MIN(plane + CHANNELS, (s.image + 1) * p.channels); plane < end; plane++)
#define FETCH_NEXT_BLOCK(plane) PREFETCH(x + ((long)(plane) + CHANNELS) * p.height * p.width + s.first)
#define CORNER(plane, k) look_up(x + (plane) * p.height * p.width, s.corner[k])

KERNEL affine_sample(TENSOR(T, x), TENSOR(T, theta), TENSOR(T, y), const Grid g, const Sampling p) {
    if ((int)get_global_id(0) >= p.items) return;
    SEEK(x), SEEK(theta), SEEK(y);
    const Samples s = find_samples(theta, &g, &p);
    EACH_PLANE(plane) {
        FETCH_NEXT_BLOCK(plane);
        realv sum = ZERO;
        EACH_CORNER(k) sum += weight_of(&s, k) * CORNER(plane, k);
        STORE(T, y + plane * p.pixels + s.first, 1, s.mask, sum);
    }
}

// The terms of theta's gradient, as [image][6][block][pixel].
KERNEL affine_slopes(TENSOR(T, dy), TENSOR(T, x), TENSOR(T, theta), TENSOR(real, terms), const Grid g,
                     const Sampling p) {
    if ((int)get_global_id(0) >= p.items) return;
    SEEK(dy), SEEK(x), SEEK(theta), SEEK(terms);
    const Samples s = find_samples(theta, &g, &p);
    realv sum[4];
    EACH_CORNER(k) sum[k] = ZERO;
    EACH_PLANE(plane) {
        FETCH_NEXT_BLOCK(plane);
        const realv upstream = LOAD(T, dy + plane * p.pixels + s.first, 1, s.mask);
        EACH_CORNER(k) sum[k] += upstream * CORNER(plane, k);
    }
    UNROLL for (int axis = 0; axis < 2; axis++) {
        const realv near = sum[1 + axis] - sum[0], far = sum[3] - sum[2 - axis];
        const realv slope = (near + s.fraction[1 - axis] * (far - near)) * g.radius[axis];
        UNROLL for (int i = 0; i < 3; i++) {
            const int line = (s.image * 6 + axis * 3 + i) * p.blocks.value + s.block;
            STORE(real, terms + line * p.pixels + s.first, 1, s.mask, i < 2 ? slope * s.grid[i % 2] : slope);
        }
    }
}

// The pixel of each corner among those of all images, and its weight, as [image][pixel][corner].
KERNEL affine_corners(TENSOR(T, theta), TENSOR(int, keys), TENSOR(real, weights), const Grid g,
                      const Sampling p) {
    if ((int)get_global_id(0) >= p.items) return;
    SEEK(theta), SEEK(keys), SEEK(weights);
    const Samples s = find_samples(theta, &g, &p);
    const int at = (s.image * p.pixels + s.first) * 4;
    EACH_CORNER(k) {
        const intv key = s.corner[k] < 0 ? s.corner[k] : s.image * p.height * p.width + s.corner[k];
        WRITE(int, keys + at + k, 4, s.mask, key);
        STORE(real, weights + at + k, 4, s.mask, weight_of(&s, k));
    }
}
