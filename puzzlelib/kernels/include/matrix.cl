// Matrix instructions: the MATRIX_LANES work-items of a sub-group multiply two 16 x 16 matrices of T, half or
// bf16, and add the product to float32 sums. The host defines the family, such as RDNA3_MATRIX, and for the
// portable imitation of its lanes and registers, MATRIX_STAND_IN. Every work-item of the group must reach
// each call, and GROUP is a multiple of MATRIX_LANES.
//
// A line is a row of A or a column of B. In local memory it lies in chunks: 8 consecutive k in a uint4.
//   LOAD_FRAGMENT(is_b, CHUNK, exchange)  this lane's Fragment of A or B. CHUNK(line, c) is the address of
//                                         chunk c, 0 or 1, of a line below 16
//   multiply_fragments(a, b, sums, exchange)  adds to this lane's Sums, a vector of MATRIX_SUMS floats
//   SUM_ROW(i), SUM_COLUMN(i)             where component i of those lies in the product
//   DECLARE_EXCHANGE(exchange)            at the top of a kernel: local memory, which only a stand-in has
//   EACH_FRAGMENT(i, count)               a loop around those calls. A stand-in's has barriers, and stays one

#ifndef MATRIX_INCLUDED
#define MATRIX_INCLUDED

#define LANE ((uint)get_local_id(0) % MATRIX_LANES)
#define WAVE ((uint)get_local_id(0) / MATRIX_LANES)

// For each family: the line and the chunk at which a lane points, and which line and which pair of k it then
// holds in word w of its fragment.
#if defined(NVIDIA_MATRIX)  // two mma.m16n8k16 side by side, on what ldmatrix.x4 deals out
#define MATRIX_LANES 32
#define MATRIX_SUMS 8
#define FRAGMENT_WORDS 4
#define POINTED_LINE(is_b) (is_b ? LANE % 8 + LANE / 16 * 8 : LANE % 16)
#define POINTED_CHUNK(is_b) (is_b ? LANE / 8 % 2 : LANE / 16)
#define WORD_LINE(is_b, w) (LANE / 4 + 8 * (is_b ? (w) / 2 : (w) % 2))
#define WORD_PAIR(is_b, w) (LANE % 4 + 4 * (is_b ? (w) % 2 : (w) / 2))
#define SUM_ROW(i) (LANE / 4 + (i) / 2 % 2 * 8)
#define SUM_COLUMN(i) (LANE % 4 * 2 + (i) % 2 + (i) / 4 * 8)
#else
#define POINTED_LINE(is_b) (LANE % 16)
#define WORD_LINE(is_b, w) (LANE % 16)
#define SUM_COLUMN(i) (LANE % 16)
#endif

#if defined(RDNA3_MATRIX)  // both halves of the wave hold all of both matrices
#define MATRIX_LANES 32
#define MATRIX_SUMS 8
#define FRAGMENT_WORDS 8
#define POINTED_CHUNK(is_b) 0
#define WORD_PAIR(is_b, w) (w)
#define SUM_ROW(i) (2 * (i) + LANE / 16)
#elif defined(RDNA4_MATRIX)
#define MATRIX_LANES 32
#define MATRIX_SUMS 8
#define FRAGMENT_WORDS 4
#define POINTED_CHUNK(is_b) (LANE / 16)
#define WORD_PAIR(is_b, w) (LANE / 16 * 4 + (w))
#define SUM_ROW(i) (LANE / 16 * 8 + (i))
#elif defined(CDNA_MATRIX)
#define MATRIX_LANES 64
#define MATRIX_SUMS 4
#define FRAGMENT_WORDS 2
#define POINTED_CHUNK(is_b) (LANE / 32)
#define WORD_PAIR(is_b, w) (LANE / 16 * 2 + (w))
#define SUM_ROW(i) (LANE / 16 * 4 + (i))
#endif

typedef CAT(uint, FRAGMENT_WORDS) Fragment;
typedef CAT(float, MATRIX_SUMS) Sums;

#define LOAD_FRAGMENT(is_b, CHUNK, exchange) \
    load_fragment(CHUNK(POINTED_LINE(is_b), POINTED_CHUNK(is_b)), CHUNK(POINTED_LINE(is_b), 1), exchange)

#ifdef MATRIX_STAND_IN
#include "include/matrix_stand_in.cl"
#else
#include "include/matrix_native.cl"
#endif

INLINE Fragment load_fragment(const __local uint4 *chunk, const __local uint4 *second,
                              __local uint *exchange) {
#if defined(NVIDIA_MATRIX)
    return load_matrices(chunk, exchange);
#elif defined(RDNA3_MATRIX)
    return (Fragment)(*chunk, *second);
#elif defined(RDNA4_MATRIX)
    return *chunk;
#else
    return ((const __local uint2 *)chunk)[LANE / 16 % 2];
#endif
}

#endif
