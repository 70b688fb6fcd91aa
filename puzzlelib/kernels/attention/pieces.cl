// GPU: rows come from global memory in pieces of 4 words, as they are stored. No load is conditional: a piece
// past the last row or column repeats that. IN_PIECES says that every row is a whole number of pieces.

#include "gemm/bits.cl"
#include "gemm/words.cl"

#if PACKED == 2
#define PIECE 8
#define WORD_AT(p) ((p)[0] | (uint)(p)[1] << 16)
#else
#define PIECE 4
#define WORD_AT(p) (*(p))
#endif
typedef CAT(Bits, PIECE) Piece;

// The statement sees a constant `is_wide`: whether one access moves a piece of these rows.
#define EITHER_WIDTH(are_aligned, statement) \
    if (IN_PIECES && (are_aligned)) {        \
        const bool is_wide = true;           \
        statement;                           \
    } else {                                 \
        const bool is_wide = false;          \
        statement;                           \
    }

INLINE bool are_aligned(Rows rows) {
    return IS_ALIGNED((size_t)rows.at | rows.pitch * sizeof(stored), PIECE);
}

INLINE Piece fetch_piece(Rows rows, int row, int column, const bool is_wide) {
    const __global stored *from = (const __global stored *)rows.at;
    const int start = MIN(row, rows.count - 1) * rows.pitch;
    if (IN_PIECES) {
        from += start + MIN(column, rows.columns - PIECE);
        if (is_wide) return CAT(fetch_, PIECE)((const __global T *)from, true);
        // Few Tensors start at an odd place, and unrolled, this would cost the others registers.
        Piece piece = (Piece)(0);
        NO_UNROLL for (int w = 0; w < 4; w++, from += PACKED) piece = (Piece)(piece.yzw, WORD_AT(from));
        return piece;
    }
#define ELEMENT(e) from[start + MIN(column + (e), rows.columns - 1)]
#define FOUR_ELEMENTS(e) ELEMENT(e), ELEMENT(e + 1), ELEMENT(e + 2), ELEMENT(e + 3)
#if PACKED == 2
    return as_uint4((ushort8)(FOUR_ELEMENTS(0), FOUR_ELEMENTS(4)));
#else
    return (Piece)(FOUR_ELEMENTS(0));
#endif
}

// With zeros after the `left` elements that its row still had.
INLINE Piece cut_off(Piece piece, int left) {
    if (IN_PIECES) return left > 0 ? piece : (Piece)(0);
#if PACKED == 2
    const int4 low = (int4)(0, 2, 4, 6);
    return piece & (as_uint4(low < left) >> 16 | as_uint4(low + 1 < left) << 16);
#else
    return (Piece)(left > 0 ? piece.x : 0, left > 1 ? piece.y : 0, left > 2 ? piece.z : 0,
                   left > 3 ? piece.w : 0);
#endif
}
