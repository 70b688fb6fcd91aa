// CPU: a scatter within each row. A work-item has a whole row, which stays in its cache between being cleared
// and being filled, and whose elements come in order.

#include "movement/indices.cl"

typedef struct {
    IndexRule rule;  // its size is that of a row of y
    int count, adds;
} Scatter;

KERNEL scatter_rows(TENSOR(T, x), INDEX_PARAMETERS, TENSOR(T, y), const Scatter s) {
    const Indices indices = INDICES(s.rule);
    const int first = get_global_id(0) * s.count;
    x += x_offset + first, y += y_offset + get_global_id(0) * s.rule.size;
    for (int at = 0; at < s.rule.size; at += VEC_SIZE)
        STORE(T, y + at, 1, prefix_mask(s.rule.size - at), ZERO);
    for (int at = 0; at < s.count; at += VEC_SIZE) {
        int places[VEC_SIZE];
        VSTORE(read_indices(&indices, first + at, prefix_mask(s.count - at)), places);
        PREFETCH(x + at + 512);
        UNROLL for (int i = 0; i < VEC_SIZE; i++) {
            if (places[i] >= 0)
                PUT(y + places[i], s.adds ? GET(y + places[i]) + GET(x + at + i) : GET(x + at + i));
        }
    }
}
