// Prefix sums of ints. Each group owns a block: `sum_blocks` adds it up, and `scan_blocks` walks it again
// from the sum of the blocks before it. One pass would need groups that wait for each other, which may hang.

typedef struct {
    int size, block;
} Scan;

#define EACH_TILE(tile, s)                                                                              \
    for (int tile = get_group_id(0) * s.block, end = tile + MIN(s.block, s.size - tile); tile < end;    \
         tile += GROUP * VEC_SIZE)

// Component i becomes the sum of components 0 to i.
INLINE intv scan_components(intv v) {
    UNROLL for (int distance = 1; distance < VEC_SIZE; distance <<= 1) {
        v += shuffle2((intv)(0), v, REINTERPRET(uint, COMPONENT + VEC_SIZE - distance));
    }
    return v;
}

INLINE int last_component(intv v) { return shuffle(v, (uintv)(VEC_SIZE - 1)).s0; }

// The sum of `value` over the work-items before this one, and in `total` over all. All must call it.
INLINE int scan_group(int value, int *total, __local int *shared) {
    int sum = *total = value;
#if GPU
    const int id = get_local_id(0);
    int side = 0;  // the halves of `shared` take turns, which saves a barrier a round
    for (int distance = 1; distance < GROUP; distance *= 2, side ^= GROUP) {
        shared[side + id] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id >= distance) sum += shared[side + id - distance];
    }
    if (id == GROUP - 1) shared[2 * GROUP] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    *total = shared[2 * GROUP];
#endif
    return sum - value;
}

KERNEL sum_blocks(TENSOR(int, x), TENSOR(int, sums), const Scan s) {
    __local int shared[2 * GROUP + 1];
    SEEK(x), SEEK(sums);
    intv sum = 0;
    EACH_TILE(tile, s) {
        const int at = tile + get_local_id(0) * VEC_SIZE;
        sum += READ(int, x + at, 1, prefix_mask(s.size - at));
    }
    int total;
    scan_group(last_component(scan_components(sum)), &total, shared);
    if (get_local_id(0) == 0) sums[get_group_id(0)] = total;
}

KERNEL scan_blocks(TENSOR(int, x), TENSOR(int, sums), TENSOR(int, y), const Scan s) {
    __local int shared[2 * GROUP + 1];
    SEEK(x), SEEK(sums), SEEK(y);
    const int id = get_local_id(0), group = get_group_id(0);
    int share = 0, carried;
    for (int block = id; block < group; block += GROUP) share += sums[block];
    scan_group(share, &carried, shared);
    EACH_TILE(tile, s) {
        const int at = tile + id * VEC_SIZE;
        const uint mask = prefix_mask(s.size - at);
        const intv values = READ(int, x + at, 1, mask), within = scan_components(values);
        int total;
        const int before = carried + scan_group(last_component(within), &total, shared);
        WRITE(int, y + at, 1, mask, before + within - values);
        carried += total;
    }
    if (id == 0 && group == get_num_groups(0) - 1) y[s.size] = carried;
}
