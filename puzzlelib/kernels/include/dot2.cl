// The packed dot product of AMD's chips that have no matrix instruction: two products of halves, added to a
// float32 sum in the time of one multiply-add. Each word holds two consecutive k.

#ifndef DOT2_INCLUDED
#define DOT2_INCLUDED

#ifdef MATRIX_STAND_IN
INLINE float dot2(uint a, uint b, float sum) {
    const float2 terms = vload_half2(0, (const half *)&a) * vload_half2(0, (const half *)&b);
    return sum + (terms.x + terms.y);
}
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
INLINE float dot2(uint a, uint b, float sum) {
    return __builtin_amdgcn_fdot2(as_half2(a), as_half2(b), sum, false);
}
#endif

#endif
