// The parts of cross-entropy that cover all classes of a sample, as operations of reduce.cl and map.cl.

#include "include/decay.cl"

#ifndef SLOTS
// The gradient where the target is 0. `gain` is the sample's weight over its sum of exponentials.
INLINE realv unlabelled_backward(realv x, realv peak, realv gain, realv dloss, realv count) {
    return gain == ZERO ? ZERO : decay(x - peak) * (gain * (dloss / count));
}

// The gradient where the target is `share` · `target`.
INLINE realv soft_backward(realv x, realv peak, realv gain, realv dloss, realv count, realv target,
                           realv share) {
    return share == ZERO ? ZERO : (decay(x - peak) * gain - target * share) * (dloss / count);
}

INLINE realv soft_target(realv probability, realv weight, realv kept, realv spread) {
    return weight * (probability * kept + spread);
}

INLINE realv probability_backward(realv x, realv peak, realv log_sum, realv dloss, realv count, realv weight,
                                  realv kept) {
    return (peak - x + log_sum) * (weight * kept) * (dloss / count);
}

#elif SLOTS == 4
// exp_sum of softmax.cl with two more sums: of target · (peak − x), and of the targets. Measuring from the
// peak so far keeps the digits that a difference of two large sums would lose.
enum { PEAK, SUM, SHORTFALL, MASS };

INLINE State soft_sums(realv peak, realv sum, realv shortfall, realv mass) {
    State state = state_of(peak, sum, shortfall);
    state.slot[MASS] = mass;
    return state;
}

INLINE State soft_sums_start(void) { return soft_sums((realv)(-INFINITY), ZERO, ZERO, ZERO); }
INLINE State soft_sums_transform(realintv position, realv x, realv target) {
    return soft_sums(x, ONE, ZERO, target);
}

INLINE State soft_sums_merge(State a, State b) {
    const realintv a_higher = a.slot[PEAK] > b.slot[PEAK];
#define HIGH(s) (a_higher ? a.slot[s] : b.slot[s])
#define LOW(s) (a_higher ? b.slot[s] : a.slot[s])
    const realv gap = LOW(PEAK) == HIGH(PEAK) ? ZERO : LOW(PEAK) - HIGH(PEAK);
    // A target of 0 asks nothing of its class, even of one whose score is −inf.
    const realv further = LOW(MASS) == ZERO ? ZERO : LOW(MASS) * gap;
    return soft_sums(HIGH(PEAK), HIGH(SUM) + LOW(SUM) * decay(gap),
                     a.slot[SHORTFALL] + b.slot[SHORTFALL] - further, a.slot[MASS] + b.slot[MASS]);
}

INLINE void soft_sums_finish(State state, real unused, realv *results, realintv *position) {
    UNROLL for (int s = 0; s < SLOTS; s++) results[s] = state.slot[s];
    results[SUM] = IS_FINITE(state.slot[PEAK]) ? state.slot[SUM] : (realv)(NAN);
}

#else
// The sum of the losses, over that of the weights if `averaged`, and what it was divided by.
DEFINE_SUMS(both)
#define weighted_loss_start both_start
#define weighted_loss_merge both_merge
INLINE State weighted_loss_transform(realintv position, realv loss, realv weight) {
    return state_of(loss, weight, ZERO);
}

INLINE void weighted_loss_finish(State state, real averaged, realv *results, realintv *position) {
    results[1] = averaged != 0 ? state.slot[1] : ONE;
    results[0] = state.slot[0] / results[1];
}
#endif
