// Evenly spaced numbers.

#include "cores/tasks.cl"

KERNEL arange(TENSOR(T, y), const real start, const real step, const Rows rows) {
    EACH_TASK(task, rows.tasks) {
        int first;
        find_row(&rows, task, &first);
        NO_UNROLL EACH_TASK_VECTOR(rows, v, column, first) {
            const realv values = start + CONVERT(real, column + COMPONENT) * step;
            STORE(T, y + y_offset + column, 1, prefix_mask(rows.width - column), values);
        }
    }
}
