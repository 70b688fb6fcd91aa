// Finding overflowed gradients, for multi_tensor.cl, and moving the loss scale.

enum { SCALE_PLACES };

KERNEL find_overflow(TENSOR(float, scaling), MANY_TENSORS) {
    FIND_CHUNK;
    realintv overflowed = 0;
    EACH_VECTOR(at, chunk.size)
        overflowed |= !IS_FINITE(LOAD(T, chunk.own + at, 1, prefix_mask(chunk.size - at)));
    if (mask_where(CONVERT(int, overflowed))) atomic_xchg(scaling + scaling_offset + OVERFLOWED, 1.f);
}

typedef struct {
    float lowest, highest, patience;
} Limits;

KERNEL_OF(1) move_scale(TENSOR(float, scaling), const Limits limits) {
    SEEK(scaling);
    const float skipped = scaling[OVERFLOWED], clean = skipped != 0 ? 0 : scaling[CLEAN_STEPS] + 1;
    const float scale = scaling[SCALE] * (skipped != 0 ? 0.5f : clean >= limits.patience ? 2 : 1);
    scaling[SCALE] = MIN(MAX(scale, limits.lowest), limits.highest);
    scaling[CLEAN_STEPS] = clean >= limits.patience ? 0 : clean;
    scaling[UNSETTLED_SKIPS] += skipped, scaling[ALL_SKIPS] += skipped, scaling[OVERFLOWED] = 0;
}
