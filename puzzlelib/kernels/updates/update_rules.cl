// The optimizers' rules. Each advances the state and returns the direction, of which the weight loses RATE
// times. The host computes 1 − beta and the bias corrections in double precision.

enum { RULE_NAMES };
enum { NUMBER_NAMES };  // the places in `n`: see Numbers in update_rules.py

// What a rule may keep for each element, and which parts it keeps in this launch.
typedef struct {
    realv part[PARTS];
    bool has[PARTS];
} State;

// From the nearer end, so that a share of 1 gives the value itself.
INLINE realv toward(realv average, realv value, real share) {
    return share < 0.5f ? average + share * (value - average) : value - (1 - share) * (value - average);
}

INLINE realv mean_square(realv average, realv value, const real *n) {
    return n[SQUARE_DECAY] * average + n[SQUARE_SHARE] * value * value;
}

// Rounding can take the difference below zero.
INLINE realv variance(realv square, realv mean) {
    const realv difference = square - mean * mean;
    return difference < ZERO ? ZERO : difference;
}

INLINE realv sgd(realv gradient, State *s, const real *n) {
    if (!s->has[0]) return gradient;
    const realv velocity = s->part[0] = n[MOMENTUM] * s->part[0] + n[MEAN_SHARE] * gradient;
    return n[NESTEROV] != 0 ? gradient + n[MOMENTUM] * velocity : velocity;
}

INLINE realv adam(realv gradient, State *s, const real *n) {
    const realv mean = s->part[0] = toward(s->part[0], gradient, n[MEAN_SHARE]);
    realv square = s->part[1] = mean_square(s->part[1], gradient, n);
    if (s->has[2]) square = s->part[2] = ((s->part[2] > square) | IS_NAN(s->part[2])) ? s->part[2] : square;
    return mean / (sqrt(square) * n[ROOT_CORRECTION] + n[EPS]);
}

INLINE realv adagrad(realv gradient, State *s, const real *n) {
    const realv sum = s->part[0] += gradient * gradient;
    return gradient / (sqrt(sum) + n[EPS]);
}

INLINE realv adadelta(realv gradient, State *s, const real *n) {
    const realv square = s->part[0] = mean_square(s->part[0], gradient, n);
    const realv delta = sqrt((s->part[1] + n[EPS]) / (square + n[EPS])) * gradient;
    s->part[1] = mean_square(s->part[1], delta, n);
    return delta;
}

INLINE realv rmsprop(realv gradient, State *s, const real *n) {
    realv square = s->part[0] = mean_square(s->part[0], gradient, n);
    if (s->has[1]) square = variance(square, s->part[1] = toward(s->part[1], gradient, n[SQUARE_SHARE]));
    const realv scaled = gradient / (sqrt(square) + n[EPS]);
    return s->has[2] ? (s->part[2] = n[MOMENTUM] * s->part[2] + scaled) : scaled;
}

// Here and in SMORMS3 the learning rate is part of the direction.
INLINE realv rmsprop_graves(realv gradient, State *s, const real *n) {
    const realv square = s->part[0] = mean_square(s->part[0], gradient, n);
    const realv mean = s->part[1] = toward(s->part[1], gradient, n[SQUARE_SHARE]);
    s->part[2] = n[MOMENTUM] * s->part[2] - n[LR] * gradient / sqrt(variance(square, mean) + n[EPS]);
    return -s->part[2];
}

INLINE realv smorms3(realv gradient, State *s, const real *n) {
    const realv share = ONE / (s->part[2] + ONE);
    const realv square = s->part[0] += share * (gradient * gradient - s->part[0]);
    const realv mean = s->part[1] += share * (gradient - s->part[1]);
    const realv signal = mean * mean / (square + n[EPS]);
    s->part[2] = ONE + s->part[2] * (ONE - signal);
    return gradient * (signal > n[LR] ? (realv)(n[LR]) : signal) / (sqrt(square) + n[EPS]);
}

INLINE realv direction(realv gradient, State *s, int rule, const real *n) {
    switch (rule) {
    case SGD: return sgd(gradient, s, n);
    case ADAM: return adam(gradient, s, n);
    case ADAGRAD: return adagrad(gradient, s, n);
    case ADADELTA: return adadelta(gradient, s, n);
    case RMSPROP: return rmsprop(gradient, s, n);
    case RMSPROP_GRAVES: return rmsprop_graves(gradient, s, n);
    default: return smorms3(gradient, s, n);
    }
}

INLINE realv updated(realv weight, realv gradient, State *s, int rule, const real *n) {
    gradient *= n[GRADIENT_FACTOR];
    if (n[DECAY] != 0) gradient += n[DECAY] * weight;  // or an infinite weight would make a NaN
    return n[SHRINK] * weight - n[RATE] * direction(gradient, s, rule, n);
}

// 1 - beta^steps
INLINE real debiased(real share, real steps) { return -expm1(steps * log1p(-share)); }

// Turns the numbers for the step that the host has counted into those for step `taken`.
INLINE void recount(real *n, int rule, real taken) {
    const real counted = n[STEP];
    if (rule == SGD && taken == 1) n[MEAN_SHARE] = 1;
    if (rule == ADAGRAD) n[RATE] *= (1 + (counted - 1) * n[LR_DECAY]) / (1 + (taken - 1) * n[LR_DECAY]);
    if (rule == ADAM) {
        n[RATE] *= debiased(n[MEAN_SHARE], counted) / debiased(n[MEAN_SHARE], taken);
        n[ROOT_CORRECTION] = 1 / sqrt(debiased(n[SQUARE_SHARE], taken));
    }
}
