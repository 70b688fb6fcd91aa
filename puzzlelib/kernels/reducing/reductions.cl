// Sums of products, and the positions of extremes, for reduce.cl.

DEFINE_SUMS(product_sum)
INLINE State product_sum_transform(realintv position, realv x, realv y) {
    return state_of(x * y, ZERO, ZERO);
}

#if FLOATING
DEFINE_SUMS(square_sum)
INLINE State square_sum_transform(realintv position, realv x) { return state_of(x * x, ZERO, ZERO); }

DEFINE_SUMS(absolute_sum)
INLINE State absolute_sum_transform(realintv position, realv x) { return state_of(fabs(x), ZERO, ZERO); }

DEFINE_SUMS(slope_sum)  // of PReLU
INLINE State slope_sum_transform(realintv position, realv dy, realv x) {
    return state_of(x > ZERO ? ZERO : dy * x, ZERO, ZERO);
}
#endif

// Puts the bits of negative floats in order. Doing it again restores them.
INLINE realintv ordered(realintv bits) {
    return FLOATING ? bits ^ ((bits >> (8 * REAL_BYTES - 1)) & REALINT_MAX) : bits;
}

// An integer that is higher for a better value, and highest for NaN. `flip` is all ones for a minimum.
INLINE realintv rank_of(realv x, realint flip) {
    const realintv bits = REINTERPRET(realint, x == ZERO ? ZERO : x);  // -0 equals 0
    return IS_NAN(x) ? REALINT_MAX : ordered(bits) ^ flip;
}

// The state is the bits of the best rank and of its position. Of equals, the first wins.
#define RANK(state) REINTERPRET(realint, state.slot[0])
#define POSITION(state) REINTERPRET(realint, state.slot[SLOTS - 1])
#define RANKED(rank, position) state_of(REINTERPRET(real, rank), REINTERPRET(real, position), ZERO)
#define DEFINE_POSITION(op, flip)                                                                          \
    INLINE State op##_start(void) { return RANKED(~REALINT_MAX, REALINT_MAX); }                            \
    INLINE State op##_transform(realintv position, realv x) { return RANKED(rank_of(x, flip), position); } \
    INLINE State op##_merge(State a, State b) {                                                            \
        const realintv keep = (RANK(a) > RANK(b)) | ((RANK(a) == RANK(b)) & (POSITION(a) < POSITION(b)));  \
        return RANKED(MAX(RANK(a), RANK(b)), keep ? POSITION(a) : POSITION(b));                            \
    }                                                                                                      \
    INLINE void op##_finish(State state, real unused, realv *results, realintv *position) {                \
        *position = POSITION(state);                                                                       \
        results[SLOTS - 1] = REINTERPRET(real, ordered(RANK(state) ^ (realint)(flip)));                    \
    }

DEFINE_POSITION(argmax, 0)
DEFINE_POSITION(argmin, -1)
