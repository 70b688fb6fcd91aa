// The GPU schedule of direct convolution. Neighbouring work-items have neighbouring positions, counted
// through all images, and a group has a few filters.

#include "conv/direct/window.cl"

typedef struct {
    Window w;
    Divisor across, down;     // the results of an image
    int positions, share;     // of all images, and of one group
    Divisor filter_blocks, weight_blocks;
} Problem;

typedef struct {
    int image, offset;  // the offset is that of the result in its plane
    int y, x;           // of the window's corner
    bool exists;
} Position;

INLINE void find_position(Position *at, const Problem *p, int index) {
    at->exists = index < p->positions;
    at->image = at->exists ? index : 0;
    const int x = divmod(&at->image, p->across), y = divmod(&at->image, p->down);
    at->offset = y * p->w.x.outputs + x;
    at->y = y * p->w.y.stride - p->w.y.before, at->x = x * p->w.x.stride - p->w.x.before;
}

INLINE real pixel_at(const Window *w, const __global T *images, Position at, Tap tap) {
    const int y = at.y + tap.y, x = at.x + tap.x, plane = at.image * w->channels + tap.channel;
    const bool inside = (uint)y < w->y.size && (uint)x < w->x.size;
    return inside ? GET(images + (uint)((plane * w->y.size + y) * w->x.size + x)) : 0;
}

#ifndef WEIGHTS
// A work-item has POSITIONS positions, GROUP apart. The group's FILTERS filters are in local memory.
KERNEL direct_forward(TENSOR(T, images), TENSOR(T, weight), OUTPUT_PARAMETERS, const Problem p) {
    __local real weights[FILTER_SIZE][FILTERS];
    SEEK(images), SEEK(weight);
    const int id = get_local_id(0), filters = p.w.filters, plane = p.w.y.outputs * p.w.x.outputs;
    int part = GROUP_ID;
    const int filter = divmod(&part, p.filter_blocks) * FILTERS;
    for (int i = id; i < FILTERS * FILTER_SIZE; i += GROUP)
        weights[i % FILTER_SIZE][i / FILTER_SIZE] =
            filter + i / FILTER_SIZE < filters ? GET(weight + filter * FILTER_SIZE + i) : 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    Position at[POSITIONS];
    real sum[FILTERS][POSITIONS];
    EACH(i, POSITIONS) {
        find_position(&at[i], &p, part * p.share + i * GROUP + id);
        EACH(f, FILTERS) sum[f][i] = 0;
    }
    NO_UNROLL for (int d = 0; d < FILTER_SIZE; d++) {
        const Tap tap = find_tap(&p.w, d);
        real pixel[POSITIONS];
        EACH(i, POSITIONS) pixel[i] = pixel_at(&p.w, images, at[i], tap);
        EACH(f, FILTERS) EACH(i, POSITIONS) sum[f][i] += pixel[i] * weights[d][f];
    }

    const Output output = OUTPUT_FROM(filter * plane);
    EACH(f, FILTERS) {
        const bool exists = filter + f < filters;
        const real shift = bias && exists ? GET(bias + bias_offset + filter + f) : 0;
        EACH(i, POSITIONS) if (exists && at[i].exists)
            put(&output, sum[f][i] += shift, (at[i].image * filters + f) * plane + at[i].offset, 1, 1);
    }
#if CHANNEL_STATS
    __local Stats shared[GROUP];
    NO_UNROLL for (int own = filter; own < MIN(filter + FILTERS, filters); own++) {
        RunningStats running = NO_STATS;
        EACH(i, POSITIONS) if (at[i].exists) add_to_stats(&running, sum[0][i], 1);
        EACH(f, FILTERS - 1) EACH(i, POSITIONS) sum[f][i] = sum[f + 1][i];  // so that indices stay constants
        const int field = CEIL_DIV(p.positions, p.share) * filters;
        put_group_stats(stats + stats_offset + part * filters + own, field, running, shared);
    }
#endif
}
#else
// A group sums a share of the positions for WEIGHTS weights of FILTERS filters. `partials` is
// [share][filter][weight].
KERNEL direct_weights(TENSOR(T, dy), TENSOR(T, images), TENSOR(real, partials), const Problem p) {
    DECLARE_TERMS(terms, FILTERS * WEIGHTS);
    SEEK(dy), SEEK(images), SEEK(partials);
    const int id = get_local_id(0), filters = p.w.filters, plane = p.w.y.outputs * p.w.x.outputs;
    int part = GROUP_ID;
    const int first = divmod(&part, p.weight_blocks) * WEIGHTS;
    const int filter = divmod(&part, p.filter_blocks) * FILTERS;
    Tap taps[WEIGHTS];
    real sum[FILTERS][WEIGHTS];
    EACH(d, WEIGHTS) {
        const Tap tap = find_tap(&p.w, MIN(first + d, FILTER_SIZE - 1));
        taps[d].channel = tap.channel, taps[d].y = tap.y, taps[d].x = tap.x;
        EACH(f, FILTERS) sum[f][d] = 0;
    }

    const int end = MIN((part + 1) * p.share, p.positions);
    NO_UNROLL for (int index = part * p.share + id; index < end; index += GROUP) {
        Position at;
        find_position(&at, &p, index);
        real gradient[FILTERS], pixel[WEIGHTS];
        const uint start = at.image * filters * plane + at.offset;
        EACH(f, FILTERS) gradient[f] = GET(dy + (start + MIN(filter + f, filters - 1) * plane));
        EACH(d, WEIGHTS) pixel[d] = pixel_at(&p.w, images, at, taps[d]);
        EACH(f, FILTERS) EACH(d, WEIGHTS) sum[f][d] += gradient[f] * pixel[d];
    }

    EACH(f, FILTERS) EACH(d, WEIGHTS) terms[f * WEIGHTS + d][id] = sum[f][d];
    EACH_GROUP_SUM(i, FILTERS * WEIGHTS) {
        const int f = filter + i / WEIGHTS, d = first + i % WEIGHTS;
        if (f < filters && d < FILTER_SIZE)
            partials[(part * filters + f) * FILTER_SIZE + d] = sum_of_terms(terms[i]);
    }
}
#endif
