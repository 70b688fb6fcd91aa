// The loader of a matrix that strided.cl cannot read. Its fast axis has any stride, and its slow axis may be
// two: runs of `inner` rows that are `ld` apart, each of which starts `outer_stride` after the one before.

#define general_layout strided_layout

INLINE int row_start(const general_layout *m, int index) {
    const int within = divmod(&index, m->inner);
    return index * m->outer_stride + within * m->ld;
}

#if GPU
INT_CURSORS(general)
#define general_locate_fast strided_locate_fast
#define general_fetch4 strided_fetch4  // only if the fast axis is contiguous

INLINE int general_locate_slow(const general_layout *m, int index) {
    return index < m->slow_extent ? m->origin + row_start(m, index) : -1;
}

INLINE stored general_fetch(const __global T *p, const general_layout *m, int fast, int slow) {
    return slow >= 0 && fast < m->fast_extent ? FETCH(p - m->origin, slow + fast * m->fast_stride) : 0;
}
#else
INLINE void general_pack(const __global T *p, const general_layout *m, Block block) {
    NO_UNROLL for (int row = 0; row < block.slow_count; row++)
        pack_row(p + row_start(m, block.slow + row), m->fast_stride, m->ld, block, row);
}
#endif
