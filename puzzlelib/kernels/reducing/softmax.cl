// Softmax, as operations of reduce.cl and map.cl.

#ifdef SLOTS
#include "include/decay.cl"

#define SUM_SLOT (SLOTS > 1)  // which compiles beside the operations of one slot too

// The state is the peak so far and the sum of exp(x − peak), so one pass finds both and nothing overflows.
INLINE State exp_sum_start(void) { return state_of((realv)(-INFINITY), ZERO, ZERO); }
INLINE State exp_sum_transform(realintv position, realv x) { return state_of(x, ONE, ZERO); }

INLINE State exp_sum_merge(State a, State b) {
    const realintv a_higher = a.slot[0] > b.slot[0];
    const realv high = a_higher ? a.slot[0] : b.slot[0], low = a_higher ? b.slot[0] : a.slot[0];
    const realv factor = low == high ? ONE : decay(low - high);  // infinities too
    const realv sum_a = a.slot[SUM_SLOT], sum_b = b.slot[SUM_SLOT];
    return state_of(high, (a_higher ? sum_a : sum_b) + (a_higher ? sum_b : sum_a) * factor, ZERO);
}

INLINE void exp_sum_finish(State state, real unused, realv *results, realintv *position) {
    results[0] = state.slot[0];
    results[SUM_SLOT] = IS_FINITE(state.slot[0]) ? state.slot[SUM_SLOT] : (realv)(NAN);
}

#if SLOTS == 3
// log(sum(exp(x))), before those two. Equal infinities count 1 each, so the sum stays finite.
#define log_sum_exp_start exp_sum_start
#define log_sum_exp_transform exp_sum_transform
#define log_sum_exp_merge exp_sum_merge
INLINE void log_sum_exp_finish(State state, real unused, realv *results, realintv *position) {
    results[0] = state.slot[0] + log(state.slot[1]);
    results[1] = state.slot[0];
    results[2] = state.slot[1];
}
#endif

DEFINE_SUMS(products)
INLINE State products_transform(realintv position, realv a, realv b) { return state_of(a * b, ZERO, ZERO); }

#else
INLINE realv softmax(realv x, realv peak, realv sum) { return exp(x - peak) / sum; }
INLINE realv softmax_backward(realv dy, realv y, realv along_y) { return y * (dy - along_y); }
INLINE realv log_softmax(realv x, realv peak, realv log_sum) { return x - peak - log_sum; }
INLINE realv log_softmax_backward(realv dy, realv y, realv dy_sum) { return dy - exp(y) * dy_sum; }
#endif
