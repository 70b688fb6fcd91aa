// GPU: the loader of a matrix whose rows are looked up in a list, where -1 stands for a row of zeros. Its
// cursors are those of a strided matrix. core.cl states what a loader provides.

typedef struct {
    strided_layout matrix;
    const __global int *list;
} gathered_layout;

INT_CURSORS(gathered)

INLINE int gathered_locate_fast(const gathered_layout *m, int index) { return index; }

INLINE int gathered_locate_slow(const gathered_layout *m, int index) {
    return (index < m->matrix.slow_extent ? m->list[index] : -1) * m->matrix.ld;
}

INLINE stored gathered_fetch(const __global T *p, const gathered_layout *m, int fast, int slow) {
    return strided_fetch(p, &m->matrix, fast, slow);
}

INLINE stored4 gathered_fetch4(const __global T *p, const gathered_layout *m, int fast, int slow) {
    return strided_fetch4(p, &m->matrix, fast, slow);
}
