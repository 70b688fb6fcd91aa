// The gradients of the reductions in reducing/statistics.py, for map.cl.

#ifndef STATISTICS_INCLUDED
#define STATISTICS_INCLUDED

// The mean is relative to the first value. `divisor` is 1/2 for a variance, and else the standard deviation.
INLINE realv spread_backward(realv dy, realv x, realv first, realv mean, realv divisor, realv degrees) {
    return divisor == ZERO ? ZERO : (x - first - mean) * (dy / divisor / degrees);
}

// `rest` is the product of all but the factor of least size, so nothing is divided by 0.
INLINE realv product_backward(realv dy, realv x, realv rest, realv least) {
    return dy * (x == least ? rest : rest * (least / x));
}

// Values of +inf share the gradient. Those of -inf get none, also where there are no others.
INLINE realv log_sum_exp_backward(realv dy, realv x, realv peak, realv sum) {
    return x == (realv)(-INFINITY) ? ZERO : (x == peak ? dy : dy * exp(x - peak)) / sum;
}

#endif
