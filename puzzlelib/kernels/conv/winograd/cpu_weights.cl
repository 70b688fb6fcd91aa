// The CPU schedule of Winograd's backward-weights pass. A task sums a share of the blocks for a range of
// filters, in a fixed order. `partials` is [share][filter][channel][tap].

#include "conv/winograd/blocks.cl"

// Sets `z`, which is [tile][vector][point], for a group of filters.
INLINE void transform_gradients(const Geometry *g, Block b, const __global T *dy, int filter,
                                __global realv *stage, __global realv *z) {
    NO_UNROLL for (int n = 0; n < b.images; n++) {
        NO_UNROLL for (int v = 0; v < VECTORS; v++) {
            const int own = filter + v * VEC_SIZE, plane = (b.image + n) * g->filters + own;
            stage_rectangle(stage, dy + plane * g->out_height * g->out_width, g->out_height, g->out_width,
                            g->filters - own, b.results, VEC_SIZE * g->out_height * g->out_width);
            __global realv *to = z + (n * b.rows * b.columns * VECTORS + v) * SLAB;
            EACH_TILE(b, y, x) {
                LOCATE_SQUARE(4, b.results, y, x)
                TRANSFORM(gradient, 4, 6, STAGED, to[POINT] = value)
                to += VECTORS * SLAB;
            }
        }
    }
}

// Sets or adds to `du`, which is [channel][vector][point].
INLINE void multiply_channels(const __global realv *v, const __global realv *z, __global realv *du, int tiles,
                              int channels, bool first) {
    NO_UNROLL for (int point = 0; point < POINTS; point++, v++, z++, du++) {
        NO_UNROLL for (int c = 0; c < channels; c += MOST_ROWS) {
            const __global real *a = (const __global real *)(v + c / VEC_SIZE * tiles * SLAB) + c % VEC_SIZE;
            __global realv *corner = du + c * VECTORS * SLAB;
            Sums sums;
            EACH_SUM(MOST_ROWS, i, w) sums.of[i][w] = ZERO;
            EACH_SUM(MOST_ROWS, i, w) PREFETCH(corner + (i * VECTORS + w) * SLAB);
            // Each turn fetches one vector of each tile for the next point.
            const int turn = c / MOST_ROWS;
            const __global realv *later =
                turn < VECTORS ? z + turn * SLAB : v + (turn - VECTORS) * tiles * SLAB;
            add_products(&sums, MOST_ROWS, a, 1, SLAB * VEC_SIZE, z, SLAB, VECTORS * SLAB, tiles, later + 1,
                         turn < VECTORS ? VECTORS * SLAB : SLAB);
            if (!first) EACH_SUM(MOST_ROWS, i, w) sums.of[i][w] += corner[(i * VECTORS + w) * SLAB];
            EACH_SUM(MOST_ROWS, i, w) corner[(i * VECTORS + w) * SLAB] = sums.of[i][w];
        }
    }
}

// Sets or adds to the taps of `channels` channels of a vector of `lines` filters.
INLINE void put_taps(const __global realv *du, __global realv *stage, __global real *taps, int pitch,
                     int lines, int channels, bool first) {
    NO_UNROLL for (int c = 0; c < channels; c++, du += VECTORS * SLAB)
        TRANSFORM(taps, 6, 3, du[POINT], stage[9 * c + TAP] = value)
    unstage_lines(taps, pitch, stage, lines, 9 * channels, first, 9 * BLOCK_K);
}

KERNEL winograd_weights(TENSOR(T, dy), TENSOR(T, images), TENSOR(real, partials), TENSOR(real, scratch),
                        TENSOR(int, ticket), const Problem p) {
    const Geometry *g = &p.g;
    SEEK(dy), SEEK(images), SEEK(partials), SEEK(scratch), SEEK(ticket);
    __global realv *stage = (__global realv *)scratch + get_global_id(0) * p.scratch;
    __global realv *v = stage + p.starts[0], *z = stage + p.starts[1];
    int held_block = -1;

    for (int range; (range = next_task(ticket, p.tasks)) >= 0;) {
        const int share = divmod(&range, p.shares);
        const int first = share * p.task_blocks, last = MIN(first + p.task_blocks, p.block_count) - 1;
        const int end = MIN((range + 1) * p.task_filters, g->filters);
        NO_UNROLL for (int index = first; index <= last; index++) {
            const Block b = find_block(g, &p.blocks, index);
            if (index != held_block) transform_patches(g, b, images, stage, v);
            held_block = index;

            // Where there is room, sums stay transformed until the last block.
            const bool starts = index == first || !p.keeps_filters, ends = index == last || !p.keeps_filters;
            __global realv *du = stage + p.starts[2];
            NO_UNROLL for (int filter = range * p.task_filters; filter < end; filter += GROUP_FILTERS) {
                transform_gradients(g, b, dy, filter, stage, z);
                NO_UNROLL for (int channel = 0; channel < g->channels; channel += BLOCK_K) {
                    const int channels = MIN(BLOCK_K, g->channels - channel);
                    multiply_channels(v + channel / VEC_SIZE * b.tiles * SLAB, z, du, b.tiles, channels,
                                      starts);
                    NO_UNROLL for (int own = filter; ends && own < MIN(filter + GROUP_FILTERS, end);
                                   own += VEC_SIZE)
                        put_taps(du + (own - filter) / VEC_SIZE * SLAB, stage,
                                 partials + ((share * g->filters + own) * g->channels + channel) * 9,
                                 9 * g->channels, end - own, channels, index == first || p.keeps_filters);
                    if (p.keeps_filters) du += BLOCK_K * VECTORS * SLAB;
                }
            }
        }
    }
}
