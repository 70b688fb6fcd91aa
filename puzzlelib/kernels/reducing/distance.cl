// The p-norm of a − b + eps, for reduce.cl and map.cl. Every component has the same p.

// For a base of 0 or more. PoCL's pow is far slower.
INLINE realv raised(realv base, realv exponent) { return exp(exponent * log(base)); }

#ifdef SLOTS
DEFINE_SUMS(powers)
#define gap_norm_start powers_start
#define gap_norm_merge powers_merge

INLINE State gap_norm_transform(realintv position, realv a, realv b, realv eps, realv p) {
    const realv gap = a - b + eps;
    return state_of(p.s0 == 2 ? gap * gap : p.s0 == 1 ? fabs(gap) : raised(fabs(gap), p), ZERO, ZERO);
}

INLINE void gap_norm_finish(State state, real root, realv *results, realintv *position) {
    const realv sum = state.slot[0];
    results[0] = root == 1 ? sum : root == 2 ? sqrt(sum) : raised(sum, ONE / root);
}

#else
// Where a gap is 0 so is its gradient, also if the whole distance is.
INLINE realv distance_backward(realv dy, realv norm, realv a, realv b, realv eps, realv p, realv root) {
    const realv gap = a - b + eps;
    if (p.s0 == 2) return root.s0 == 1 ? 2 * dy * gap : norm == ZERO ? ZERO : gap * (dy / norm);
    const realv size = p.s0 == 1 ? dy : dy * raised(fabs(gap) / norm, p - ONE);
    return ((gap == ZERO) | (norm == ZERO)) ? ZERO : gap > ZERO ? size : gap < ZERO ? -size : gap;
}
#endif
