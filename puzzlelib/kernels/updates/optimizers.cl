// Optimizer updates for multi_tensor.cl: a slot is a weight and its gradient, and the state is shared.
// All rules are one kernel, since memory bounds each of them and a branch that never varies costs nothing.
//
// A rule advances the state and returns the direction, of which the weight loses `rate` times. The host
// computes 1 − beta and the bias corrections in double precision.

#include "updates/loss_scale.cl"

// The order is that of RULES in update_rules.py.
enum { SGD, ADAM, ADAGRAD, ADADELTA, RMSPROP, RMSPROP_GRAVES, SMORMS3 };

// What a rule may keep for each element, and which parts it keeps in this launch.
typedef struct {
    realv part[SHARED];
    bool has[SHARED];
} State;

// From the nearer end, so that a share of 1 gives the value itself.
INLINE realv toward(realv average, realv value, real share) {
    return share < 0.5f ? average + share * (value - average) : value - (1 - share) * (value - average);
}

INLINE realv mean_square(realv average, realv value, real kept, real share) {
    return kept * average + share * value * value;
}

// Rounding can take the difference below zero.
INLINE realv variance(realv square, realv mean) {
    const realv difference = square - mean * mean;
    return difference < ZERO ? ZERO : difference;
}

INLINE realv sgd(realv gradient, State *s, real momentum, real undamped, real nesterov) {
    if (!s->has[0]) return gradient;
    const realv velocity = s->part[0] = momentum * s->part[0] + undamped * gradient;
    return nesterov != 0 ? gradient + momentum * velocity : velocity;
}

INLINE realv adam(realv gradient, State *s, real mean_share, real beta2, real square_share,
                  real root_correction, real eps) {
    const realv mean = s->part[0] = toward(s->part[0], gradient, mean_share);
    realv square = s->part[1] = mean_square(s->part[1], gradient, beta2, square_share);
    if (s->has[2]) square = s->part[2] = ((s->part[2] > square) | IS_NAN(s->part[2])) ? s->part[2] : square;
    return mean / (sqrt(square) * root_correction + eps);
}

INLINE realv adagrad(realv gradient, State *s, real eps) {
    const realv sum = s->part[0] += gradient * gradient;
    return gradient / (sqrt(sum) + eps);
}

INLINE realv adadelta(realv gradient, State *s, real rho, real share, real eps) {
    const realv square = s->part[0] = mean_square(s->part[0], gradient, rho, share);
    const realv delta = sqrt((s->part[1] + eps) / (square + eps)) * gradient;
    s->part[1] = mean_square(s->part[1], delta, rho, share);
    return delta;
}

INLINE realv rmsprop(realv gradient, State *s, real alpha, real share, real momentum, real eps) {
    realv square = s->part[0] = mean_square(s->part[0], gradient, alpha, share);
    if (s->has[1]) square = variance(square, s->part[1] = toward(s->part[1], gradient, share));
    const realv scaled = gradient / (sqrt(square) + eps);
    return s->has[2] ? (s->part[2] = momentum * s->part[2] + scaled) : scaled;
}

// Here and in SMORMS3 the learning rate is part of the direction.
INLINE realv rmsprop_graves(realv gradient, State *s, real lr, real alpha, real share, real momentum,
                            real eps) {
    const realv square = s->part[0] = mean_square(s->part[0], gradient, alpha, share);
    const realv mean = s->part[1] = toward(s->part[1], gradient, share);
    return -(s->part[2] = momentum * s->part[2] - lr * gradient / sqrt(variance(square, mean) + eps));
}

INLINE realv smorms3(realv gradient, State *s, real lr, real eps) {
    const realv share = ONE / (s->part[2] + ONE);
    const realv square = s->part[0] += share * (gradient * gradient - s->part[0]);
    const realv mean = s->part[1] += share * (gradient - s->part[1]);
    const realv signal = mean * mean / (square + eps);
    s->part[2] = ONE + s->part[2] * (ONE - signal);
    return gradient * (signal > lr ? (realv)(lr) : signal) / (sqrt(square) + eps);
}

INLINE realv direction(realv gradient, State *s, int rule, const real *n) {
    switch (rule) {
    case SGD: return sgd(gradient, s, n[0], n[1], n[2]);
    case ADAM: return adam(gradient, s, n[0], n[1], n[2], n[3], n[4]);
    case ADAGRAD: return adagrad(gradient, s, n[0]);
    case ADADELTA: return adadelta(gradient, s, n[0], n[1], n[2]);
    case RMSPROP: return rmsprop(gradient, s, n[0], n[1], n[2], n[3]);
    case RMSPROP_GRAVES: return rmsprop_graves(gradient, s, n[0], n[1], n[2], n[3], n[4]);
    default: return smorms3(gradient, s, n[0], n[1]);
    }
}

// 1 - beta^steps
INLINE real debiased(real share, real steps) { return -expm1(steps * log1p(-share)); }

// The host has counted steps that the device skipped. This takes them out of the numbers.
INLINE void discount(real *numbers, int rule, real skips) {
    real *n = numbers + 4;
    const real counted = numbers[NUMBERS - 1], taken = counted - skips;
    if (rule == SGD && taken == 1) n[1] = 1;
    if (rule == ADAGRAD) numbers[0] *= (1 + (counted - 1) * n[1]) / (1 + (taken - 1) * n[1]);
    if (rule == ADAM) {
        numbers[0] *= debiased(n[0], counted) / debiased(n[0], taken);
        n[3] = 1 / sqrt(debiased(n[2], taken));
    }
}

#define EACH_PART(i) UNROLL for (int i = 0; i < SHARED; i++)

#define LOAD_ALL(mask)                                                                         \
    {                                                                                           \
        weight = LOAD(T, chunk.own + at, 1, mask);                                             \
        gradient = LOAD(PARTNER, chunk.partner + at, 1, mask);                                  \
        EACH_PART(i) state.part[i] = state.has[i] ? LOAD(real, parts[i] + at, 1, mask) : ZERO; \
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
    EACH_PART(i) {
        state.has[i] = parts[i] != 0;
        parts[i] += chunk.entry->offset[OWN + i] + chunk.start;
    }
    real numbers[NUMBERS];
    UNROLL for (int i = 0; i < NUMBERS; i++) numbers[i] = chunk.entry->number[i];
    if (is_scaled) numbers[1] /= scaling[SCALE];
    if (is_scaled && scaling[UNSETTLED_SKIPS] != 0) discount(numbers, rule, scaling[UNSETTLED_SKIPS]);
    const real rate = numbers[0], gradient_factor = numbers[1], decay = numbers[2], shrink = numbers[3];

    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        realv weight, gradient;
        // One branch for all loads, so that a GPU has them in flight together.
        if (GPU && mask == FULL_MASK) LOAD_ALL(FULL_MASK) else LOAD_ALL(mask)
        gradient *= gradient_factor;
        if (decay != 0) gradient += decay * weight;  // without decay, an infinite weight must not make a NaN
        weight = shrink * weight - rate * direction(gradient, &state, rule, numbers + 4);
        STORE(T, chunk.own + at, 1, mask, weight);
        EACH_PART(i) if (state.has[i]) STORE(real, parts[i] + at, 1, mask, state.part[i]);
    }
}
