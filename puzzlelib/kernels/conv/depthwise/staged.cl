// CPU: 2-D depthwise convolution with channels as a vector's components, so that no width or stride needs a
// mask. A task has a vector of channels and a run of bands, which are whole rows of one image.
//
// All passes visit a `target` plane and read windows of a `source` plane. In backward-data these are dx and
// dy, and a tap reaches a pixel only where the stride divides their distance:
//   source = (target * SCALE + origin + tap * STEP) / DIVISOR       along each of the axes _Y and _X

#include "conv/staging.cl"

#define TAPS (TAPS_Y * TAPS_X)

typedef struct {
    int channels, height, width, source_height, source_width;
    int origin_y, origin_x;  // origin_x is split into full steps of DIVISOR_X and `lead`, 0 or negative
    int lead, inner_begin, inner_end, steps;  // the inner steps of a row touch no border
    int band_rows, bands, task_bands, tasks;
    Divisor down, vectors;
    int source_vectors, scratch;
} Problem;

typedef struct {
    __global realv *source, *zeros, *target;  // `zeros` stands for a row that is outside
    int channel, lines, first_band, end_band;
} Task;

INLINE Task start_worker(const Problem *p, __global real *scratch) {
    Task task = {(__global realv *)scratch + get_global_id(0) * p->scratch};
    task.zeros = task.source + p->source_vectors, task.target = task.zeros + p->source_width;
    NO_UNROLL for (int x = 0; x < p->source_width; x++) task.zeros[x] = ZERO;
    return task;
}

// Returns its share of the bands.
INLINE int start_task(const Problem *p, Task *task, int index) {
    task->channel = divmod(&index, p->vectors) * VEC_SIZE, task->lines = p->channels - task->channel;
    task->first_band = index * p->task_bands;
    task->end_band = MIN(task->first_band + p->task_bands, p->bands);
    return index;
}

typedef struct {
    int plane;
    Rectangle target, source;
    int target_ahead, source_ahead;  // to the next band
} Band;

INLINE Band stage_band(const Problem *p, const Task *task, const __global T *sources, int index) {
    const int y = divmod(&index, p->down) * p->band_rows, rows = MIN(p->band_rows, p->height - y);
    const int low = y * SCALE_Y + p->origin_y + MIN(0, (TAPS_Y - 1) * STEP_Y);
    const int high = (y + rows - 1) * SCALE_Y + p->origin_y + MAX(0, (TAPS_Y - 1) * STEP_Y);
    const int top = MAX(low, 0) / DIVISOR_Y, bottom = MIN(high / DIVISOR_Y + 1, p->source_height);
    const bool is_last = y + rows == p->height;
    const Band band = {index * p->channels + task->channel,
                       {y, 0, rows, p->width},
                       {top, 0, MAX(bottom - top, 0), p->source_width},
                       (is_last ? p->channels * p->height - y : rows) * p->width,
                       (is_last ? p->channels * p->source_height - top : rows * SCALE_Y / DIVISOR_Y) *
                           p->source_width};
    stage_rectangle(task->source, sources + band.plane * p->source_height * p->source_width, p->source_height,
                    p->source_width, task->lines, band.source, band.source_ahead);
    return band;
}

// `taps` is the weights, or their gradient. Without `checks`, all columns are known to exist.
INLINE void visit(const Problem *p, const __global realv **rows, int step, const bool checks, realv *taps,
                  realv shift, __global realv *targets) {
    EACH(phase, DIVISOR_X) {
        const int x = step * DIVISOR_X + phase + p->lead;
        if (checks && (uint)x >= p->width) continue;
        realv value = WEIGHTS ? targets[x] : shift;
        EACH(tx, TAPS_X) if ((phase + tx * STEP_X) % DIVISOR_X == 0) {
            const long column = (long)step * SCALE_X + p->origin_x + (phase + tx * STEP_X) / DIVISOR_X;
            if (checks && (ulong)column >= p->source_width) continue;
            EACH(ty, TAPS_Y) {
                if (WEIGHTS) taps[ty * TAPS_X + tx] += rows[ty][column] * value;
                if (!WEIGHTS) value += rows[ty][column] * taps[ty * TAPS_X + tx];
            }
        }
        if (!WEIGHTS) targets[x] = value;
    }
}

