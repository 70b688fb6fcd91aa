// Vectors of VEC_SIZE elements, so that one kernel text serves both schedules. With VEC_SIZE 1 they are
// scalars: write `condition ? a : b` and combine conditions with & and |, which means the same for both.

#if VEC_SIZE == 1
#define VECTOR(type) type
#define VLOAD(p) (*(p))
#define VSTORE(v, p) (*(p) = (v))
#define COMPONENT 0
#else
#define VECTOR(type) CAT(type, VEC_SIZE)
#if NATIVE
#define DEFINE_MOVES_IN(space, type)                                                  \
    INLINE __attribute__((overloadable)) VECTOR(type) VLOAD(const space type *p) {    \
        return *(const space unaligned_##type *)p;                                    \
    }                                                                                 \
    INLINE __attribute__((overloadable)) void VSTORE(VECTOR(type) v, space type *p) { \
        *(space unaligned_##type *)p = v;                                             \
    }
#define DEFINE_MOVES(type)                                                                          \
    typedef VECTOR(type) __attribute__((aligned(sizeof(type)), may_alias)) unaligned_##type;        \
    DEFINE_MOVES_IN(__global, type) DEFINE_MOVES_IN(__local, type) DEFINE_MOVES_IN(__private, type)
DEFINE_MOVES(char) DEFINE_MOVES(uchar) DEFINE_MOVES(int) DEFINE_MOVES(uint) DEFINE_MOVES(long)
DEFINE_MOVES(float)
#ifdef cl_khr_fp64
DEFINE_MOVES(double)
#endif
#else
#define VLOAD(p) CAT(vload, VEC_SIZE)(0, p)
#define VSTORE(v, p) CAT(vstore, VEC_SIZE)(v, 0, p)
#endif
#endif

#if VEC_SIZE == 4
#define COMPONENT ((int4)(0, 1, 2, 3))
#elif VEC_SIZE == 8
#define COMPONENT ((int8)(0, 1, 2, 3, 4, 5, 6, 7))
#elif VEC_SIZE == 16
#define COMPONENT ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
#endif

// The integer type as wide as `real`. Comparing realv gives a realintv, and only that selects one.
#if REAL_BYTES == 8
#define realint long
#else
#define realint int
#endif

typedef VECTOR(real) realv;
typedef VECTOR(realint) realintv;
typedef VECTOR(int) intv;
typedef VECTOR(uint) uintv;

#define CONVERT(type, v) CAT(convert_, VECTOR(type))(v)
#define REINTERPRET(type, v) CAT(as_, VECTOR(type))(v)
#define ZERO ((realv)(0))
#define ONE ((realv)(1))
#if FLOATING
#define IS_NAN(x) ((x) != (x))
// By its bits, since Mesa takes 0 * x and x - x for 0, and isfinite may be a call on a CPU.
#define EXPONENT_BITS ((realint)(REAL_BYTES == 8 ? 0x7ff0000000000000 : 0x7f800000))
#define IS_FINITE(x) ((REINTERPRET(realint, x) & EXPONENT_BITS) != EXPONENT_BITS)
#else
#define IS_NAN(x) ((realintv)(0))
#define IS_FINITE(x) ((realintv)(-1))
#endif

// A mask is a set of components: a uint with a bit for each.
#define FULL_MASK ((1u << VEC_SIZE) - 1)

INLINE uint prefix_mask(int count) {
    return count >= VEC_SIZE ? FULL_MASK : count > 0 ? (1u << count) - 1 : 0;
}

// The components i with begin <= first + i < end.
INLINE uint range_mask(int first, int begin, int end) {
    return prefix_mask(end - first) & ~prefix_mask(begin - first);
}

INLINE realintv is_in(uint mask) { return CONVERT(realint, ((intv)(mask) & ((intv)(1) << COMPONENT)) != 0); }

// x86 can load and store a set of 4-byte components in one instruction, without touching the others.
#if VEC_SIZE == 16 && defined(__AVX512DQ__)
#define MASKED_LOAD(p, mask) __builtin_ia32_loadups512_mask((const float *)(size_t)(p), (float16)(0), mask)
#define MASKED_STORE(p, mask, v) __builtin_ia32_storeups512_mask((float *)(size_t)(p), v, mask)
#define MASK_OF(condition) __builtin_ia32_cvtd2mask512(condition)
#define DOUBLED(half_vector) (half_vector).s0011223344556677
#define MASKS_ARE_FREE
#elif VEC_SIZE == 8 && defined(__AVX2__)
#define SIGN_MASK(mask) ((int8)(mask) << (31 - COMPONENT))
#define MASKED_LOAD(p, mask) __builtin_ia32_maskloadps256((const void *)(size_t)(p), SIGN_MASK(mask))
#define MASKED_STORE(p, mask, v) __builtin_ia32_maskstoreps256((void *)(size_t)(p), SIGN_MASK(mask), v)
#define MASK_OF(condition) __builtin_ia32_movmskps256(as_float8(condition))
#define DOUBLED(half_vector) (half_vector).s00112233
#endif

#if VEC_SIZE == 16 && defined(__AVX512BW__) && defined(__AVX512VL__)
#define SHORT_MASKS
#define ANY(p) ((void *)(size_t)(p))
#endif

// A GPU keeps a private array in registers only if every index is a constant. A CPU prefers short code.
#if GPU
#define EACH_COMPONENT(i) UNROLL for (int i = 0; i < VEC_SIZE; i++)
#else
#define EACH_COMPONENT(i) NO_UNROLL for (int i = 0; i < VEC_SIZE; i++)
#endif

INLINE uint mask_where(intv condition) {
#ifdef MASK_OF
    return MASK_OF(condition);
#else
    int each[VEC_SIZE];
    VSTORE(condition, each);
    uint mask = 0;
    UNROLL for (int i = 0; i < VEC_SIZE; i++) mask |= (each[i] ? 1u : 0u) << i;
    return mask;
#endif
}

INLINE real horizontal_sum(realv v) {
#if VEC_SIZE > 1
    UNROLL for (int width = VEC_SIZE; width > 1; width >>= 1)
        v = (realv)(v.even, v.even) + (realv)(v.odd, v.odd);
    return v.s0;
#else
    return v;
#endif
}

// A hint, which may point anywhere.
#if !GPU && NATIVE
#define PREFETCH(p) __builtin_prefetch((const void *)(size_t)(p))
#else
#define PREFETCH(p) (void)0
#endif

// A processor's own prefetcher falls behind a loop that also computes, which then runs at half the speed of
// memory. So each access to neighbouring elements asks for those that follow, unless READS_AHEAD is 0.
#ifndef READS_AHEAD
#define READS_AHEAD 1
#endif
#ifndef AHEAD_BYTES
#define AHEAD_BYTES 2048
#endif
#define STREAM_AHEAD(p, step)                                                                         \
    UNROLL for (int line = 0; line < 2; line++)                                                       \
        if (READS_AHEAD && (step == 1 || step == 2) && 64 * line < (int)sizeof(*p) * step * VEC_SIZE) \
            PREFETCH((size_t)p + AHEAD_BYTES + 64 * line)

INLINE intv divmod_vector(intv *n, Divisor d) {
    uintv high = CONVERT(uint, (CONVERT(ulong, REINTERPRET(uint, *n)) * (ulong)d.magic) >> 32);
    intv rest = REINTERPRET(int, (high + REINTERPRET(uint, *n)) >> (uint)d.shift),
        digits = *n - rest * d.value;
    *n = rest;
    return digits;
}

// Memory access, for every storage type:
//   READ(type, p, step, mask)      component i is p[i * step], or 0 if it is not in `mask`
//   WRITE(type, p, step, mask, v)  the reverse
// Elements outside `mask` are never touched. LOAD and STORE are the same with a conversion from and to real.
// In a hot loop, make `step` a constant: only its own case is then compiled.

#define READ(type, p, step, mask) CAT(read_, type)(p, step, mask)
#define WRITE(type, p, step, mask, v) CAT(write_, type)(p, step, mask, v)
#define LOAD(type, p, step, mask) CONVERT(real, READ(type, p, step, mask))
#define STORE(type, p, step, mask, v) CAT(store_, type)(p, step, mask, v)

#ifdef MASKED_LOAD
// Moves bit i of a byte to bit 2i.
INLINE uint spread(uint bits) {
#if defined(__AVX512F__) && defined(__BMI2__)  // on older processors of AMD it is slow
    return __builtin_ia32_pdep_si(bits, 0x5555);
#endif
    bits = (bits | bits << 4) & 0x0f0f;
    bits = (bits | bits << 2) & 0x3333;
    return (bits | bits << 1) & 0x5555;
}
#define LOW_MASK(mask) spread(mask & (FULL_MASK >> VEC_SIZE / 2))
#define HIGH_MASK(mask) spread(mask >> VEC_SIZE / 2)
#define READ_MASKED(type)                                                 \
    if (step == 1) return REINTERPRET(type, MASKED_LOAD(p, mask));        \
    if (step == 2) {                                                      \
        VECTOR(float) low = MASKED_LOAD(p, LOW_MASK(mask));               \
        VECTOR(float) high = MASKED_LOAD(p + VEC_SIZE, HIGH_MASK(mask));  \
        return REINTERPRET(type, ((VECTOR(float))(low.even, high.even))); \
    }
#define WRITE_MASKED(type)                                             \
    VECTOR(float) bits = REINTERPRET(float, v);                        \
    if (step == 1) {                                                   \
        MASKED_STORE(p, mask, bits);                                   \
        return;                                                        \
    }                                                                  \
    if (step == 2) {                                                   \
        MASKED_STORE(p, LOW_MASK(mask), DOUBLED(bits.lo));             \
        MASKED_STORE(p + VEC_SIZE, HIGH_MASK(mask), DOUBLED(bits.hi)); \
        return;                                                        \
    }
#else
#define READ_MASKED(type)
#define WRITE_MASKED(type)
#endif
#define NOT_MASKED(type)

#ifdef SHORT_MASKS
#define READ_BYTES(type) \
    if (step == 1) return REINTERPRET(type, __builtin_ia32_loaddquqi128_mask(ANY(p), (char16)(0), mask));
#define WRITE_BYTES(type) \
    if (step == 1) return __builtin_ia32_storedquqi128_mask(ANY(p), as_char16(v), mask);
#else
#define READ_BYTES(type)
#define WRITE_BYTES(type)
#endif

#ifdef MASKS_ARE_FREE
#define IS_FULL(type) (sizeof(type) != 4 && step == 1 && mask == FULL_MASK)
#else
#define IS_FULL(type) (step == 1 && mask == FULL_MASK)
#endif

#define DEFINE_ACCESS(type, read_masked, write_masked)                                \
    INLINE VECTOR(type) read_##type(const __global type *p, int step, uint mask) {    \
        STREAM_AHEAD(p, step);                                                        \
        if (IS_FULL(type)) return VLOAD(p);                                           \
        read_masked(type)                                                             \
        type each[VEC_SIZE];                                                          \
        EACH_COMPONENT(i) each[i] = mask >> i & 1 ? p[i * step] : 0;                  \
        return VLOAD(each);                                                           \
    }                                                                                 \
    INLINE void write_##type(__global type *p, int step, uint mask, VECTOR(type) v) { \
        STREAM_AHEAD(p, step);                                                        \
        if (IS_FULL(type)) {                                                          \
            VSTORE(v, p);                                                             \
            return;                                                                   \
        }                                                                             \
        write_masked(type)                                                            \
        type each[VEC_SIZE];                                                          \
        VSTORE(v, each);                                                              \
        EACH_COMPONENT(i) if (mask >> i & 1) p[i * step] = each[i];                   \
    }                                                                                 \
    INLINE void store_##type(__global type *p, int step, uint mask, realv v) {        \
        write_##type(p, step, mask, CONVERT(type, v));                                \
    }

