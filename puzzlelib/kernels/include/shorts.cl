// int16 and bfloat16 in memory. Only programs that name one of them have this text.

#if NATIVE && VEC_SIZE > 1
DEFINE_MOVES(short)
#endif
#ifdef SHORT_MASKS
#define READ_SHORTS(type) if (step == 1) return __builtin_ia32_loaddquhi256_mask(ANY(p), (short16)(0), mask);
#define WRITE_SHORTS(type) if (step == 1) return __builtin_ia32_storedquhi256_mask(ANY(p), v, mask);
#else
#define READ_SHORTS(type)
#define WRITE_SHORTS(type)
#endif
DEFINE_ACCESS(short, READ_SHORTS, WRITE_SHORTS)

// A struct, so that arithmetic on its bits does not compile.
typedef struct {
    ushort bits;
} bf16;

INLINE VECTOR(float) read_bf16(const __global bf16 *p, int step, uint mask) {
    return REINTERPRET(float, CONVERT(uint, read_short((const __global short *)p, step, mask)) << 16);
}

INLINE void store_bf16(__global bf16 *p, int step, uint mask, realv v) {
    const intv bits = REINTERPRET(int, bf16_bits(through_float(v)));
    write_short((__global short *)p, step, mask, CONVERT(short, bits >> 16));
}

#define WIDEN_bf16(bits) as_float((uint)(bits) << 16)
#define GET_bf16(p) WIDEN_bf16((p)->bits)
#define PUT_bf16(p, value) store_bf16(p, 1, 1, (realv)(value))
