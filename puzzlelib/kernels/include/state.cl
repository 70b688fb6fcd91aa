// The running state of an operation of reduce.cl: SLOTS vectors, such as a maximum and a sum.

#include "include/division.cl"

typedef struct {
    realv slot[SLOTS];
} State;

#define STATE_FIELDS(X, a, b) EACH(s, SLOTS) X(a.slot[s], b.slot[s]);

INLINE void set_state(State *to, State state) { EACH(s, SLOTS) to->slot[s] = state.slot[s]; }

// The first slots, as many as the operation has. A file may then hold operations of different sizes.
INLINE State state_of(realv first, realv second, realv third) {
    State state;
    EACH(s, SLOTS) state.slot[s] = s == 0 ? first : s == 1 ? second : s == 2 ? third : ZERO;
    return state;
}

// An operation that sums each slot. It only has to provide its transform.
#define DEFINE_SUMS(op)                                                                      \
    INLINE State op##_start(void) { return state_of(ZERO, ZERO, ZERO); }                     \
    INLINE State op##_merge(State a, State b) {                                              \
        State both;                                                                          \
        EACH(s, SLOTS) both.slot[s] = a.slot[s] + b.slot[s];                                 \
        return both;                                                                         \
    }                                                                                        \
    INLINE void op##_finish(State state, real divisor, realv *results, realintv *position) { \
        UNROLL for (int s = 0; s < SLOTS; s++) results[s] = state.slot[s] / divisor;         \
    }

#define REALINT_MAX ((realintv)(REAL_BYTES == 8 ? (realint)LONG_MAX : (realint)INT_MAX))
#if FLOATING
#define HIGHEST ((realv)(INFINITY))
#else
#define HIGHEST REALINT_MAX
#endif

enum { REDUCE_SUM, REDUCE_MEAN, REDUCE_MAXIMUM, REDUCE_MINIMUM, REDUCE_ANY, REDUCE_ALL };

INLINE realv start_reducer(int reducer) {
    if (reducer == REDUCE_MAXIMUM) return -HIGHEST - ONE;
    return reducer == REDUCE_MINIMUM ? HIGHEST : reducer == REDUCE_ALL ? ONE : ZERO;
}

// NaN beats every number, and counts as true.
INLINE realv merge_reducer(int reducer, realv a, realv b) {
    if (reducer == REDUCE_MAXIMUM) return ((a > b) | IS_NAN(a)) ? a : b;
    if (reducer == REDUCE_MINIMUM) return ((a < b) | IS_NAN(a)) ? a : b;
    if (reducer == REDUCE_ANY) return a != ZERO ? a : b;
    if (reducer == REDUCE_ALL) return a != ZERO ? b : a;
    return a + b;
}

// The same with a reducer for each slot, which REDUCERS lists.
#define EACH_REDUCER(s) const int reducers[] = {REDUCERS}; EACH(s, SLOTS)
#define DEFINE_REDUCERS(op)                                                                             \
    INLINE State op##_start(void) {                                                                     \
        State state;                                                                                    \
        EACH_REDUCER(s) state.slot[s] = start_reducer(reducers[s]);                                     \
        return state;                                                                                   \
    }                                                                                                   \
    INLINE State op##_merge(State a, State b) {                                                         \
        State both;                                                                                     \
        EACH_REDUCER(s) both.slot[s] = merge_reducer(reducers[s], a.slot[s], b.slot[s]);                \
        return both;                                                                                    \
    }                                                                                                   \
    INLINE void op##_finish(State state, real count, realv *results, realintv *position) {              \
        EACH_REDUCER(s) results[s] =                                                                    \
            reducers[s] == REDUCE_MEAN ? rounded_divide(state.slot[s], (realv)(count)) : state.slot[s]; \
    }
