// GPU: accesses of 1, 4 or 8 elements, and the words that fetches become on their way to local memory.

// NVIDIA's compiler makes a load of each element unless a pointer promises alignment, and a Tensor may start
// anywhere. A loader's width divides its strides, so one test of its start serves all fetches.
#if defined(__AMDGCN__) || defined(RUSTICL)
#define IS_ALIGNED(p, width) true
#define FETCH_VECTOR(width, p) CAT(vload, width)(0, (const __global stored *)(p))
#define LOAD_FOUR(p) LOAD(T, p, 1, FULL_MASK)
#define STORE_FOUR(p, v) STORE(T, p, 1, FULL_MASK, v)
#else
#define IS_ALIGNED(p, width) (width == 1 || (size_t)(p) % (width * sizeof(stored)) == 0)
#define FETCH_VECTOR(width, p) (*(const __global CAT(Bits, width) *)(p))
#define LOAD_FOUR(p) widen4(*(const __global stored4 *)(p))
#define STORE_FOUR(p, v) (*(__global stored4 *)(p) = narrow4(v))
#endif
#define FOUR_FROM(p, i) FETCH(p, i), FETCH(p, i + 1), FETCH(p, i + 2), FETCH(p, i + 3)

typedef stored Bits1;
INLINE Bits1 fetch_1(const __global T *p, const bool is_aligned) { return FETCH(p, 0); }

#if PACKED == 1
typedef real word;
typedef realv wordv;
typedef stored4 Bits4;

INLINE Bits4 fetch_4(const __global T *p, const bool is_aligned) {
    return is_aligned ? FETCH_VECTOR(4, p) : (Bits4)(FOUR_FROM(p, 0));
}

INLINE void widen_1(word *to, Bits1 bits) { to[0] = widen(bits); }
INLINE void widen_4(word *to, Bits4 bits) {
    const realv four = widen4(bits);
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}
#else
typedef uint word;
typedef uint4 wordv;
typedef uint2 Bits4;
typedef uint4 Bits8;

INLINE Bits4 fetch_4(const __global T *p, const bool is_aligned) {
    return is_aligned ? as_uint2(FETCH_VECTOR(4, p)) : as_uint2((ushort4)(FOUR_FROM(p, 0)));
}
INLINE Bits8 fetch_8(const __global T *p, const bool is_aligned) {
    return is_aligned ? as_uint4(FETCH_VECTOR(8, p)) : as_uint4((ushort8)(FOUR_FROM(p, 0), FOUR_FROM(p, 4)));
}

// A fetch along K is words already.
INLINE void split_4(word *to, Bits4 bits) { to[0] = bits.x, to[1] = bits.y; }
INLINE void split_8(word *to, Bits8 bits) { split_4(to, bits.lo), split_4(to + 2, bits.hi); }

// Two fetches at consecutive k are interleaved.
INLINE void pair_1(word *to, Bits1 even, Bits1 odd) { to[0] = as_uint((ushort2)(even, odd)); }
INLINE void pair_2(word *to, uint even, uint odd) {
    pair_1(to, as_ushort2(even).x, as_ushort2(odd).x), pair_1(to + 1, as_ushort2(even).y, as_ushort2(odd).y);
}
INLINE void pair_4(word *to, Bits4 even, Bits4 odd) {
    pair_2(to, even.x, odd.x), pair_2(to + 2, even.y, odd.y);
}
INLINE void pair_8(word *to, Bits8 even, Bits8 odd) {
    pair_4(to, even.lo, odd.lo), pair_4(to + 4, even.hi, odd.hi);
}
#endif
