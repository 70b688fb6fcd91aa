// Functions on the small ranges that softmax and the logistic function need.

#ifndef DECAY_INCLUDED
#define DECAY_INCLUDED

// exp(x) for x <= 0.
#if GPU || !NATIVE || REAL_BYTES == 8
INLINE realv decay(realv x) { return exp(x); }
#else
// A CPU runtime's exp is a call that also serves overflow and subnormals. This is within 3 units in the last
// place. It is 0 below -69, so that products of its results are not subnormal either, which is slow.
INLINE realv decay(realv x) {
    const float rounder = 0x1.8p23f + 127;  // leaves the biased exponent of the result in the low bits
    const realv rounded = x * M_LOG2E_F + rounder, halvings = rounder - rounded;
    const realv r = (x + halvings * 0.693359375f) - halvings * 2.12194440e-4f;  // log 2, in two parts
    const realv high_terms = 1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720)));
    const realv power = REINTERPRET(float, REINTERPRET(uint, rounded) << 23);
    return x < -69.f ? ZERO : power * (ONE + r * (ONE + r * (0.5f + r * high_terms)));
}
#endif

// log(1 + x) for x in [0, 1], by the series of 2 atanh(x / (2 + x)). The built-in is several times slower.
INLINE realv log_one_plus(realv x) {
    const realv z = x / (2 + x), square = z * z;
    realv sum = ZERO;
    UNROLL for (int odd = REAL_BYTES == 8 ? 33 : 13; odd > 0; odd -= 2) sum = sum * square + (real)2 / odd;
    return sum * z;
}

#endif
