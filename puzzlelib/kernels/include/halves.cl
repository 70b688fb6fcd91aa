// half and bfloat16 are storage types, which need no extension.

// x86 converts whole vectors. Only AVX-512 has masked access to them.
#if NATIVE && defined(__F16C__) && defined(__AVX2__) && !GPU && REAL_BYTES == 4 && FLOATING && VEC_SIZE >= 8
typedef VECTOR(ushort) __attribute__((aligned(2), may_alias)) halvesv;

INLINE float8 widen_eight(ushort8 bits) {
    float8 v;
    __asm__("vcvtph2ps %1, %0" : "=x"(v) : "x"(bits));
    return v;
}

INLINE ushort8 narrow_eight(float8 v) { return as_ushort8(__builtin_ia32_vcvtps2ph256(v, 0)); }

#if VEC_SIZE == 8
#define WIDENED widen_eight
#define NARROWED narrow_eight
#elif !defined(__AVX512F__)
#define WIDENED(bits) ((float16)(widen_eight((bits).lo), widen_eight((bits).hi)))
#define NARROWED(v) ((ushort16)(narrow_eight((v).lo), narrow_eight((v).hi)))
#else
INLINE float16 WIDENED(ushort16 bits) {
    float16 v;
    __asm__("vcvtph2ps %1, %0" : "=v"(v) : "v"(bits));
    return v;
}
#define NARROWED(v) as_ushort16(__builtin_ia32_vcvtps2ph512_mask(v, 0, (short16)(0), 0xffff))
#endif

INLINE realv read_half(const __global half *p, int step, uint mask) {
    const __global ushort *bits = (const __global ushort *)p;
    STREAM_AHEAD(bits, step);
#ifdef SHORT_MASKS
    if (step == 1) return WIDENED(as_ushort16(__builtin_ia32_loaddquhi256_mask(ANY(p), (short16)(0), mask)));
#endif
    if (step == 1 && mask == FULL_MASK) return WIDENED(*(const __global halvesv *)bits);
    if (!mask) return ZERO;
    // A page that holds one of the components can be read as a whole. What else it holds is dropped.
    if ((step == 1 || step == 2) && (size_t)p % 4096 <= 4096 - step * sizeof(halvesv)) {
        const __global halvesv *vectors = (const __global halvesv *)bits;
        const realv low = WIDENED(vectors[0]), high = WIDENED(vectors[step - 1]);
        return is_in(mask) ? step == 1 ? low : (realv)(low.even, high.even) : ZERO;
    }
    ushort each[VEC_SIZE];
    EACH_COMPONENT(i) each[i] = mask >> i & 1 ? bits[i * step] : 0;
    return WIDENED(*(halvesv *)each);
}

INLINE void store_half(__global half *p, int step, uint mask, realv v) {
    __global ushort *bits = (__global ushort *)p;
    STREAM_AHEAD(bits, step);
#ifdef SHORT_MASKS
    if (step == 1) return __builtin_ia32_storedquhi256_mask(ANY(p), as_short16(NARROWED(v)), mask);
#endif
    if (step == 1 && mask == FULL_MASK) {
        *(__global halvesv *)bits = NARROWED(v);
        return;
    }
    ushort each[VEC_SIZE];
    *(halvesv *)each = NARROWED(v);
    NO_UNROLL for (; mask; mask &= mask - 1) bits[LOWEST_BIT(mask) * step] = each[LOWEST_BIT(mask)];
}

INLINE realv rounded_to_half(realv v) { return WIDENED(NARROWED(v)); }

#define GET_half(p) widen_eight((ushort8)(*(const __global ushort *)(p))).s0
#else
INLINE VECTOR(float) read_half(const __global half *p, int step, uint mask) {
    STREAM_AHEAD((const __global ushort *)p, step);
#if VEC_SIZE > 1
    if (step == 1 && mask == FULL_MASK) return CAT(vload_half, VEC_SIZE)(0, p);
#endif
    float each[VEC_SIZE];
    EACH_COMPONENT(i) each[i] = mask >> i & 1 ? vload_half(0, p + i * step) : 0;
    return VLOAD(each);
}

#if FLOATING
#define unrounded real  // going from double through float would round twice
#else
#define unrounded float
#endif

INLINE void store_half(__global half *p, int step, uint mask, realv v) {
    STREAM_AHEAD((const __global ushort *)p, step);
#if VEC_SIZE > 1
    if (step == 1 && mask == FULL_MASK) {
        CAT(vstore_half, VEC_SIZE)(CONVERT(unrounded, v), 0, p);
        return;
    }
#endif
    unrounded each[VEC_SIZE];
    VSTORE(CONVERT(unrounded, v), each);
    EACH_COMPONENT(i) if (mask >> i & 1) vstore_half(each[i], 0, p + i * step);
}

#if FLOATING
INLINE realv rounded_to_half(realv v) {
    real each[VEC_SIZE];
    VSTORE(v, each);
    EACH_COMPONENT(i) {
        ushort bits;
        vstore_half(each[i], 0, (half *)&bits);
        bits |= UNSEEN_ZERO;  // or Mesa 26 cancels the two conversions
        each[i] = vload_half(0, (const half *)&bits);
    }
    return VLOAD(each);
}
#endif

#define GET_half(p) vload_half(0, p)
#endif

#define PUT_half(p, value) vstore_half(value, 0, p)
#define WIDEN_half(bits) vload_half(0, (const half *)&(bits))

// bfloat16 is the upper half of a float32. Ties go to even, and NaN stays NaN. The lower half is rubbish.
// It takes few operations, since epilogues repeat it and Mesa unrolls only short loops.
INLINE uintv bf16_bits(VECTOR(float) v) {
    const uintv bits = REINTERPRET(uint, v);
    return v != v ? (uintv)(0x7fc00000u) : bits + 0x7fffu + (bits >> 16 & 1u);
}

// On the way to bfloat16. Rounding a double twice is harmless if the first time goes to the odd neighbour.
INLINE VECTOR(float) through_float(realv v) {
#if FLOATING && REAL_BYTES == 8
    uintv bits = REINTERPRET(uint, CONVERT(float, v));
    const realv back = CONVERT(real, REINTERPRET(float, bits));
    bits = CONVERT(int, fabs(back) > fabs(v)) ? bits - 1 : bits;
    return REINTERPRET(float, CONVERT(int, back != v) ? bits | 1 : bits);
#else
    return CONVERT(float, v);
#endif
}

#define rounded_to_bf16(v) CONVERT(real, REINTERPRET(float, bf16_bits(through_float(v)) & 0xffff0000u))
