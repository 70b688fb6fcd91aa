// Pooling over a table of neighbours, forward and backward. A task is some vectors of one result row.

#include "cores/tasks.cl"

enum { MAXIMUM, MEAN, CHOSEN, SHARED };  // two poolings, and then their gradients

typedef struct {
    int count, taps;
    Rows rows;
} Pooling;

// `notes` is what a forward pass leaves: the source of each maximum, or the number of terms in each row.
KERNEL pool_rows(TENSOR(T, x), TENSOR(int, table), TENSOR(int, order), TENSOR(int, notes), TENSOR(T, y),
                 const Pooling p) {
    SEEK(x), SEEK(table), SEEK(notes), SEEK(y);
    const int width = p.rows.width;
    EACH_TASK(task, p.rows.tasks) {
        int first;
        const int rank = find_row(&p.rows, task, &first), row = order ? order[order_offset + rank] : rank;
        realv result[TASK_VECTORS];
        realintv best[TASK_VECTORS];
        EACH(v, TASK_VECTORS) result[v] = ZERO, best[v] = -1;
        int terms = 0;
        NO_UNROLL for (int tap = 0; tap < p.taps; tap++) {
            const int source = table[tap * p.count + rank];
            if (source < 0) continue;
            const real share = MODE == SHARED ? (real)1 / notes[source] : 1;
            UNROLL EACH_TASK_VECTOR(p.rows, v, column, first) {
                const uint mask = prefix_mask(width - column);
                const realv value = LOAD(T, x + source * width + column, 1, mask);
                if (MODE == MAXIMUM) {
                    const realintv wins = (best[v] < 0) | (value > result[v]) | IS_NAN(value);
                    result[v] = wins ? value : result[v], best[v] = wins ? (realintv)(source) : best[v];
                } else if (MODE == CHOSEN) {
                    const intv winner = READ(int, notes + source * width + column, 1, mask);
                    result[v] += CONVERT(realint, winner) == row ? value : ZERO;
                } else {
                    result[v] += value * share;
                }
            }
            terms++;
        }
        if (MODE == MEAN && first == 0) notes[row] = terms;
        UNROLL EACH_TASK_VECTOR(p.rows, v, column, first) {
            const uint mask = prefix_mask(width - column);
            STORE(T, y + row * width + column, 1, mask, MODE == MEAN ? result[v] / terms : result[v]);
            if (MODE == MAXIMUM) WRITE(int, notes + row * width + column, 1, mask, CONVERT(int, best[v]));
        }
    }
}
