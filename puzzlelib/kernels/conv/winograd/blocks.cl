// CPU: a block of tiles on its way between the public layout and the transformed one.
//
// A transformed tile is SLAB vectors, one for each point.

#include "conv/staging.cl"
#include "conv/winograd/transforms.cl"

// The tiles of a block: whole images, or whole rows of one, or a part of a row.
typedef struct {
    int images, rows, columns;
    Divisor across, down;  // count the blocks of an image
} Blocks;

typedef struct {
    int image, images, rows, columns, tiles;
    Rectangle results, patches;  // in each image, without what lies outside
} Block;

INLINE Block find_block(const Geometry *g, const Blocks *blocks, int index) {
    const int x = 4 * divmod(&index, blocks->across) * blocks->columns;
    const int y = 4 * divmod(&index, blocks->down) * blocks->rows;
    const int height = MIN(4 * blocks->rows, g->out_height - y);
    const int width = MIN(4 * blocks->columns, g->out_width - x);
    const int image = index * blocks->images, images = MIN(blocks->images, g->images - image);
    const int rows = CEIL_DIV(height, 4), columns = CEIL_DIV(width, 4);
    const int top = MAX(y - g->top, 0), bottom = MIN(y - g->top + height + 2, g->height);
    const int left = MAX(x - g->left, 0), right = MIN(x - g->left + width + 2, g->width);
    return (Block){image, images, rows, columns, images * rows * columns,
                   {y, x, height, width}, {top, left, MAX(bottom - top, 0), MAX(right - left, 0)}};
}

// Declares the places in the stage of a square at (top, left). STAGED is then its element (i, j).
#define LOCATE_SQUARE(size, r, top, left)                                                         \
    const uint zero = (r).height * (r).width;                                                     \
    uint row_at[size], column_at[size];                                                           \
    EACH(i, size) {                                                                               \
        const uint down = (top) + i - (r).y, across = (left) + i - (r).x;                         \
        row_at[i] = down < (r).height ? down * (r).width : zero;                                  \
        column_at[i] = across < (r).width ? across : zero;                                        \
    }
#define PLACE MIN(row_at[i] + column_at[j], zero)
#define STAGED stage[PLACE]

#define EACH_TILE(b, y, x)                                                                          \
    NO_UNROLL for (int y = (b).results.y; y < (b).results.y + (b).results.height; y += 4)           \
        NO_UNROLL for (int x = (b).results.x; x < (b).results.x + (b).results.width; x += 4)

// Sets `v`, which is [vector of channels][tile][point].
INLINE void transform_patches(const Geometry *g, Block b, const __global T *images, __global realv *stage,
                              __global realv *v) {
    NO_UNROLL for (int n = 0; n < b.images; n++) {
        NO_UNROLL for (int channel = 0; channel < g->channels; channel += VEC_SIZE) {
            const __global T *planes =
                images + ((b.image + n) * g->channels + channel) * g->height * g->width;
            stage_rectangle(stage, planes, g->height, g->width, g->channels - channel, b.patches,
                            VEC_SIZE * g->height * g->width);
            __global realv *to = v + (channel / VEC_SIZE * b.tiles + n * b.rows * b.columns) * SLAB;
            EACH_TILE(b, y, x) {
                LOCATE_SQUARE(6, b.patches, y - g->top, x - g->left)
                TRANSFORM(patch, 6, 6, STAGED, to[POINT] = value)
                to += SLAB;
            }
        }
    }
}

// `rows` numbers of A times vectors of B, for each of `k_count` steps. Each also prefetches a line.
INLINE void add_products(Sums *sums, const int rows, const __global real *a, const int a_row,
                         const int a_step, const __global realv *b, const int b_vector, const int b_step,
                         int k_count, const __global realv *later, int later_step) {
    _Pragma("unroll 2") for (int k = 0; k < k_count; k++, a += a_step, b += b_step, later += later_step) {
        PREFETCH(later);
        EACH_SUM(rows, i, v) sums->of[i][v] += a[i * a_row] * b[v * b_vector];
    }
}

// The cut of a pass into tasks, and of a worker's scratch memory, in vectors.
typedef struct {
    Geometry g;
    Blocks blocks;
    int block_count, task_blocks, task_filters, tasks;
    Divisor shares;  // of the blocks
    int keeps_filters;
    int starts[3], scratch;  // of the parts that follow the stage, and the whole size
} Problem;
