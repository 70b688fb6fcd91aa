// A copy whose source is dense along one axis, "down", and whose destination along another, "across". A tile
// passes through a GPU's local memory or a CPU's registers, so that both sides touch neighbours. It is narrow
// and long where an axis is short. A strided view has the other axes. SOURCE and RESULT are one integer
// type of an element's size, or float types if it converts.

#define OPERANDS 2  // source, destination
#include "include/strided_view.cl"
#if !GPU
#include "include/square.cl"
#endif

#if FLOATING
#define ELEMENT float
#define LOAD_ONE(p) LOAD(SOURCE, p, 1, 1)
#define STORE_ONE(p, value) STORE(RESULT, p, 1, 1, value)
#else
#define ELEMENT SOURCE
#define LOAD_ONE(p) (*(p))
#define STORE_ONE(p, value) (*(p) = (value))
#endif

typedef struct {
    int size, stride[OPERANDS];
    Divisor tile, tiles;
} Side;

typedef struct {
    Side across, down;
    StridedView others;
} Transposition;

KERNEL transpose(TENSOR(SOURCE, source), TENSOR(RESULT, destination), const Transposition t) {
    int group = get_group_id(0), offset[OPERANDS] = {0};
    const int left = divmod(&group, t.across.tiles) * t.across.tile.value;
    const int top = divmod(&group, t.down.tiles) * t.down.tile.value;
    locate(&t.others, group, offset);
#define INSIDE(i, x, y) (i < count && left + x < t.across.size && top + y < t.down.size)
#define AT(operand, x, y) \
    (offset[operand] + (left + x) * t.across.stride[operand] + (top + y) * t.down.stride[operand])

#if GPU
    __local ELEMENT tile[TILE_ELEMENTS * 3 / 2];  // an odd pitch, against bank conflicts, adds at most half
    const int pitch = t.down.tile.value | 1, count = t.across.tile.value * t.down.tile.value;
    UNROLL for (int round = 0; round < TILE_ELEMENTS / GROUP; round++) {
        int i = round * GROUP + get_local_id(0), x = i, y = divmod(&x, t.down.tile);
        if (INSIDE(i, x, y)) tile[x * pitch + y] = LOAD_ONE(source + source_offset + AT(0, x, y));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int round = 0; round < TILE_ELEMENTS / GROUP; round++) {
        int i = round * GROUP + get_local_id(0), y = i, x = divmod(&y, t.across.tile);
        if (INSIDE(i, x, y)) STORE_ONE(destination + destination_offset + AT(1, x, y), tile[x * pitch + y]);
    }
#else
    SEEK(source), SEEK(destination);
    const int width = MIN(t.across.tile.value, t.across.size - left);
    const int height = MIN(t.down.tile.value, t.down.size - top);
    for (int y = 0; y < height; y += VEC_SIZE) {
        for (int x = 0; x < width; x += VEC_SIZE) {
            realv square[VEC_SIZE];
            UNROLL for (int i = 0; i < VEC_SIZE; i++) {
                const uint mask = x + i < width ? prefix_mask(height - y) : 0;
                square[i] = LOAD(SOURCE, source + AT(0, x + i, y), 1, mask);
                PREFETCH(source + AT(0, x + i, y + 2 * VEC_SIZE));
            }
            transpose_square(square);
            UNROLL for (int i = 0; i < VEC_SIZE; i++) {
                const uint mask = y + i < height ? prefix_mask(width - x) : 0;
                STORE(RESULT, destination + AT(1, x, y + i), 1, mask, square[i]);
                PREFETCH(destination + AT(1, x, y + i + VEC_SIZE));
            }
        }
    }
#endif
}
