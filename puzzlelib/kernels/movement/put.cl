// Writes at indices, along the middle axis of y, seen as (outer, size, inner): the reverse of take_rows.

#include "movement/indices.cl"
#include "cores/tasks.cl"

typedef struct {
    IndexRule rule;
    Divisor count;
    Rows rows;
} Put;

KERNEL put_rows(TENSOR(T, values), INDEX_PARAMETERS, TENSOR(T, y), const Put p) {
    const Indices indices = INDICES(p.rule);
    SEEK(values), SEEK(y);
    EACH_TASK(task, p.rows.tasks) {
        int first;
        const int row = find_row(&p.rows, task, &first);
        int outer = row;
        const int index = read_index(&indices, divmod(&outer, p.count));
        if (index < 0) continue;
        __global T *destination = y + (outer * p.rule.size + index) * p.rows.width;
        NO_UNROLL EACH_TASK_VECTOR(p.rows, v, column, first) {
            const uint mask = prefix_mask(p.rows.width - column);
            STORE(T, destination + column, 1, mask, LOAD(T, values + row * p.rows.width + column, 1, mask));
        }
    }
}

typedef struct {
    IndexRule rule;
    int count;
    int finds_last;
} Tally;

// For each place, how many indices name it, or the last that does. Neither depends on who comes first.
KERNEL tally_indices(INDEX_PARAMETERS, TENSOR(int, table), const Tally t) {
    const Indices indices = INDICES(t.rule);
    SEEK(table);
    EACH_TASK(i, t.count) {
        const int index = read_index(&indices, i);
        if (index < 0) continue;
        if (t.finds_last) atomic_max(table + index, i);
        else atomic_inc(table + index);
    }
}

KERNEL keep_last(INDEX_PARAMETERS, TENSOR(int, table), TENSOR(int, kept), const Tally t) {
    const Indices indices = INDICES(t.rule);
    SEEK(table), SEEK(kept);
    EACH_TASK(i, t.count) {
        const int index = read_index(&indices, i);
        kept[i] = index >= 0 && *GUARDED(table + MAX(index, 0)) == i ? index : -1;
    }
}
