// The CPU schedule of direct convolution. A task has a group of filters and a run of blocks of results.
// Pixels are broadcast from a padded copy of what the block reads. STRIDE is that along a row.

#include "conv/direct/window.cl"
#include "conv/staging.cl"

typedef struct {
    Window w;
    int rows, columns;     // of a block: whole rows, or a part of one
    Divisor across, down;  // count the blocks of an image
    int blocks, task_blocks, tasks;
    Divisor groups;
    int copy_rows, copy_pitch;  // in elements
    int stage_pitch, scratch;   // in vectors
} Problem;

// A worker's scratch memory.
typedef struct {
    __global realv *weights, *stage;  // [vector][weight] and [vector][pixel]
    __global real *copy;
    int at[FILTER_SIZE + MOST_ROWS];  // the place of each weight's pixel in the copy
} Worker;

INLINE void start_worker(Worker *worker, const Problem *p, __global real *scratch) {
    worker->weights = (__global realv *)scratch + get_global_id(0) * p->scratch;
    worker->stage = worker->weights + VECTORS * WEIGHT_PITCH;
    worker->copy = (__global real *)(worker->stage + VECTORS * p->stage_pitch);
    NO_UNROLL for (int d = 0; d < FILTER_SIZE + MOST_ROWS; d++) {
        const Tap tap = find_tap(&p->w, MIN(d, FILTER_SIZE - 1));
        worker->at[d] = (tap.channel * p->copy_rows + tap.y) * p->copy_pitch + tap.x;
    }
}

INLINE Rectangle find_block(const Problem *p, int *index) {
    const int x = divmod(index, p->across) * p->columns, y = divmod(index, p->down) * p->rows;
    return (Rectangle){y, x, MIN(p->rows, p->w.y.outputs - y), MIN(p->columns, p->w.x.outputs - x)};
}

INLINE void copy_pixels(const Problem *p, const __global T *images, int image, Rectangle r,
                        __global real *to) {
    const int height = p->w.y.size, width = p->w.x.size, ahead = p->rows * p->w.y.stride * width;
    const int top = r.y * p->w.y.stride - p->w.y.before, left = r.x * p->w.x.stride - p->w.x.before;
    NO_UNROLL for (int channel = 0; channel < p->w.channels; channel++) {
        NO_UNROLL for (int row = top; row < top + p->copy_rows; row++, to += p->copy_pitch) {
            const __global T *from =
                images + ((long)(image * p->w.channels + channel) * height + row) * width;
            const int end = (uint)row < height ? width : 0;
            NO_UNROLL for (int column = 0; column < p->copy_pitch; column += VEC_SIZE) {
                PREFETCH(from + left + column + ahead);
                *(__global realv *)(to + column) =
                    LOAD(T, from + left + column, 1, range_mask(left + column, 0, end));
            }
        }
    }
}

#define EACH_BLOCK_OF(share, index)                                                                       \
    NO_UNROLL for (int index = share * p.task_blocks; index < MIN((share + 1) * p.task_blocks, p.blocks); \
                   index++)

#ifndef WEIGHTS
INLINE void convolve_pixels(const int pixels, const Worker *worker, const __global real *corner,
                            const realv *shift, __global realv *to, int pitch) {
    Sums sums;
    EACH_SUM(pixels, i, v) sums.of[i][v] = ZERO;
    NO_UNROLL for (long d = 0; d < FILTER_SIZE; d++) {
        const __global real *pixel = corner + worker->at[d];
        EACH_SUM(pixels, i, v) sums.of[i][v] += pixel[i * STRIDE] * worker->weights[v * WEIGHT_PITCH + d];
    }
    EACH_SUM(pixels, i, v) to[v * pitch + i] = sums.of[i][v] + shift[v];
}

