// A band of the diagonals of each matrix, and zeros elsewhere. What is not kept is not read.

#include "cores/tasks.cl"

typedef struct {
    int begin, end;  // of the diagonals: the columns that row 0 would keep
    Divisor height;
    Rows rows;
} Band;

KERNEL triangle(TENSOR(T, x), TENSOR(T, y), const Band band) {
    SEEK(x), SEEK(y);
    EACH_TASK(task, band.rows.tasks) {
        int first, matrix = find_row(&band.rows, task, &first);
        const int start = matrix * band.rows.width, row = divmod(&matrix, band.height);
        NO_UNROLL EACH_TASK_VECTOR(band.rows, v, column, first) {
            const uint mask = prefix_mask(band.rows.width - column);
            const uint kept = mask & range_mask(column - row, band.begin, band.end);
            STORE(T, y + start + column, 1, mask, LOAD(T, x + start + column, 1, kept));
        }
    }
}
