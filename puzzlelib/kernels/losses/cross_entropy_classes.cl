// The parts of cross-entropy that cover all classes of a sample, as operations of reduce.cl and map.cl.

#include "include/decay.cl"

#ifndef SLOTS
// The gradient where the target is 0. `factor` is the sample's weight over its sum of exponentials.
INLINE realv unlabelled_backward(realv x, realv row_max, realv factor, realv dloss, realv count) {
    return factor == ZERO ? ZERO : decay(x - row_max) * (factor * (dloss / count));
}

// The gradient where the target is `target_factor` · `target`.
INLINE realv soft_backward(realv x, realv row_max, realv factor, realv dloss, realv count, realv target,
                           realv target_factor) {
    const realv difference = decay(x - row_max) * factor - target * target_factor;
    return target_factor == ZERO ? ZERO : difference * (dloss / count);
}

INLINE realv soft_target(realv probability, realv weight, realv confidence, realv smooth) {
    return weight * (probability * confidence + smooth);
}

INLINE realv probability_backward(realv x, realv row_max, realv log_sum, realv dloss, realv count,
                                  realv weight, realv confidence) {
    return (row_max - x + log_sum) * (weight * confidence) * (dloss / count);
}

#elif SLOTS == 4
// exp_sum of softmax.cl with two more sums: of target · (row_max − x), and of the targets. Measuring from the
// maximum so far keeps the digits that a difference of two large sums would lose.
enum { ROW_MAX, SUM, GAP_SUM, TARGET_SUM };

INLINE State soft_sums(realv row_max, realv sum, realv gap_sum, realv target_sum) {
    State state = state_of(row_max, sum, gap_sum);
    state.slot[TARGET_SUM] = target_sum;
    return state;
}

INLINE State soft_sums_start(void) { return soft_sums((realv)(-INFINITY), ZERO, ZERO, ZERO); }
INLINE State soft_sums_transform(realintv position, realv x, realv target) {
    return soft_sums(x, ONE, ZERO, target);
}

INLINE State soft_sums_merge(State a, State b) {
    const realintv a_higher = a.slot[ROW_MAX] > b.slot[ROW_MAX];
#define HIGH(s) (a_higher ? a.slot[s] : b.slot[s])
#define LOW(s) (a_higher ? b.slot[s] : a.slot[s])
    const realv gap = LOW(ROW_MAX) == HIGH(ROW_MAX) ? ZERO : LOW(ROW_MAX) - HIGH(ROW_MAX);
    // A target of 0 asks nothing of its class, even of one whose score is −inf.
    const realv further = LOW(TARGET_SUM) == ZERO ? ZERO : LOW(TARGET_SUM) * gap;
    return soft_sums(HIGH(ROW_MAX), HIGH(SUM) + LOW(SUM) * decay(gap),
                     a.slot[GAP_SUM] + b.slot[GAP_SUM] - further,
                     a.slot[TARGET_SUM] + b.slot[TARGET_SUM]);
}

INLINE void soft_sums_finish(State state, real unused, realv *results, realintv *position) {
    UNROLL for (int s = 0; s < SLOTS; s++) results[s] = state.slot[s];
    results[SUM] = IS_FINITE(state.slot[ROW_MAX]) ? state.slot[SUM] : (realv)(NAN);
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
