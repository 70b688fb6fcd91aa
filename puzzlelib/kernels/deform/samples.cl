// Bilinear samples of rows of WIDTH channels. MEMBERS work-items take a sample, and run along its row.
// Samples have the type SAMPLE. In an image that is read IN_PLACE, a row's channels are a plane apart.

#include "cores/tasks.cl"
#include "include/collectives.cl"
#include "include/lookup.cl"

typedef struct {
    int count, plane;
} Samples;

#define EACH_OWN_VECTOR(column, member) \
    for (int column = (member) * VEC_SIZE; column < WIDTH; column += MEMBERS * VEC_SIZE)
#define MASK_AT(column) (WIDTH % VEC_SIZE ? prefix_mask(WIDTH - (column)) : FULL_MASK)
#if IN_PLACE
#define CHANNELS(row, column) \
    look_up(image + (row), COMPONENT < WIDTH - (column) ? (COMPONENT + (column)) * s.plane : (intv)(-1))
#else
#define CHANNELS(row, column) LOAD(T, image + (row) * WIDTH + (column), 1, MASK_AT(column))
#endif
#define CORNER(row, column) ((row) < 0 ? ZERO : CHANNELS(row, column))

KERNEL blend_corners(TENSOR(T, image), TENSOR(int, rows), TENSOR(real, weights), TENSOR(SAMPLE, samples),
                     const Samples s) {
    SEEK(image), SEEK(rows), SEEK(weights), SEEK(samples);
    EACH_TASK(task, s.count * MEMBERS) {
        const int sample = task / MEMBERS;
        int row[4];
        real weight[4];
        EACH(corner, 4) row[corner] = rows[4 * sample + corner];
        EACH(corner, 4) weight[corner] = weights[4 * sample + corner];
        EACH_OWN_VECTOR(column, task % MEMBERS) {
            realv sum = ZERO;
            EACH(corner, 4) sum += weight[corner] * CORNER(row[corner], column);
            STORE(SAMPLE, samples + sample * WIDTH + column, 1, MASK_AT(column), sum);
        }
    }
}

// The product of each sample's gradient with each of its corners. With `weights`, the corners that it has
// read anyway are also blended, and the samples replace their gradients.
KERNEL weigh_corners(TENSOR(T, image), TENSOR(int, rows), TENSOR(real, weights), TENSOR(SAMPLE, dsamples),
                     TENSOR(real, dots), const Samples s) {
    typedef CAT(real, 4) Corners;
    __local Corners shared[GROUP];
    SEEK(image), SEEK(rows), SEEK(dsamples), SEEK(dots);
    NO_UNROLL for (int step = 0; step < RUN; step++) {
        const int task = get_global_id(0) * RUN + step, sample = task / MEMBERS, member = task % MEMBERS;
        realv sum[4];
        EACH(corner, 4) sum[corner] = ZERO;
        if (sample < s.count) {
            int row[4];
            real weight[4];
            EACH(corner, 4) row[corner] = rows[4 * sample + corner];
            EACH(corner, 4) weight[corner] = weights ? weights[weights_offset + 4 * sample + corner] : 0;
            EACH_OWN_VECTOR(column, member) {
                __global SAMPLE *own = dsamples + sample * WIDTH + column;
                const realv gradient = LOAD(SAMPLE, own, 1, MASK_AT(column));
                realv blend = ZERO;
                EACH(corner, 4) {
                    const realv pixel = CORNER(row[corner], column);
                    sum[corner] += gradient * pixel, blend += weight[corner] * pixel;
                }
                if (weights) STORE(SAMPLE, own, 1, MASK_AT(column), blend);
            }
        }
        Corners dot = (Corners)(horizontal_sum(sum[0]), horizontal_sum(sum[1]), horizontal_sum(sum[2]),
                                horizontal_sum(sum[3]));
        GROUP_SUM(Corners, dot, MEMBERS, 1, shared);
        __global real *to = dots + 4 * sample;
        if (sample < s.count && member == 0) to[0] = dot.x, to[1] = dot.y, to[2] = dot.z, to[3] = dot.w;
    }
}
