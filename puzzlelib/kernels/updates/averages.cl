// Running averages of many Tensors, for multi_tensor.cl. Each one's partner has the newest value.

// `count` values are in the average. The newest gets `share` of it, or with a negative one an equal share.
KERNEL average(TENSOR(long, count), const real share, MANY_TENSORS) {
    __local long shared;
    if (get_local_id(0) == 0) shared = count[count_offset];
    barrier(CLK_LOCAL_MEM_FENCE);
    const long earlier = shared;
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

KERNEL copy_partners(MANY_TENSORS) {
    FIND_CHUNK;
    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        STORE(T, chunk.own + at, 1, mask, LOAD(PARTNER, chunk.partner + at, 1, mask));
    }
}