INLINE void convolve_band(const Problem *p, const Task *task, Band band, realv *taps, realv shift) {
    NO_UNROLL for (int y = 0; y < band.target.height; y++) {
        const __global realv *rows[TAPS_Y];
        EACH(ty, TAPS_Y) {
            const int distance = (band.target.y + y) * SCALE_Y + p->origin_y + ty * STEP_Y;
            const uint row = distance / DIVISOR_Y - band.source.y;
            const bool exists = distance % DIVISOR_Y == 0 && row < band.source.height;
            rows[ty] = exists ? task->source + row * p->source_width : task->zeros;
        }
        __global realv *targets = task->target + y * p->width;
        int step = 0;
        NO_UNROLL for (; step < p->inner_begin; step++) visit(p, rows, step, true, taps, shift, targets);
        NO_UNROLL for (; step < p->inner_end; step++) visit(p, rows, step, false, taps, shift, targets);
        NO_UNROLL for (; step < p->steps; step++) visit(p, rows, step, true, taps, shift, targets);
    }
}

#if !WEIGHTS
KERNEL staged_gather(TENSOR(T, sources), TENSOR(T, weight), OUTPUT_PARAMETERS, TENSOR(real, scratch),
                     TENSOR(int, ticket), const Problem p) {
    SEEK(sources), SEEK(weight), SEEK(stats), SEEK(scratch), SEEK(ticket);
    Task task = start_worker(&p, scratch);
    EACH_DRAWN(index, ticket, p.tasks) {
        start_task(&p, &task, index);
        const uint present = prefix_mask(task.lines);
        const realv shift = bias ? LOAD(T, bias + bias_offset + task.channel, 1, present) : ZERO;
        stage_lines(task.target, weight + task.channel * TAPS, TAPS, task.lines, TAPS, 0);
        realv taps[TAPS];
        EACH(i, TAPS) taps[i] = task.target[i];

        NO_UNROLL for (int at = task.first_band; at < task.end_band; at++) {
            const Band band = stage_band(&p, &task, sources, at);
            convolve_band(&p, &task, band, taps, shift);
            const Output output = OUTPUT_FROM(band.plane * p.height * p.width);
            unstage_results(&output, task.target, p.height, p.width, task.lines, band.target,
                            band.target_ahead);
            if (CHANNEL_STATS)
                put_channel_stats(stats + at * p.channels + task.channel, p.bands * p.channels, task.target,
                                  band.target.height * p.width, present);
        }
    }
}
#else
// `partials` is [share][channel][tap].
KERNEL staged_weights(TENSOR(T, dy), TENSOR(T, x), TENSOR(real, partials), TENSOR(real, scratch),
                      TENSOR(int, ticket), const Problem p) {
    SEEK(dy), SEEK(x), SEEK(partials), SEEK(scratch), SEEK(ticket);
    Task task = start_worker(&p, scratch);
    EACH_DRAWN(index, ticket, p.tasks) {
        const int share = start_task(&p, &task, index);
        realv totals[TAPS];
        EACH(i, TAPS) totals[i] = ZERO;
        NO_UNROLL for (int at = task.first_band; at < task.end_band; at++) {
            const Band band = stage_band(&p, &task, x, at);
            stage_rectangle(task.target, dy + band.plane * p.height * p.width, p.height, p.width, task.lines,
                            band.target, band.target_ahead);
            realv sums[TAPS];  // of one band, which keeps the chains of roundings short
            EACH(i, TAPS) sums[i] = ZERO;
            convolve_band(&p, &task, band, sums, ZERO);
            EACH(i, TAPS) totals[i] += sums[i];
        }
        EACH(i, TAPS) task.target[i] = totals[i];
        unstage_lines(partials + (share * p.channels + task.channel) * TAPS, TAPS, task.target, task.lines,
                      TAPS, true, 0);
    }
}
#endif
