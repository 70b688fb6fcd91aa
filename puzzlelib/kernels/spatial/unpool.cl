// GPU: max unpooling. Each element goes to the pixel of its plane that its index names, and the others are 0.
// Where several name one pixel, the last wins.

#include "movement/indices.cl"
#include "include/lookup.cl"

typedef struct {
    IndexRule rule;  // its size is the pixels of a plane that is written
    int count;       // of all elements that are read
    Divisor per_plane;
} Unpooling;

// `owners` starts as -1. The maximum of integers does not depend on the order in which they come.
KERNEL claim_pixels(INDEX_PARAMETERS, TENSOR(int, owners), const Unpooling u) {
    const Indices indices = INDICES(u.rule);
    const int element = get_global_id(0), pixel = element < u.count ? read_index(&indices, element) : -1;
    if (pixel >= 0)
        atomic_max(owners + owners_offset + quotient(element, u.per_plane) * u.rule.size + pixel, element);
}

KERNEL fill_pixels(TENSOR(T, x), TENSOR(int, owners), TENSOR(T, y), const int pixels) {
    const int first = get_global_id(0) * VEC_SIZE;
    const uint mask = prefix_mask(pixels - first);
    const intv owner = READ(int, owners + owners_offset + first, 1, mask) | (CONVERT(int, is_in(mask)) == 0);
    STORE(T, y + y_offset + first, 1, mask, look_up(x + x_offset, owner));
}
