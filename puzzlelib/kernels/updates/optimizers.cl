// Optimizer updates for multi_tensor.cl: a slot is a weight and its gradient, and the state is shared.
// All rules are one kernel, since memory bounds each of them and a branch that never varies costs nothing.

#include "updates/update_rules.cl"

enum { SCALE_PLACES };

#define LOAD_ALL(mask)                                                                            \
    {                                                                                             \
        weight = LOAD(T, chunk.own + at, 1, mask);                                                \
        gradient = LOAD(PARTNER, chunk.partner + at, 1, mask);                                    \
        EACH(i, SHARED) state.part[i] = state.has[i] ? LOAD(real, parts[i] + at, 1, mask) : ZERO; \
    }

// The offsets of the state are in the table. A part that is not kept is NULL, as is `scaling` without
// a loss scale.
KERNEL update(TENSOR(real, part0), TENSOR(real, part1), TENSOR(real, part2), TENSOR(float, scaling),
              const int rule, MANY_TENSORS) {
    const bool is_scaled = scaling;
    SEEK(scaling);
    if (is_scaled && scaling[OVERFLOWED] != 0) return;
    FIND_CHUNK;
    __global real *parts[SHARED];
    parts[0] = part0, parts[1] = part1, parts[2] = part2;
    State state;
    EACH(i, SHARED) {
        state.has[i] = parts[i] != 0;
        parts[i] += chunk.entry->offset[OWN + i] + chunk.start;
    }
    real n[NUMBERS];
    EACH(i, NUMBERS) n[i] = chunk.entry->number[i];
    if (is_scaled) n[GRADIENT_FACTOR] /= scaling[SCALE];
    if (is_scaled && scaling[UNSETTLED_SKIPS] != 0) recount(n, rule, n[STEP] - scaling[UNSETTLED_SKIPS]);

    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        realv weight, gradient;
        // One branch for all loads, so that a GPU has them in flight together.
        if (GPU && mask == FULL_MASK) LOAD_ALL(FULL_MASK) else LOAD_ALL(mask)
        weight = updated(weight, gradient, &state, rule, n);
        STORE(T, chunk.own + at, 1, mask, weight);
        EACH(i, SHARED) if (state.has[i]) STORE(real, parts[i] + at, 1, mask, state.part[i]);
    }
}
