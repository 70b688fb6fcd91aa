// Bilinear samples of rows of WIDTH channels. A team of work-items takes a sample, and runs along its row.

#include "cores/tasks.cl"

#define EACH_OWN_VECTOR(column, member) \
    for (int column = (member) * VEC_SIZE; column < WIDTH; column += TEAM * VEC_SIZE)
#define LANES_AT(column) (WIDTH % VEC_SIZE ? prefix_mask(WIDTH - (column)) : FULL_MASK)
#define CORNER(row, column) \
    ((row) < 0 ? ZERO : LOAD(real, image + (row) * WIDTH + (column), 1, LANES_AT(column)))

KERNEL blend_corners(TENSOR(real, image), TENSOR(int, rows), TENSOR(real, weights), TENSOR(real, samples),
                     const int count) {
    SEEK(image), SEEK(rows), SEEK(weights), SEEK(samples);
    EACH_TASK(task, count * TEAM) {
        const int sample = task / TEAM;
        int row[4];
        real weight[4];
        EACH(corner, 4) row[corner] = rows[4 * sample + corner];
        EACH(corner, 4) weight[corner] = weights[4 * sample + corner];
        EACH_OWN_VECTOR(column, task % TEAM) {
            realv sum = ZERO;
            EACH(corner, 4) sum += weight[corner] * CORNER(row[corner], column);
            STORE(real, samples + sample * WIDTH + column, 1, LANES_AT(column), sum);
        }
    }
}

// The product of each sample's gradient with each of its corners.
KERNEL weigh_corners(TENSOR(real, image), TENSOR(int, rows), TENSOR(real, dsamples), TENSOR(real, dots),
                     const int count) {
    __local real shared[4][GROUP];
    SEEK(image), SEEK(rows), SEEK(dsamples), SEEK(dots);
    NO_UNROLL for (int step = 0; step < RUN; step++) {
        const int task = get_global_id(0) * RUN + step, sample = task / TEAM, member = task % TEAM;
        realv sum[4];
        EACH(corner, 4) sum[corner] = ZERO;
        if (sample < count) {
            int row[4];
            EACH(corner, 4) row[corner] = rows[4 * sample + corner];
            EACH_OWN_VECTOR(column, member) {
                const realv gradient = LOAD(real, dsamples + sample * WIDTH + column, 1, LANES_AT(column));
                EACH(corner, 4) sum[corner] += gradient * CORNER(row[corner], column);
            }
        }
#if TEAM == 1
        if (sample < count) EACH(corner, 4) dots[4 * sample + corner] = horizontal_sum(sum[corner]);
#else
        EACH(corner, 4) shared[corner][get_local_id(0)] = horizontal_sum(sum[corner]);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int corner = member; corner < 4 && sample < count; corner += TEAM) {
            real total = 0;
            EACH(other, TEAM) total += shared[corner][get_local_id(0) - member + other];
            dots[4 * sample + corner] = total;
        }
#endif
    }
}
