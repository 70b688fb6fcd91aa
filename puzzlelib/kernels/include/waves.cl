// Replaces sin and cos. PoCL 3.0's vector forms let a huge argument spoil a tiny one in another component.

#ifndef WAVES_INCLUDED
#define WAVES_INCLUDED

INLINE realv wave_by_components(realv x, bool is_cosine) {
    real each[VEC_SIZE];
    VSTORE(x, each);
    EACH_COMPONENT(i) each[i] = is_cosine ? cos(each[i]) : sin(each[i]);
    return VLOAD(each);
}

#if !GPU && NATIVE && REAL_BYTES == 4 && defined(cl_khr_fp64)
// Doubles have the digits to take whole half turns off a float that is not huge.
INLINE realv wave(realv x, bool is_cosine) {
    typedef VECTOR(double) doublev;
    if (mask_where(fabs(x) < 0x1p20f) != FULL_MASK) return wave_by_components(x, is_cosine);
    const double rounder = 0x1.8p52, phase = is_cosine ? 0.5 : 0;
    const doublev angle = CONVERT(double, x), rounded = (angle * M_1_PI + phase) + rounder;
    const doublev half_turns = (rounded - rounder) - phase;
    const doublev rest = (angle - half_turns * 0x1.921fb544p1) - half_turns * 0x1.0b4611a626331p-33;  // pi
    doublev taylor = 1;
    UNROLL for (int n = 14; n > 0; n -= 2) taylor = 1 - taylor * (rest * rest * (1.0 / (n * (n + 1))));
    const VECTOR(ulong) sign = REINTERPRET(ulong, rounded) << 63;
    return CONVERT(float, REINTERPRET(double, REINTERPRET(ulong, taylor * rest) ^ sign));
}
#else
#define wave wave_by_components
#endif

#undef sin
#undef cos
#define sin(x) wave(x, false)
#define cos(x) wave(x, true)

#endif
