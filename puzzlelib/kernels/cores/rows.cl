// For kernels that reduce a short row and then use it again: it is read once, and cached in private arrays.
// On a GPU those are the registers of a segment of the work-group, whose work-items take the row's vectors in
// turn. On a CPU a segment is one work-item, and they are its stack. A segment does a row in each iteration.

#include "include/collectives.cl"

typedef struct {
    int count, length;
    int segment_bits, cached;  // a segment has 2^segment_bits work-items, and each caches that many vectors
    int segments, iterations;
} Rows;

// MAX_CACHED is the size of the arrays. On a GPU, EACH_SLOT also visits the vectors past the row's end.
#if GPU
#define EACH_SLOT(rows, j) EACH(j, MAX_CACHED)
#else
#define EACH_SLOT(rows, j) for (int j = 0; j < (rows).cached; j++)
#endif
#define EACH_CACHED(rows, j) EACH_SLOT(rows, j) if (j < (rows).cached)

typedef struct {
    int number, rank, bits;  // the rank is this work-item's within it
} Segment;

INLINE Segment find_segment(const Rows *rows) {
    const int bits = GPU ? rows->segment_bits : 0, id = get_global_id(0);
    return (Segment){id >> bits, id & ((1 << bits) - 1), bits};
}

// The place in the row of a work-item's vector j.
INLINE int column_of(Segment s, int j) { return (s.rank + (j << s.bits)) * VEC_SIZE; }

typedef struct {
    int number, start;
    int length;  // 0 in an iteration without a row, which still runs for the sake of the barriers
} Row;

// On a GPU neighbouring segments take neighbouring rows. On a CPU one segment does.
INLINE Row find_row(const Rows *rows, Segment s, uint iteration) {
    const uint number = GPU ? iteration * rows->segments + s.number
                            : (uint)s.number * rows->iterations + iteration;
    const bool exists = s.number < rows->segments && number < rows->count;
    return (Row){exists ? number : 0, exists ? number * rows->length : 0, exists ? rows->length : 0};
}

INLINE uint mask_of(Row row, Segment s, int j) { return prefix_mask(row.length - column_of(s, j)); }

#define LOAD_ROW(p, row, s, j) LOAD(T, p + row.start + column_of(s, j), 1, mask_of(row, s, j))
#define STORE_ROW(p, row, s, j, v) STORE(T, p + row.start + column_of(s, j), 1, mask_of(row, s, j), v)

typedef CAT(real, 2) pair;

// Gives every work-item the sums of all its segment's components of a and of b. The whole group must call it.
// Calls alternate between two `shared` arrays, so that no barrier is needed between them.
INLINE pair row_sums(realv a, realv b, Segment s, __local pair *shared) {
    realv both = (realv)(a.lo, b.lo) + (realv)(a.hi, b.hi);
    UNROLL for (int width = VEC_SIZE / 2; width > 1; width >>= 1)
        both = (realv)(both.even, both.even) + (realv)(both.odd, both.odd);
    pair sums = both.s01;
    GROUP_SUM(pair, sums, 1 << s.bits, 1, shared);
    return sums;
}
