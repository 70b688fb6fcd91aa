// The running state of an operation of reduce.cl.

#include "include/division.cl"

typedef struct {
    realv slot[SLOTS];
} State;

INLINE void set_state(State *to, State state) { EACH(s, SLOTS) to->slot[s] = state.slot[s]; }

// The first slots, as many as the operation has. A file may then hold operations of different sizes.
INLINE State state_of(realv first, realv second, realv third) {
    State state;
    EACH(s, SLOTS) state.slot[s] = s == 0 ? first : s == 1 ? second : s == 2 ? third : ZERO;
    return state;
}

// An operation that sums each slot. It only has to provide its lift.
#define DEFINE_SUMS(op)                                                                         \
    INLINE State op##_start(void) { return state_of(ZERO, ZERO, ZERO); }                        \
    INLINE State op##_merge(State a, State b) {                                                 \
        State both;                                                                             \
        EACH(s, SLOTS) both.slot[s] = a.slot[s] + b.slot[s];                                    \
        return both;                                                                            \
    }                                                                                           \
    INLINE void op##_finish(State state, real divisor, realv *results, wholev *position) {      \
        UNROLL for (int s = 0; s < SLOTS; s++) results[s] = state.slot[s] / divisor;            \
    }

#define WHOLE_MAX ((wholev)(REAL_BYTES == 8 ? (whole)LONG_MAX : (whole)INT_MAX))
#if FLOATING
#define HIGHEST ((realv)(INFINITY))
#else
#define HIGHEST WHOLE_MAX
#endif

enum { FOLD_SUM, FOLD_MEAN, FOLD_MAXIMUM, FOLD_MINIMUM, FOLD_ANY, FOLD_ALL };

INLINE realv start_fold(int fold) {
    if (fold == FOLD_MAXIMUM) return -HIGHEST - ONE;
    return fold == FOLD_MINIMUM ? HIGHEST : fold == FOLD_ALL ? ONE : ZERO;
}

// NaN beats every number, and counts as true.
INLINE realv merge_fold(int fold, realv a, realv b) {
    if (fold == FOLD_MAXIMUM) return ((a > b) | IS_NAN(a)) ? a : b;
    if (fold == FOLD_MINIMUM) return ((a < b) | IS_NAN(a)) ? a : b;
    if (fold == FOLD_ANY) return a != ZERO ? a : b;
    if (fold == FOLD_ALL) return a != ZERO ? b : a;
    return a + b;
}

// The same with a fold for each slot, which FOLDS lists.
#define EACH_FOLD(s) const int folds[] = {FOLDS}; EACH(s, SLOTS)
#define DEFINE_FOLDS(op)                                                                        \
    INLINE State op##_start(void) {                                                             \
        State state;                                                                            \
        EACH_FOLD(s) state.slot[s] = start_fold(folds[s]);                                      \
        return state;                                                                           \
    }                                                                                           \
    INLINE State op##_merge(State a, State b) {                                                 \
        State both;                                                                             \
        EACH_FOLD(s) both.slot[s] = merge_fold(folds[s], a.slot[s], b.slot[s]);                 \
        return both;                                                                            \
    }                                                                                           \
    INLINE void op##_finish(State state, real count, realv *results, wholev *position) {        \
        EACH_FOLD(s) results[s] =                                                               \
            folds[s] == FOLD_MEAN ? rounded_divide(state.slot[s], (realv)(count)) : state.slot[s]; \
    }
