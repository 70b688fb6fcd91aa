// Means and variances, as operations of reduce.cl.

// The state is (mean, sum of squared deviations, count), merged by Chan's rule. E[x²] − mean² would
// cancel. Values are taken relative to the first, so that the mean keeps its low digits too.
INLINE State moments_start(void) { return state_of(ZERO, ZERO, ZERO); }
INLINE State moments_transform(realintv position, realv x, realv first) {
    return state_of(x - first, ZERO, ONE);
}

INLINE State moments_merge(State a, State b) {
    const realv count = a.slot[2] + b.slot[2], difference = b.slot[0] - a.slot[0];
    const realv shift = difference * (b.slot[2] / (count == ZERO ? ONE : count));
    return state_of(a.slot[0] + shift, a.slot[1] + b.slot[1] + a.slot[2] * shift * difference, count);
}

INLINE void moments_finish(State state, real count, realv *results, realintv *position) {
    results[0] = state.slot[0];
    results[1] = state.slot[1] / count;
}

// The same with the standard deviation.
#define deviation_start moments_start
#define deviation_transform moments_transform
#define deviation_merge moments_merge
INLINE void deviation_finish(State state, real count, realv *results, realintv *position) {
    results[0] = state.slot[0];
    results[1] = sqrt(state.slot[1] / count);
}
