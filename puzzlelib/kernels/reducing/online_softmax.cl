// GPU: the maximum of a row and its sum of exp(x − maximum), in one pass over its chunks. Each work-item sums
// relative to its own peak so far, which starts finite, so that −inf needs no case of its own.

#include "cores/row_chunks.cl"

#if REAL_BYTES == 8
#define NO_PEAK (-DBL_MAX)
#else
#define NO_PEAK (-FLT_MAX)
#endif

// Takes in a chunk that is −inf past the row's end. `powers` gets its exp(x − peak), for the new peak.
INLINE void add_powers(real *peak, real *sum, realv *powers, const realv *x, const Rows *rows) {
    realv highest = *peak, sums = ZERO;
    EACH_CACHED(*rows, j) highest = fmax(highest, x[j]);
    const real higher = fmax(fmax(highest.x, highest.y), fmax(highest.z, highest.w));
    EACH_CACHED(*rows, j) sums += powers[j] = exp(x[j] - higher);
    *sum = *sum * exp(*peak - higher) + horizontal_sum(sums);
    *peak = higher;
}

// Of the whole segment. The whole group must call it.
INLINE real highest_peak(real peak, Segment s, __local real *shared) {
    GROUP_ALL_REDUCE(real, PLAIN, fmax, peak, 1 << s.bits, 1, shared);
    return peak;
}