DEFINE_ACCESS(float, READ_MASKED, WRITE_MASKED)
DEFINE_ACCESS(int, READ_MASKED, WRITE_MASKED)
DEFINE_ACCESS(long, NOT_MASKED, NOT_MASKED)
DEFINE_ACCESS(char, READ_BYTES, WRITE_BYTES)
DEFINE_ACCESS(uchar, READ_BYTES, WRITE_BYTES)
#ifdef cl_khr_fp64
DEFINE_ACCESS(double, NOT_MASKED, NOT_MASKED)
#endif

#define read_flag read_uchar
INLINE void store_flag(__global flag *p, int step, uint mask, realv v) {
    write_uchar(p, step, mask, CONVERT(uchar, v != ZERO) & (uchar)1);
}

#include "include/halves.cl"

// Where all work-items have one address, Mesa 26's CPU device reads it even in a branch that none takes.
#ifdef LLVMPIPE
#define GUARDED(p) ((p) + (get_local_id(0) & UNSEEN_ZERO))
#else
#define GUARDED(p) (p)
#endif

// One element of the storage type T.
#if T_IS_NARROW
#define GET(p) CAT(GET_, T)(GUARDED(p))
#define PUT(p, value) CAT(PUT_, T)(p, value)
#define AS_STORED(v) CAT(rounded_to_, T)(v)
#else
#define AS_STORED(v) (v)
#define GET(p) (*GUARDED(p))
#define PUT(p, value) (*(p) = (value))
#endif
