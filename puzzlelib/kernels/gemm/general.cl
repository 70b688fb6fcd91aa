// The loader of a matrix that strided.cl cannot read. Its fast axis has any stride, and its slow axis may be
// two: runs of `inner` rows that are `ld` apart, each of which starts `outer_stride` after the one before.

#define general_layout strided_layout

INLINE int row_start(const general_layout *m, int index) {
    const int within = divmod(&index, m->inner);
    return index * m->outer_stride + within * m->ld;
}

#if GPU
INT_CURSORS(general)
#define general_has(...) true

INLINE int general_locate_fast(const general_layout *m, int index) { return index * m->fast_stride; }
INLINE int general_locate_slow(const general_layout *m, int index) { return m->origin + row_start(m, index); }
#define general_address strided_address
#else
INLINE void general_pack(const __global T *p, const general_layout *m, Block block) {
    NO_UNROLL for (int row = 0; row < block.slow_count; row++)
        pack_row(p + row_start(m, block.slow + row), m->fast_stride, m->ld, block, row);
}
#endif
