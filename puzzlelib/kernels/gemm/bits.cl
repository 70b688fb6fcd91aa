// On the GPU schedule, what is fetched stays as it is stored. Converting a half at once would make each load
// wait for its data, which should instead arrive during the step's arithmetic.

#if T_IS_NARROW
typedef ushort stored;
typedef ushort4 stored4;
INLINE real widen(stored bits) { return CAT(WIDEN_, T)(bits); }
// One by one, or Mesa takes them through scratch memory.
INLINE float4 widen4(stored4 bits) {
    return (float4)(widen(bits.x), widen(bits.y), widen(bits.z), widen(bits.w));
}

INLINE stored4 narrow4_half(float4 v) {
    stored4 bits;
    vstore_half4(v, 0, (half *)&bits);
    return bits;
}
#define narrow4_bf16(v) convert_ushort4(bf16_bits(v) >> 16)
#define narrow4 CAT(narrow4_, T)
#else
typedef T stored;
typedef CAT(T, 4) stored4;
#define widen(bits) (bits)
#define widen4(bits) CONVERT(real, bits)
#define narrow4(v) (v)
#endif

#define FETCH(p, offset) ((const __global stored *)(p))[(uint)(offset)]
#define FETCH4(p, offset) vload4(0, &FETCH(p, offset))

// For a loader whose cursors are plain numbers.
#define INT_CURSORS(name)      \
    typedef int name##_cursor; \
    INLINE void name##_set(int *to, int cursor) { *to = cursor; }
