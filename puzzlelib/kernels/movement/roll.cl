// Circular shifts along any axes. A row is the last axis that is shifted, with all those after it.

#include "cores/tasks.cl"

typedef struct {
    int row_shift;
    int shift[OUTER_AXES];  // innermost first, and from 0 to below the size
    Divisor size[OUTER_AXES];
    Rows rows;
} Roll;

INLINE int source_row(const Roll *roll, int row) {
    int source = 0, pitch = 1;
    EACH(axis, OUTER_AXES) {
        const int size = roll->size[axis].value, place = divmod(&row, roll->size[axis]) - roll->shift[axis];
        source += (place < 0 ? place + size : place) * pitch;
        pitch *= size;
    }
    return source + row * pitch;
}

KERNEL roll(TENSOR(T, x), TENSOR(T, y), const Roll r) {
    SEEK(x), SEEK(y);
    const int width = r.rows.width;
    EACH_TASK(task, r.rows.tasks) {
        int first;
        const int row = find_row(&r.rows, task, &first);
        const __global T *from = x + source_row(&r, row) * width;
        NO_UNROLL EACH_TASK_VECTOR(r.rows, v, column, first) {
            const int place = column - r.row_shift;
            const uint mask = prefix_mask(width - column), wrapped = mask & prefix_mask(-place);
            realv values = LOAD(T, from + (wrapped ? place + width : place), 1, wrapped ? wrapped : mask);
            if (wrapped && wrapped != mask)
                values = is_in(wrapped) ? values : LOAD(T, from + place, 1, mask & ~wrapped);
            STORE(T, y + row * width + column, 1, mask, values);
        }
    }
}
