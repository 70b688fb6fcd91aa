// Linear combinations and outer products for map.cl. A factor of 0 leaves out what it scales, even NaN.

INLINE realv scaled(realv x, realv factor) { return factor == ZERO ? ZERO : factor * x; }

INLINE realv combine_two(realv x, realv y, realv a, realv b) { return scaled(x, a) + scaled(y, b); }

INLINE realv combine_three(realv x, realv y, realv z, realv a, realv b, realv c) {
    return combine_two(x, y, a, b) + scaled(z, c);
}

INLINE realv scaled_product(realv x, realv y, realv alpha) { return alpha * x * y; }

INLINE realv add_scaled_product(realv x, realv y, realv out, realv alpha, realv beta) {
    return scaled_product(x, y, alpha) + beta * out;
}
