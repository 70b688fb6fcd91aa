// The CPU schedule of Winograd's forward and backward-data passes. A task takes a block of tiles from the
// image to the results for a range of filters, so that nothing transformed has to leave the caches.

#include "conv/winograd/blocks.cl"

// The transformed filters of a group, for BLOCK_K channels, are [point][channel][vector], with PANEL vectors
// for each point.
INLINE void transform_filters(const Geometry *g, const __global T *weight, int filter, int channel,
                              int k_count, __global realv *stage, __global realv *u) {
    NO_UNROLL for (int first = 0; first < k_count; first += VEC_SIZE) {
        const int count = MIN(VEC_SIZE, k_count - first);
        NO_UNROLL for (int v = 0; v < VECTORS; v++) {
            const int own = filter + v * VEC_SIZE, lines = g->filters - own;
#if FLIPPED
            NO_UNROLL for (int c = 0; c < count; c++) {
                const __global T *taps = weight + ((channel + first + c) * g->filters + own) * 9;
                stage_lines(stage + (v * VEC_SIZE + c) * 9, taps, 9, lines, 9, 9 * VEC_SIZE * g->filters);
            }
#else
            const __global T *taps = weight + (own * g->channels + channel + first) * 9;
            stage_lines(stage + v * VEC_SIZE * 9, taps, 9 * g->channels, lines, 9 * count, 9 * VEC_SIZE);
#endif
        }
        NO_UNROLL for (int pair = 0; pair < count * VECTORS; pair++) {
            const __global realv *taps = stage + (pair % VECTORS * VEC_SIZE + pair / VECTORS) * 9;
            __global realv *to = u + first * VECTORS + pair;
            TRANSFORM(filter, 3, 6, taps[TAP], to[POINT * PANEL] = value)
        }
    }
}

// For one point and `rows` tiles. `m` is [tile][vector][point]. `later` is a part of the next panel.
INLINE void multiply_tiles(const int rows, const __global realv *v, int v_pitch, const __global realv *u,
                           int k_count, __global realv *m, bool first, const __global realv *later) {
    Sums sums;
    EACH_SUM(rows, i, w) sums.of[i][w] = ZERO;
    EACH_SUM(rows, i, w) PREFETCH(m + (i * VECTORS + w) * SLAB);
    NO_UNROLL for (int k = 0; k < k_count; k += VEC_SIZE, v += v_pitch, later += VEC_SIZE) {
        EACH(i, MOST_ROWS) if (i < rows) PREFETCH(v + (i + rows) * SLAB);
        add_products(&sums, rows, (const __global real *)v, SLAB * VEC_SIZE, 1, u + k * VECTORS, 1, VECTORS,
                     MIN(VEC_SIZE, k_count - k), later, 1);
    }
    if (!first) EACH_SUM(rows, i, w) sums.of[i][w] += m[(i * VECTORS + w) * SLAB];
    EACH_SUM(rows, i, w) m[(i * VECTORS + w) * SLAB] = sums.of[i][w];
}

INLINE void multiply_points(const __global realv *v, const __global realv *u, __global realv *m, int tiles,
                            int k_count, bool first) {
    NO_UNROLL for (int point = 0; point < POINTS; point++, v++, u += PANEL, m++) {
        const __global realv *later = u + PANEL;
        int t = 0;
#define IN_ROWS_OF(rows)                                               \
    NO_UNROLL for (; t + (rows) <= tiles; t += (rows), later += BLOCK_K) \
        multiply_tiles(rows, v + t * SLAB, tiles * SLAB, u, k_count, m + t * VECTORS * SLAB, first, later);
        IN_ROWS_OF(MOST_ROWS) IN_ROWS_OF(4) IN_ROWS_OF(2) IN_ROWS_OF(1)
    }
}

KERNEL winograd_forward(TENSOR(T, images), TENSOR(T, weight), OUTPUT_PARAMETERS, TENSOR(real, scratch),
                        TENSOR(int, ticket), const Problem p) {
    const Geometry *g = &p.g;
    SEEK(images), SEEK(weight), SEEK(stats), SEEK(scratch), SEEK(ticket);
    __global realv *stage = (__global realv *)scratch + get_global_id(0) * p.scratch;
    __global realv *v = stage + p.starts[0], *m = stage + p.starts[1];
    const int per_image = p.blocks.across.value * p.blocks.down.value;
    int held_block = -1, held_range = -1;  // whose transforms this worker still has

    EACH_DRAWN(task, ticket, p.tasks) {
        int range = task;
        const int index = divmod(&range, p.shares);
        const Block b = find_block(g, &p.blocks, index);
        if (index != held_block) transform_patches(g, b, images, stage, v);
        held_block = index;

        __global realv *u = stage + p.starts[2];
        const int end = MIN((range + 1) * p.task_filters, g->filters);
        NO_UNROLL for (int filter = range * p.task_filters; filter < end; filter += GROUP_FILTERS) {
            NO_UNROLL for (int channel = 0; channel < g->channels; channel += BLOCK_K) {
                const int k_count = MIN(BLOCK_K, g->channels - channel);
                if (!p.keeps_filters || range != held_range)
                    transform_filters(g, weight, filter, channel, k_count, stage, u);
                multiply_points(v + channel / VEC_SIZE * b.tiles * SLAB, u, m, b.tiles, k_count,
                                channel == 0);
                if (p.keeps_filters) u += POINTS * PANEL;
            }

            NO_UNROLL for (int n = 0; n < b.images; n++) {
                NO_UNROLL for (int own = filter; own < MIN(filter + GROUP_FILTERS, end); own += VEC_SIZE) {
                    const uint present = prefix_mask(end - own);
                    const realv shift = bias ? LOAD(T, bias + bias_offset + own, 1, present) : ZERO;
                    const __global realv *from =
                        m + (n * b.rows * b.columns * VECTORS + (own - filter) / VEC_SIZE) * SLAB;
                    EACH_TILE(b, y, x) {
                        LOCATE_SQUARE(4, b.results, y, x)
                        TRANSFORM(result, 6, 4, from[POINT], STAGED = value + shift)
                        from += VECTORS * SLAB;
                    }
                    const int plane = (b.image + n) * g->filters + own;
                    const Output output = OUTPUT_FROM(plane * g->out_height * g->out_width);
                    unstage_results(&output, stage, g->out_height, g->out_width, end - own, b.results,
                                    VEC_SIZE * g->out_height * g->out_width);
                    const int part = (b.image + n) * per_image + index % per_image;
                    if (CHANNEL_STATS)
                        put_channel_stats(stats + part * g->filters + own, g->images * per_image * g->filters,
                                          stage, b.results.height * b.results.width, present);
                }
            }
        }
        held_range = range;
    }
}
