// A product of matrix.cl whose sums stay in registers, as an operand of the next one.
//
// Sums lie in the lanes as a fragment of A does on NVIDIA, and as one of B does on AMD. Call the lines of
// that operand held, and those of the other passing: each lane has sums of HELD_LINES held lines.
//   LOAD_HELD(CHUNK, exchange), LOAD_PASSING(CHUNK, exchange)   as LOAD_FRAGMENT
//   multiply_held(held, passing, sums, exchange)
//   SUM_AT(i, h)                  the component of the sums for this lane's passing line i and held line h
//   PASSING_LINE(i), HELD_LINE(h) which lines those are. SHARING_LANES lanes, SHARING_DISTANCE apart,
//                                 have the same h
//   PASSING_DISTANCE(i)           PASSING_LINE(i) - PASSING_LINE(0), as a constant
//   held_from_sums(sums, exchange)   a held fragment of T, whose k are the passing lines of the sums
//   load_transposed(pair, corner, pitch, exchange)  two passing fragments with the same order of k, from
//                                 16 rows of local memory, one for each k, of 32 lines. `pitch` is in chunks
//   TRANSPOSED_LINE(j, i)         which of those 32 is passing line i of a product with pair[j]

#ifndef MATRIX_CHAIN_INCLUDED
#define MATRIX_CHAIN_INCLUDED

#include "include/matrix.cl"
#include "include/pairs.cl"

#ifdef NVIDIA_MATRIX
#define HOLDS_B false
#define HELD_LINES 2
#define SHARING_DISTANCE 1
#define SUM_AT(i, h) ((i) / 2 * 4 + 2 * (h) + (i) % 2)
#define PASSING_LINE(i) SUM_COLUMN(SUM_AT(i, 0))
#define PASSING_DISTANCE(i) ((i) / 2 * 8 + (i) % 2)
#define HELD_LINE(h) SUM_ROW(SUM_AT(0, h))
#define TRANSPOSED_LINE(j, i) (16 * (j) + PASSING_LINE(i))
#define multiply_held(held, passing, sums, exchange) multiply_fragments(held, passing, sums, exchange)
#else
#define HOLDS_B true
#define HELD_LINES 1
#define SHARING_DISTANCE 16
#define SUM_AT(i, h) (i)
#define PASSING_LINE(i) SUM_ROW(i)
#define PASSING_DISTANCE(i) (FRAGMENT_WORDS == 8 ? 2 * (i) : (i))
#define HELD_LINE(h) SUM_COLUMN(0)
#define TRANSPOSED_LINE(j, i) (2 * PASSING_LINE(i) + (j))
#define multiply_held(held, passing, sums, exchange) multiply_fragments(passing, held, sums, exchange)
#endif

#define PASSING_LINES (MATRIX_SUMS / HELD_LINES)
#define SHARING_LANES (16 / PASSING_LINES)
#define LOAD_HELD(CHUNK, exchange) LOAD_FRAGMENT(HOLDS_B, CHUNK, exchange)
#define LOAD_PASSING(CHUNK, exchange) LOAD_FRAGMENT((!HOLDS_B), CHUNK, exchange)

#ifdef RDNA3_MATRIX
// The fragment of which each half of the wave has one half.
INLINE Fragment join_halves(uint4 own, __local uint *exchange) {
#ifdef MATRIX_STAND_IN
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4(own, LANE, exchange + WAVE * 256);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint4 other = vload4(LANE ^ 16, exchange + WAVE * 256);
#else
    uint lanes = 0x76543210;
    __asm__ volatile("" : "+s"(lanes));  // or it is hoisted out of loops, and keeping halves saves nothing
#define OPPOSITE(word) __builtin_amdgcn_permlanex16(word, word, lanes, 0xfedcba98, true, false)
    const uint4 other = (uint4)(OPPOSITE(own.x), OPPOSITE(own.y), OPPOSITE(own.z), OPPOSITE(own.w));
#endif
    return LANE < 16 ? (Fragment)(own, other) : (Fragment)(other, own);
}
#define K_OF_WORD(w, high) ((w) % 4 * 4 + 2 * (high) + (w) / 4)  // the even rows of the sums come first
#else
#define join_halves(own, exchange) (own)
#define K_OF_WORD(w, high) (2 * WORD_PAIR(false, w) + (high))
#endif

INLINE Fragment held_from_sums(Sums sums, __local uint *exchange) {
    const uint2 low = (uint2)(narrow_pair(sums.s0, sums.s1), narrow_pair(sums.s2, sums.s3));
#if MATRIX_SUMS == 4
    return low;
#else
    return join_halves((uint4)(low, narrow_pair(sums.s4, sums.s5), narrow_pair(sums.s6, sums.s7)), exchange);
#endif
}

#ifdef NVIDIA_MATRIX
// ldmatrix.x4.trans: as load_matrices, of the transposed matrices of 8 x 8 elements.
INLINE uint4 load_transposed_matrices(const __local uint4 *chunk, __local uint *exchange) {
    uint w[4];
#ifdef MATRIX_STAND_IN
    exchange += WAVE * 256;
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4(*chunk, LANE, exchange);
    barrier(CLK_LOCAL_MEM_FENCE);
    const __local uint *own = exchange + LANE % 4 * 8 + LANE / 8;
    const uint shift = LANE / 4 % 2 * 16;
    EACH(m, 4) w[m] = (own[32 * m] >> shift & 0xffff) | own[32 * m + 4] >> shift << 16;
#else
    __asm__ __volatile__("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                         : "r"((uint)(size_t)chunk)
                         : "memory");
#endif
    return (uint4)(w[0], w[1], w[2], w[3]);
}

INLINE void load_transposed(Fragment *pair, const __local uint4 *corner, const int pitch,
                            __local uint *exchange) {
    EACH_FRAGMENT(j, 2) pair[j] =
        load_transposed_matrices(corner + LANE % 16 * pitch + LANE / 16 + 2 * j, exchange);
}
#else
// AMD has no such load. A lane reads two neighbouring lines in each word, and sorts them apart.
INLINE void load_transposed(Fragment *pair, const __local uint4 *corner, const int pitch,
                            __local uint *exchange) {
    const __local uint *own = (const __local uint *)corner + LANE % 16;
    uint words[2][FRAGMENT_WORDS];
    EACH(w, FRAGMENT_WORDS) {
        const ushort2 low = as_ushort2(own[K_OF_WORD(w, 0) * 4 * pitch]);
        const ushort2 high = as_ushort2(own[K_OF_WORD(w, 1) * 4 * pitch]);
        words[0][w] = as_uint((ushort2)(low.x, high.x)), words[1][w] = as_uint((ushort2)(low.y, high.y));
    }
#if FRAGMENT_WORDS == 2  // PoCL 3's vload2 of this array gives zeros
    EACH(j, 2) pair[j] = (Fragment)(words[j][0], words[j][1]);
#else
    EACH(j, 2) pair[j] = CAT(vload, FRAGMENT_WORDS)(0, words[j]);
#endif
}
#endif

#endif
