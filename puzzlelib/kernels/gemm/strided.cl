// The loader of a matrix whose fast axis is contiguous. core.cl states what a loader provides.

typedef struct {
    int fast_extent, slow_extent;
    int ld;      // the leading dimension, which may be 0 or negative
    int origin;  // how far the first element lies above the lowest
    int fast_stride, outer_stride;  // these three are for general.cl
    Divisor inner;
} strided_layout;

#if GPU
// A fast cursor is its index, and a slow one an offset from the lowest element.
INT_CURSORS(strided)
#define strided_has(...) true

INLINE int strided_locate_fast(const strided_layout *m, int index) { return index; }
INLINE int strided_locate_slow(const strided_layout *m, int index) { return m->origin + index * m->ld; }

INLINE const __global T *strided_address(const __global T *p, const strided_layout *m, int fast, int slow) {
    return p - m->origin + (uint)(slow + fast);
}
#else
// One row of the block, which starts at `from` and has its elements `step` apart.
INLINE void pack_row(const __global T *from, const int step, int ld, Block block, int row) {
    const int full_vectors = block.fast_count / VEC_SIZE;
    const uint rest = prefix_mask(block.fast_count % VEC_SIZE);
    __global realv *to = block.to + row * block.slow_pitch;
    from += block.fast * step;
    NO_UNROLL for (int v = 0; v < full_vectors; v++, from += VEC_SIZE * step, to += block.vector_pitch) {
        PREFETCH(from + 4L * ld);
        *to = LOAD(T, from, step, FULL_MASK);
    }
    if (rest) *to = LOAD(T, from, step, rest);
}

INLINE void strided_pack(const __global T *p, const strided_layout *m, Block block) {
    NO_UNROLL for (int row = 0; row < block.slow_count; row++)
        pack_row(p + (block.slow + row) * m->ld, 1, m->ld, block, row);
}
#endif
