// Copies many Tensors into one buffer, for multi_tensor.cl.

KERNEL back_up(TENSOR(T, copies), MANY_TENSORS) {
    FIND_CHUNK;
    copies += chunk.entry->offset[1] + chunk.start;
    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        STORE(T, copies + at, 1, mask, LOAD(T, chunk.own + at, 1, mask));
    }
}
