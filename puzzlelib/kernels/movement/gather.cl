// Gathers along the middle axis of x, seen as (outer, size, inner), into y, which is (outer, count, inner).

#include "movement/indices.cl"
#include "include/lookup.cl"
#include "cores/tasks.cl"

typedef struct {
    IndexRule rule;
    int index_step;  // from one outer position to the next
    Divisor count, inner;
    Rows rows;
} Gather;

// One index for each of `count`. The rows are those of `inner` elements.
KERNEL take_rows(TENSOR(T, x), INDEX_PARAMETERS, TENSOR(T, y), const Gather g) {
    const Indices indices = INDICES(g.rule);
    SEEK(x), SEEK(y);
    EACH_TASK(task, g.rows.tasks) {
        int first;
        const int row = find_row(&g.rows, task, &first);
        int outer = row;
        const int index = read_index(&indices, divmod(&outer, g.count));
        const __global T *source = x + (outer * g.rule.size + index) * g.rows.width;
        const int next = !GPU && row + 2 < (outer + 1) * g.count.value ? row + 2 - outer * g.count.value : -1;
        const int ahead = next < 0 ? 0 : read_index(&indices, next) - index;
        NO_UNROLL EACH_TASK_VECTOR(g.rows, v, column, first) {
            PREFETCH(source + ahead * g.rows.width + column), PREFETCH(y + row * g.rows.width + column + 512);
            const uint mask = prefix_mask(g.rows.width - column);
            const realv values = index < 0 ? ZERO : LOAD(T, source + column, 1, mask);
            STORE(T, y + row * g.rows.width + column, 1, mask, values);
        }
    }
}

// One index for each element. A row is all of one outer position. With no x, it writes where in x each
// element lies, or -1, to `places`.
KERNEL gather_elements(TENSOR(T, x), INDEX_PARAMETERS, TENSOR(T, y), TENSOR(int, places), const Gather g) {
    const Indices indices = INDICES(g.rule);
    EACH_TASK(task, g.rows.tasks) {
        int first;
        const int outer = find_row(&g.rows, task, &first);
        NO_UNROLL EACH_TASK_VECTOR(g.rows, v, column, first) {
            const uint mask = prefix_mask(g.rows.width - column);
            const intv index = read_indices(&indices, outer * g.index_step + column, mask);
            intv place = outer * g.rule.size + index, columns = column + COMPONENT;
            if (g.inner.value > 1) place = place * g.inner.value + divmod_vector(&columns, g.inner);
            place = index < 0 ? index : place;
            const int at = outer * g.rows.width + column;
            PREFETCH(x + x_offset + (outer + 1) * g.rule.size * g.inner.value + column);  // the next row's
            if (x) STORE(T, y + y_offset + at, 1, mask, look_up(x + x_offset, place));
            else WRITE(int, places + places_offset + at, 1, mask, place);
        }
    }
}
