// What torch.amp.GradScaler does on the device, for multi_tensor.cl. Its state is in separate Tensors.

// Multiplies the gradients by `factor`, and sets `overflowed` if one was not finite before.
KERNEL unscale(TENSOR(float, overflowed), TENSOR(float, factor), MANY_TENSORS) {
    const real by = factor[factor_offset];
    FIND_CHUNK;
    realintv is_bad = 0;
    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        const realv gradient = LOAD(T, chunk.own + at, 1, mask);
        is_bad |= !IS_FINITE(gradient);
        if (by != 1) STORE(T, chunk.own + at, 1, mask, gradient * by);
    }
    if (mask_where(CONVERT(int, is_bad))) atomic_xchg(overflowed + overflowed_offset, 1.f);
}

typedef struct {
    float growth, backoff;
    int interval;
} Policy;

// `clean` counts the steps since the scale has moved. A scale that would grow to infinity stays.
KERNEL_OF(1) adapt_scale(TENSOR(float, scale), TENSOR(int, clean), TENSOR(float, overflowed),
                         const Policy policy) {
    SEEK(scale), SEEK(clean);
    const float grown = *scale * policy.growth;
    if (overflowed[overflowed_offset] != 0) {
        *scale *= policy.backoff, *clean = 0;
    } else if (++*clean == policy.interval) {
        *clean = 0;
        if (isfinite(grown)) *scale = grown;
    }
}
