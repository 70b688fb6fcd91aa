// Prefix sums of ints. Each group owns a block: `sum_blocks` adds it up, and `scan_blocks` reads it again
// from the sum of the blocks before it. One pass would need groups that wait for each other, which may hang.

#include "include/collectives.cl"

typedef struct {
    int size, block;
} Scan;

#define EACH_TILE(tile, s)                                                                           \
    for (int tile = get_group_id(0) * s.block, end = tile + MIN(s.block, s.size - tile); tile < end; \
         tile += GROUP * VEC_SIZE)

// Component i becomes the sum of components 0 to i.
INLINE intv scan_components(intv v) {
    UNROLL for (int distance = 1; distance < VEC_SIZE; distance <<= 1) {
        v += shuffle2((intv)(0), v, REINTERPRET(uint, COMPONENT + VEC_SIZE - distance));
    }
    return v;
}

INLINE int last_component(intv v) { return shuffle(v, (uintv)(VEC_SIZE - 1)).s0; }

KERNEL sum_blocks(TENSOR(int, x), TENSOR(int, sums), const Scan s) {
    __local int shared[GROUP];
    SEEK(x), SEEK(sums);
    intv sum = 0;
    EACH_TILE(tile, s) {
        const int at = tile + get_local_id(0) * VEC_SIZE;
        sum += READ(int, x + at, 1, prefix_mask(s.size - at));
    }
    int total = horizontal_sum(sum);
    GROUP_SUM(int, total, GROUP, 1, shared);
    if (get_local_id(0) == 0) sums[get_group_id(0)] = total;
}

KERNEL scan_blocks(TENSOR(int, x), TENSOR(int, sums), TENSOR(int, y), const Scan s) {
    __local int shared[GROUP];
    SEEK(x), SEEK(sums), SEEK(y);
    const int id = get_local_id(0), group = get_group_id(0);
    int carried = 0;
    for (int block = id; block < group; block += GROUP) carried += sums[block];
    GROUP_SUM(int, carried, GROUP, 1, shared);
    release_shared(GROUP, 1);
    EACH_TILE(tile, s) {
        const int at = tile + id * VEC_SIZE;
        const uint mask = prefix_mask(s.size - at);
        const intv values = READ(int, x + at, 1, mask), within = scan_components(values);
        const int own = last_component(within);
        int up_to_own = own, total;
        GROUP_SCAN(int, PLAIN, PLUS, up_to_own, total, GROUP, 1, shared);
        WRITE(int, y + at, 1, mask, carried + up_to_own - own + within - values);
        carried += total;
    }
    if (id == 0 && group == get_num_groups(0) - 1) y[s.size] = carried;
}
