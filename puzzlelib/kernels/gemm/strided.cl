// The loader of a dense matrix whose fast axis is contiguous. core.cl states what a loader provides.

typedef struct {
    int batch_stride, fast_extent, slow_extent, slow_stride;
} strided_layout;

#if GPU
typedef int strided_fast;
typedef int strided_slow;  // an offset, or -1 outside

INLINE void strided_set(int *to, int cursor) { *to = cursor; }

INLINE strided_fast strided_locate_fast(const strided_layout *m, int index) { return index; }

INLINE strided_slow strided_locate_slow(const strided_layout *m, int index) {
    return index < m->slow_extent ? index * m->slow_stride : -1;
}

INLINE stored strided_fetch(const __global T *p, const strided_layout *m, strided_fast fast,
                            strided_slow slow) {
    return slow >= 0 && fast < m->fast_extent ? FETCH(p, slow + fast) : 0;
}

// Only for an extent that is a multiple of 4. A second path for the edge would make the compiler wait for
// each load where the paths meet, instead of after the step's arithmetic.
INLINE stored4 strided_fetch4(const __global T *p, const strided_layout *m, strided_fast fast,
                              strided_slow slow) {
    return slow >= 0 && fast < m->fast_extent ? FETCH4(p, slow + fast) : (stored4)(0);
}
#else
INLINE void strided_pack(const __global T *p, const strided_layout *m, Block block) {
    const int whole_vectors = block.fast_count / VEC_SIZE;
    const uint rest = prefix_mask(block.fast_count % VEC_SIZE);
    NO_UNROLL for (int row = 0; row < block.slow_count; row++) {
        const __global T *from = p + (block.slow + row) * m->slow_stride + block.fast;
        __global realv *to = block.to + row * block.slow_pitch;
        NO_UNROLL for (int v = 0; v < whole_vectors; v++, from += VEC_SIZE, to += block.vector_pitch) {
            PREFETCH(from + 4L * m->slow_stride);
            *to = LOAD(T, from, 1, FULL_MASK);
        }
        if (rest) *to = LOAD(T, from, 1, rest);
    }
}
#endif
