// Work on the rows of a matrix whose rows each need a look-up. A task is up to TASK_VECTORS vectors of one
// row, which share that look-up. They are adjacent on a CPU; on a GPU, those of neighbouring work-items are.

#define TASK_VECTORS 8
#define CPU_TASK_RUN 64
#define RUN (GPU ? 1 : CPU_TASK_RUN)  // the tasks of one work-item

typedef struct {
    int tasks, width;
    int spacing, stride;  // from one task of a row to the next, and from one vector of a task to the next
    Divisor per_row;      // tasks
} Rows;

#define EACH_TASK(task, count) \
    NO_UNROLL for (int task = get_global_id(0) * RUN, last = MIN(task + RUN, count); task < last; task++)

// The row of a task, and its first column.
INLINE int find_row(const Rows *rows, int task, int *first) {
    *first = divmod(&task, rows->per_row) * rows->spacing;
    return task;
}

#define EACH_TASK_VECTOR(rows, v, column, first) \
    for (int v = 0, column = first; v < TASK_VECTORS; v++, column += (rows).stride) if (column < (rows).width)
