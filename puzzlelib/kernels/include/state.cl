// The running state of an operation of reduce.cl.

typedef struct {
    realv slot[SLOTS];
} State;

// The first slots, as many as the operation has. A file may then hold operations of different sizes.
INLINE State state_of(realv first, realv second, realv third) {
    const realv given[3] = {first, second, third};
    State state;
    UNROLL for (int s = 0; s < SLOTS; s++) state.slot[s] = s < 3 ? given[s] : ZERO;
    return state;
}

// An operation that sums each slot. It only has to provide its lift.
#define DEFINE_SUMS(op)                                                                         \
    INLINE State op##_start(void) { return state_of(ZERO, ZERO, ZERO); }                        \
    INLINE State op##_merge(State a, State b) {                                                 \
        UNROLL for (int s = 0; s < SLOTS; s++) a.slot[s] += b.slot[s];                          \
        return a;                                                                               \
    }                                                                                           \
    INLINE void op##_finish(State state, real divisor, realv *results, wholev *position) {      \
        UNROLL for (int s = 0; s < SLOTS; s++) results[s] = state.slot[s] / divisor;            \
    }
