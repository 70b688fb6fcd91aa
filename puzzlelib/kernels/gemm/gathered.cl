// GPU: the loader of a matrix whose rows are looked up in a list. If it HAS_GAPS, -1 there stands for a row
// of zeros. core.cl states what a loader provides.

typedef struct {
    const __global int *list;
    int ld;
} gathered_layout;

INT_CURSORS(gathered)

INLINE int gathered_locate_fast(const gathered_layout *m, int index) { return index; }
INLINE int gathered_locate_slow(const gathered_layout *m, int index) { return m->list[index] * m->ld; }
INLINE bool gathered_has(const gathered_layout *m, int fast, int slow) { return !HAS_GAPS || slow >= 0; }

INLINE const __global T *gathered_address(const __global T *p, const gathered_layout *m, int fast, int slow) {
    return p + (uint)(slow + fast);
}
