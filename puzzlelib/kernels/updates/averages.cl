// Running averages of many Tensors, for multi_tensor.cl. Each one's partner has the newest value.
// With a negative `count`, neither kernel changes anything.

INLINE long read_by_group(const __global long *count, __local long *shared) {
    if (get_local_id(0) == 0) *shared = *count;
    barrier(CLK_LOCAL_MEM_FENCE);
    return *shared;
}

// `count` values are in the average. The newest gets `share` of it, or with a negative one an equal share.
KERNEL average(TENSOR(long, count), const real share, MANY_TENSORS) {
    __local long shared;
    const long earlier = read_by_group(count + count_offset, &shared);
    if (earlier < 0) return;
    const real weight = share < 0 ? 1 / (real)(earlier + 1) : share;
    FIND_CHUNK;
    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        const realv old = LOAD(T, chunk.own + at, 1, mask);
        const realv newest = LOAD(PARTNER, chunk.partner + at, 1, mask);
        // What has not changed stays, even if it is infinite, as a mask of attention is.
        const realv moved = old == newest ? old : old + weight * (newest - old);
        STORE(T, chunk.own + at, 1, mask, earlier ? moved : newest);
    }
}

KERNEL copy_partners(TENSOR(long, count), MANY_TENSORS) {
    __local long shared;
    if (read_by_group(count + count_offset, &shared) < 0) return;
    FIND_CHUNK;
    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        STORE(T, chunk.own + at, 1, mask, LOAD(PARTNER, chunk.partner + at, 1, mask));
    }
}