KERNEL direct_forward(TENSOR(T, images), TENSOR(T, weight), OUTPUT_PARAMETERS, TENSOR(real, scratch),
                      TENSOR(int, ticket), const Problem p) {
    SEEK(images), SEEK(weight), SEEK(stats), SEEK(scratch), SEEK(ticket);
    const int filters = p.w.filters, height = p.w.y.outputs, width = p.w.x.outputs;
    Worker worker;
    start_worker(&worker, &p, scratch);

    for (int share; (share = next_task(ticket, p.tasks)) >= 0;) {
        const int filter = divmod(&share, p.groups) * GROUP_FILTERS;
        realv shift[VECTORS];
        NO_UNROLL for (int v = 0, own = filter; v < VECTORS; v++, own += VEC_SIZE) {
            stage_lines(worker.weights + v * WEIGHT_PITCH, weight + own * FILTER_SIZE, FILTER_SIZE,
                        filters - own, FILTER_SIZE, 0);
            shift[v] = bias ? LOAD(T, bias + bias_offset + own, 1, prefix_mask(filters - own)) : ZERO;
        }
        EACH_BLOCK_OF(share, index) {
            int image = index;
            const Rectangle r = find_block(&p, &image);
            copy_pixels(&p, images, image, r, worker.copy);
            NO_UNROLL for (int row = 0; row < r.height; row++) {
                const __global real *line = worker.copy + row * p.w.y.stride * p.copy_pitch;
                __global realv *to = worker.stage + row * r.width;
                int x = 0;
#define IN_RUNS_OF(pixels)                                       \
    NO_UNROLL for (; x + (pixels) <= r.width; x += (pixels))     \
        convolve_pixels(pixels, &worker, line + x * STRIDE, shift, to + x, p.stage_pitch);
                IN_RUNS_OF(MOST_ROWS) IN_RUNS_OF(4) IN_RUNS_OF(1)
            }
            NO_UNROLL for (int v = 0, own = filter; v < VECTORS && own < filters; v++, own += VEC_SIZE) {
                const Output output = OUTPUT_FROM((image * filters + own) * height * width);
                const __global realv *stage = worker.stage + v * p.stage_pitch;
                unstage_results(&output, stage, height, width, filters - own, r, r.height * r.width);
                if (CHANNEL_STATS)
                    put_channel_stats(stats + index * filters + own, p.blocks * filters, stage,
                                      r.height * r.width, prefix_mask(filters - own));
            }
        }
    }
}
#else
// `partials` is [share][filter][weight].
KERNEL direct_weights(TENSOR(T, dy), TENSOR(T, images), TENSOR(real, partials), TENSOR(real, scratch),
                      TENSOR(int, ticket), const Problem p) {
    SEEK(dy), SEEK(images), SEEK(partials), SEEK(scratch), SEEK(ticket);
    const int filters = p.w.filters, height = p.w.y.outputs, width = p.w.x.outputs;
    Worker worker;
    start_worker(&worker, &p, scratch);

    for (int share; (share = next_task(ticket, p.tasks)) >= 0;) {
        const int filter = divmod(&share, p.groups) * GROUP_FILTERS;
        NO_UNROLL for (int i = 0; i < VECTORS * WEIGHT_PITCH; i++) worker.weights[i] = ZERO;
        EACH_BLOCK_OF(share, index) {
            int image = index;
            const Rectangle r = find_block(&p, &image);
            copy_pixels(&p, images, image, r, worker.copy);
            NO_UNROLL for (int v = 0, own = filter; v < VECTORS; v++, own += VEC_SIZE)
                stage_rectangle(worker.stage + v * p.stage_pitch,
                                dy + (image * filters + own) * height * width,
                                height, width, filters - own, r, r.height * r.width);
            NO_UNROLL for (int d = 0; d < FILTER_SIZE; d += MOST_ROWS) {
                Sums sums;
                EACH_SUM(MOST_ROWS, i, v) sums.of[i][v] = ZERO;
                const __global realv *gradient = worker.stage;
                NO_UNROLL for (int row = 0; row < r.height; row++) {
                    const __global real *line[MOST_ROWS];
                    EACH(i, MOST_ROWS) line[i] =
                        worker.copy + row * p.w.y.stride * p.copy_pitch + worker.at[d + i];
                    NO_UNROLL for (long x = 0; x < r.width; x++, gradient++)
                        EACH_SUM(MOST_ROWS, i, v)
                            sums.of[i][v] += line[i][x * STRIDE] * gradient[v * p.stage_pitch];
                }
                EACH_SUM(MOST_ROWS, i, v) worker.weights[v * WEIGHT_PITCH + d + i] += sums.of[i][v];
            }
        }
        NO_UNROLL for (int v = 0, own = filter; v < VECTORS; v++, own += VEC_SIZE)
            unstage_lines(partials + (share * filters + own) * FILTER_SIZE, FILTER_SIZE,
                          worker.weights + v * WEIGHT_PITCH, filters - own, FILTER_SIZE, true, 0);
    }
}
#endif
