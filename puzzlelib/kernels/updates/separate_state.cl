// Optimizer updates for multi_tensor.cl, where each part of the state has a buffer of its own and the
// weight's type, as in PyTorch. The step count, the rate and the loss scale may be known only on the device.
// The host defines:
//   RULE     one of RULE_NAMES
//   KEPT     the parts of the state that there are
//   COUNTS   whether a further column, the partner, holds the number of this step

#include "updates/update_rules.cl"

#define LOAD_ALL(mask)                                                      \
    {                                                                       \
        weight = LOAD(T, column[0] + at, 1, mask);                          \
        gradient = LOAD(T, column[1] + at, 1, mask);                        \
        EACH(i, KEPT) state.part[i] = LOAD(T, column[2 + i] + at, 1, mask); \
    }

// Each of the three Tensors may be NULL. With `lr`, the numbers are those for a learning rate of 1.
// With `scale`, the gradients are divided by it, and stay so.
KERNEL update_separate(TENSOR(real, lr), TENSOR(float, scale), TENSOR(float, overflowed), MANY_TENSORS) {
    if (overflowed && *GUARDED(overflowed + overflowed_offset) == 1) return;
    FIND_CHUNK;
    __global T *column[2 + KEPT];  // with an initializer, Mesa would keep it in scratch memory
    column[0] = chunk.own;
#if OWN > 2
    EACH(i, OWN - 2) column[1 + i] = chunk.other[i];
#endif
#if !COUNTS
    column[1 + KEPT] = chunk.partner;
#endif
    State state;
    EACH(i, PARTS) state.has[i] = i < KEPT, state.part[i] = ZERO;
    real n[NUMBERS];
    EACH(i, NUMBERS) n[i] = chunk.entry->number[i];
#if COUNTS
    recount(n, RULE, *GUARDED(chunk.partner - chunk.start));
#endif
    if (lr) {
        const real rate = *GUARDED(lr + lr_offset);
        n[RATE] *= rate, n[SHRINK] = 1 - rate * (1 - n[SHRINK]);
    }
    const real divisor = scale ? *GUARDED(scale + scale_offset) : 1;

    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        realv weight, gradient;
        // One branch for all loads, so that a GPU has them in flight together.
        if (GPU && mask == FULL_MASK) LOAD_ALL(FULL_MASK) else LOAD_ALL(mask)
        if (scale) {
            gradient /= divisor;
            STORE(T, column[1] + at, 1, mask, gradient);
        }
        weight = updated(weight, gradient, &state, RULE, n);
        STORE(T, column[0] + at, 1, mask, weight);
        EACH(i, KEPT) STORE(T, column[2 + i] + at, 1, mask, state.part[i]);
    }
}
