// Work on the rows of a matrix whose rows each need a look-up. A task is up to MOST_HOPS vectors of one row,
// which share that look-up. They are adjacent on a CPU; on a GPU, those of neighbouring work-items are.

#define MOST_HOPS 8
#define RUN (GPU ? 1 : 64)  // the tasks of one work-item

// Made by cut_rows() in tasks.py.
typedef struct {
    int tasks, width, spacing, hop;
    Divisor slots;  // the tasks of one row
} Rows;

#define EACH_TASK(task, count) \
    NO_UNROLL for (int task = get_global_id(0) * RUN, last = MIN(task + RUN, count); task < last; task++)

// The row of a task, and its first column.
INLINE int find_row(const Rows *rows, int task, int *first) {
    *first = divmod(&task, rows->slots) * rows->spacing;
    return task;
}

#define EACH_HOP(rows, h, column, first) \
    for (int h = 0, column = first; h < MOST_HOPS; h++, column += (rows).hop) if (column < (rows).width)
