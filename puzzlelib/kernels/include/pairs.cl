// Two floats, rounded to T, which is half or bf16, in one word. The first is in its low bits.

#ifndef PAIRS_INCLUDED
#define PAIRS_INCLUDED

#if defined(NVIDIA_MATRIX) && !defined(MATRIX_STAND_IN)
#define PAIR_TYPE_half "f16x2"
#define PAIR_TYPE_bf16 "bf16x2"
INLINE uint narrow_pair(float low, float high) {
    uint pair;
    __asm__("cvt.rn." CAT(PAIR_TYPE_, T) ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
#else
INLINE ushort narrow_to_half(float value) {
    // or PoCL takes what only a call has written for the same in all work-items
    ushort bits = as_uint(value);
    vstore_half(value, 0, (half *)&bits);
    return bits;
}
INLINE ushort narrow_to_bf16(float value) {
    uint bits[VEC_SIZE];
    VSTORE(bf16_bits((VECTOR(float))(value)), bits);
    return bits[0] >> 16;
}
INLINE uint narrow_pair(float low, float high) {
    return as_uint((ushort2)(CAT(narrow_to_, T)(low), CAT(narrow_to_, T)(high)));
}
#endif

#endif
