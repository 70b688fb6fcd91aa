// The running result of a resampling: a weighted sum or, with MAXIMUM, the largest value and its pixel.
// A work-item does the same place in a block of PLANES planes, which share its index arithmetic.
// They lie far apart, so that each goes through memory in order, and the last may be done twice.

#define EACH_PLANE(c) UNROLL for (int c = 0; c < PLANES; c++)
#define BLOCKS(r) CEIL_DIV((r)->planes, PLANES)
#define PLANE(r, block, c) MIN((block) + (c) * BLOCKS(r), (r)->planes - 1)

#define NOTHING (MAXIMUM ? (realv)(-INFINITY) : ZERO)

typedef struct {
    realv value;
    realintv pixel;
} State;

INLINE void set_state(State *to, State state) { to->value = state.value, to->pixel = state.pixel; }

// Given the window's first pixel, so that a window of -inf has a valid one.
INLINE State start(intv first_pixel) { return (State){NOTHING, CONVERT(realint, first_pixel)}; }

// For pixels in rising order. As in PyTorch, the first maximum wins, or else the last NaN.
INLINE State take(State state, realv value, realv weight, intv pixel) {
    if (!MAXIMUM) return (State){state.value + weight * value, state.pixel};
    const realintv wins = (value > state.value) | IS_NAN(value);
    return (State){wins ? value : state.value, wins ? CONVERT(realint, pixel) : state.pixel};
}

// For pixels in any order.
INLINE State merge(State a, State b) {
    if (!MAXIMUM) return (State){a.value + b.value, a.pixel};
    const realintv wins = (b.value > a.value) | ((b.value == a.value) & (b.pixel < a.pixel)) |
                          (IS_NAN(b.value) & ((a.value == a.value) | (b.pixel > a.pixel)));
    return (State){wins ? b.value : a.value, wins ? b.pixel : a.pixel};
}

INLINE void put(__global T *to, __global int *chosen, int at, int step, uint mask, State state) {
    STORE(T, to + at, step, mask, state.value);
    if (MAXIMUM) WRITE(int, chosen + at, step, mask, CONVERT(int, state.pixel));
}
