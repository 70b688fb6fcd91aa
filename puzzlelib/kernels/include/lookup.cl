// Loads from a different place for each component.

// Component i is p[offsets[i]], or 0 if that offset is negative.
INLINE realv look_up(const __global T *p, intv offsets) {
#if FLOATING && REAL_BYTES == 4 && !T_IS_NARROW && VEC_SIZE == 16 && defined(MASK_OF)
    return __builtin_ia32_gathersiv16sf(ZERO, (const void *)(size_t)p, offsets, MASK_OF(offsets >= 0), 4);
#elif FLOATING && REAL_BYTES == 4 && !T_IS_NARROW && VEC_SIZE == 8 && defined(MASK_OF)
    return __builtin_ia32_gatherd_ps256(ZERO, (const float *)(size_t)p, offsets, as_float8(offsets >= 0), 4);
#else
    int at[VEC_SIZE];
    real each[VEC_SIZE];
    VSTORE(offsets, at);
    EACH_COMPONENT(i) each[i] = at[i] >= 0 ? GET(p + at[i]) : 0;
    return VLOAD(each);
#endif
}
