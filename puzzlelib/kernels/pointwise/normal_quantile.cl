// For map.cl: the inverse of the normal distribution function, for a share between 0 and 1.

#ifndef NORMAL_QUANTILE_INCLUDED
#define NORMAL_QUANTILE_INCLUDED

#include "pointwise/functions.cl"

// Abramowitz and Stegun's 26.2.23 gives three digits of the distance from 0, and each of Halley's steps
// triples those. It works on the smaller tail, where erfc keeps its relative precision.
INLINE realv normal_quantile(realv share) {
    const realv tail = share < ONE / 2 ? share : ONE - share, t = sqrt(-2 * log(tail));
    realv x = t - (2.515517f + t * (0.802853f + t * 0.010328f)) /
                      (ONE + t * (1.432788f + t * (0.189269f + t * 0.001308f)));
    UNROLL for (int turn = 0; turn < REAL_BYTES / 4; turn++) {
        const realv newton = (erfc(x * ROOT_OF_HALF) / 2 - tail) * exp(x * x / 2) / NORMAL_PEAK;
        x += newton / (ONE - x * newton / 2);
    }
    return share < ONE / 2 ? -x : x;
}

#endif
