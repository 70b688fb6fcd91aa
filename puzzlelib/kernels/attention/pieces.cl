// GPU: rows come from global memory in pieces of 16 bytes, or of 4 doubles. They stay as they are stored, since
// a conversion would wait for the load. No load is conditional: a piece past the last row or column repeats
// that. IN_PIECES says that every row is a whole number of pieces.

#if T_IS_NARROW
#define PIECE 8
typedef uint4 Piece;
typedef ushort Element;
#define PIECE_OF(e) (Piece)(PAIR(e[0], e[1]), PAIR(e[2], e[3]), PAIR(e[4], e[5]), PAIR(e[6], e[7]))
#define PAIR(low, high) ((uint)(low) | (uint)(high) << 16)

// Vector 0 or 1 of the piece. One by one, or Mesa takes them through scratch memory.
INLINE float4 widened(Piece piece, int v) {
    const uint2 words = v ? piece.hi : piece.lo;
    const ushort x = words.x, y = words.x >> 16, z = words.y, w = words.y >> 16;
    return (float4)(CAT(WIDEN_, T)(x), CAT(WIDEN_, T)(y), CAT(WIDEN_, T)(z), CAT(WIDEN_, T)(w));
}
#else
#define PIECE 4
typedef CAT(T, 4) Piece;
typedef T Element;
#define PIECE_OF(e) (Piece)(e[0], e[1], e[2], e[3])
#define widened(piece, v) (piece)
#endif

#ifdef __AMDGCN__  // which loads 16 bytes from any address
typedef Piece __attribute__((aligned(sizeof(Element)))) StoredPiece;
#define IS_ALIGNED(rows) true
#else
typedef Piece StoredPiece;
#define IS_ALIGNED(rows) (((uint)(size_t)rows.at / (uint)sizeof(Element) | rows.pitch) % PIECE == 0)
#endif

// The piece from `column` on, of `count` rows that are `distance` apart.
INLINE void fetch_pieces(Piece *to, const int count, Rows rows, int row, int distance, int column) {
    const __global Element *first = (const __global Element *)rows.at;
#define ROW_START(i) (MIN(row + (i) * distance, rows.count - 1) * rows.pitch)
    if (IN_PIECES && IS_ALIGNED(rows)) {
        EACH(i, count)
            to[i] = *(const __global StoredPiece *)(first + (ROW_START(i) + MIN(column, rows.columns - PIECE)));
    } else {
        EACH(i, count) {
            Element each[PIECE];
            EACH(e, PIECE) each[e] = first[ROW_START(i) + MIN(column + e, rows.columns - 1)];
            to[i] = PIECE_OF(each);
        }
    }
}

// With zeros after the `left` elements that its row still had.
INLINE Piece cut_off(Piece piece, int left) {
    if (IN_PIECES) return left > 0 ? piece : (Piece)(0);
#if T_IS_NARROW
    const int4 low = (int4)(0, 2, 4, 6);
    return piece & (as_uint4(low < left) >> 16 | as_uint4(low + 1 < left) << 16);
#else
    return (CAT(realint, 4))(0, 1, 2, 3) < left ? piece : (Piece)(0);
#endif
}
