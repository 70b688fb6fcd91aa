// The instructions behind matrix.cl. Each is refused on another chip, where a compiler may abort on it.

#define DECLARE_EXCHANGE(name) __local uint *const name = 0
#define EACH_FRAGMENT EACH

#if defined(NVIDIA_MATRIX)
INLINE uint4 load_matrices(const __local uint4 *chunk, __local uint *exchange) {
    uint x, y, z, w;
    __asm__ __volatile__("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                         : "r"((uint)(size_t)chunk)
                         : "memory");
    return (uint4)(x, y, z, w);
}

#define OPERANDS_half "f16.f16"
#define OPERANDS_bf16 "bf16.bf16"

INLINE float4 multiply_m16n8k16(uint4 a, uint2 b, float4 sums) {
    float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
    __asm__ __volatile__("mma.sync.aligned.m16n8k16.row.col.f32." CAT(OPERANDS_, T) ".f32 "
                         "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                         : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                         : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return (float4)(x, y, z, w);
}

#define MULTIPLY_half(a, b, c) (Sums)(multiply_m16n8k16(a, b.lo, c.lo), multiply_m16n8k16(a, b.hi, c.hi))
#define MULTIPLY_bf16 MULTIPLY_half
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#if defined(RDNA3_MATRIX) && defined(__GFX11__)
#define MULTIPLY_half(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(a), as_half16(b), c)
#define MULTIPLY_bf16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(a), as_short16(b), c)
#elif defined(RDNA4_MATRIX) && \
    (defined(__GFX12__) || defined(__gfx1170__) || defined(__gfx1171__) || defined(__gfx1172__))
#define MULTIPLY_half(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(a), as_half8(b), c)
#define MULTIPLY_bf16(a, b, c) \
    __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(a), as_short8(b), c)
#elif defined(CDNA_MATRIX) && (defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx940__) || \
                               defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__))
#define MULTIPLY_half(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(as_half4(a), as_half4(b), c, 0, 0, 0)
#ifdef __gfx908__  // takes one word at a time. A and B agree on which k those are, and that is enough
#define MULTIPLY_WORDS(a, b, c) __builtin_amdgcn_mfma_f32_16x16x8bf16(as_short2(a), as_short2(b), c, 0, 0, 0)
#define MULTIPLY_bf16(a, b, c) MULTIPLY_WORDS(a.y, b.y, MULTIPLY_WORDS(a.x, b.x, c))
#else
#define MULTIPLY_bf16(a, b, c) \
    __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(as_short4(a), as_short4(b), c, 0, 0, 0)
#endif
#else
#error "this chip does not have that matrix instruction"
#endif
#endif

INLINE Sums multiply_fragments(Fragment a, Fragment b, Sums sums, __local uint *exchange) {
    return CAT(MULTIPLY_, T)(a, b, sums);
}
