// Products of all elements, as an operation of reduce.cl.

// For floats, the state also has what the gradient needs: the factor of least size, and the product of the
// others. A 1 counts among the factors.
INLINE State product_start(void) { return state_of(ONE, ONE, ONE); }
INLINE State product_transform(realintv position, realv x) { return state_of(x, ONE, x); }

INLINE State product_merge(State a, State b) {
#if FLOATING
    const realintv a_less = fabs(a.slot[2]) < fabs(b.slot[2]);
    const realv rest = a_less ? a.slot[1] * b.slot[0] : a.slot[0] * b.slot[1];
    return state_of(a.slot[0] * b.slot[0], rest, a_less ? a.slot[2] : b.slot[2]);
#else
    return state_of(a.slot[0] * b.slot[0], ONE, ONE);
#endif
}

INLINE void product_finish(State state, real unused, realv *results, realintv *position) {
    EACH(s, SLOTS) results[s] = state.slot[s];
}
