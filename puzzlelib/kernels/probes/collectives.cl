// Each collective by itself, on a struct of a vector and a long, with an operator that minds the order.

#include "include/collectives.cl"

typedef struct {
    realv sum;
    long last;  // the index of the last element, in both halves
} Stretch;

#define STRETCH_FIELDS(X, a, b) X(a.sum, b.sum); X(a.last, b.last);

INLINE Stretch join(Stretch a, Stretch b) { return (Stretch){a.sum + b.sum, b.last}; }

typedef struct {
    int size, members, spacing;
} Segments;

#define PUT_RESULT(row, stretch)                                                              \
    if (i < s.size)                                                                           \
        y[y_offset + row * s.size + i] =                                                      \
            horizontal_sum(stretch.sum) + ((int)(stretch.last >> 32) + (int)stretch.last) / 2

KERNEL collectives(TENSOR(real, x), TENSOR(real, y), const Segments s) {
    __local Stretch shared[GROUP];
    const int i = get_global_id(0);
    const realv own = (i < s.size ? x[x_offset + i] : 0) * CONVERT(real, COMPONENT + 1);
    const long last = i * 0x100000001;
    Stretch first = {own, last}, all = {own, last}, before = {own, last}, total;

    GROUP_REDUCE(Stretch, STRETCH_FIELDS, join, first, s.members, s.spacing, shared);
    release_shared(s.members, s.spacing);
    GROUP_ALL_REDUCE(Stretch, STRETCH_FIELDS, join, all, s.members, s.spacing, shared);
    release_shared(s.members, s.spacing);
    GROUP_SCAN(Stretch, STRETCH_FIELDS, join, before, total, s.members, s.spacing, shared);

    if (i & (s.members - 1) * s.spacing) first.sum = ZERO, first.last = 0;
    PUT_RESULT(0, first);
    PUT_RESULT(1, all);
    PUT_RESULT(2, before);
    PUT_RESULT(3, total);
}
