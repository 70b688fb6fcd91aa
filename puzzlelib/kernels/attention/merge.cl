// The second launch of a pass of attention whose tasks share results.

typedef struct {
    int parts, all_rows, columns;
    int stagger, lead;           // part p has only the rows from p * stagger - lead on
    Divisor slots, rows, heads;  // `slots` work-items share a row
    Strides out;
} Merge;

#define AT_ONCE (GPU ? 4 : 1)  // parts whose loads are under way together

// Adds the partial results of a split, [part][row][column], which are in `stored_parts` or in `real_parts`.
// Those of the forward pass come with their statistics, and count by their portion of the softmax's sum.
KERNEL attention_merge(TENSOR(T, stored_parts), TENSOR(real, real_parts), TENSOR(real, part_statistics),
                       TENSOR(T, out), TENSOR(real, statistics), const Merge merge) {
    SEEK(stored_parts), SEEK(real_parts), SEEK(part_statistics), SEEK(out), SEEK(statistics);
    int rest = get_global_id(0);
    const int slot = divmod(&rest, merge.slots), row = rest, stride = merge.slots.value * VEC_SIZE;
    if (row >= merge.all_rows) return;
    const int row_in_head = divmod(&rest, merge.rows);
    const int parts = merge.stagger ? MIN(merge.parts, (row_in_head + merge.lead) / merge.stagger + 1)
        : merge.parts;
    out += row_in_head * merge.out.row;
    out += divmod(&rest, merge.heads) * merge.out.head;
    out += rest * merge.out.batch;

    NO_UNROLL for (int column = slot * VEC_SIZE; column < merge.columns; column += stride) {
        const uint valid = prefix_mask(merge.columns - column);
        realv sum = ZERO, row_sum = ZERO;
        real row_max = LOWEST;
        NO_UNROLL for (int first = 0; first < parts; first += AT_ONCE) {
            realv partial[AT_ONCE];
            real own_max[AT_ONCE], own_inverse[AT_ONCE];
            EACH(p, AT_ONCE) {
                const int part = MIN(first + p, parts - 1);
                const int at = (part * merge.all_rows + row) * merge.columns + column;
                own_max[p] = statistics ? part_statistics[2 * part * merge.all_rows + row] : 0;
                own_inverse[p] = statistics ? part_statistics[(2 * part + 1) * merge.all_rows + row] : 1;
                partial[p] = real_parts ? LOAD(real, real_parts + at, 1, valid)
                    : LOAD(T, stored_parts + at, 1, valid);
            }
            EACH(p, AT_ONCE) if (first + p < parts && own_inverse[p] != 0) {
                realv correction = ONE, weight = ONE;
                if (statistics) {
                    const real new_max = MAX(row_max, own_max[p]);
                    correction = decay((realv)(row_max - new_max));
                    weight = decay((realv)(own_max[p] - new_max)) / own_inverse[p];
                    row_max = new_max, row_sum = row_sum * correction + weight;
                }
                sum = sum * correction + weight * partial[p];
            }
        }
        const realv inverse = row_sum == ZERO ? ZERO : ONE / row_sum;
        STORE(T, out + column, 1, valid, statistics ? sum * inverse : sum);
        if (statistics && column == 0) {
            STORE(real, statistics + row, 1, 1, row_sum == ZERO ? ZERO : (realv)(row_max));
            STORE(real, statistics + merge.all_rows + row, 1, 1, inverse);
        }
    }
}
