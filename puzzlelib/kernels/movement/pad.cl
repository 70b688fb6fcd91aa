// Padding of the last three axes, innermost first. Most of a row is a shifted copy, which moves in vectors.
// Its few other columns move one by one. The backward pass gathers, so it needs no atomics.

#include "cores/tasks.cl"

enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR };  // the values of MODE

typedef struct {
    int size, padded, before;
} Axis;

typedef struct {
    Axis axis[3];
    Divisor height, depth;  // of what is written
    Rows rows;
} Padding;

#define EACH_BIT(i, bits) for (uint left = bits, i; left && (i = LOWEST_BIT(left), true); left &= left - 1)

// The place that a padded place shows, or -1 for the constant.
INLINE int source_of(Axis axis, int padded) {
    const int i = padded - axis.before, last = axis.size - 1;
    if (i >= 0 && i <= last) return i;
    if (MODE == REFLECT) return i < 0 ? -i : 2 * last - i;
    if (MODE == REPLICATE) return i < 0 ? 0 : last;
    if (MODE == CIRCULAR) return i < 0 ? i + axis.size : i - axis.size;
    return -1;
}

KERNEL pad(TENSOR(T, x), TENSOR(RESULT, y), const real value, const Padding p) {
    SEEK(x), SEEK(y);
    const Axis along = p.axis[0];
    EACH_TASK(task, p.rows.tasks) {
        int first, plane = find_row(&p.rows, task, &first);
        __global RESULT *to = y + plane * along.padded;
        const int row = source_of(p.axis[1], divmod(&plane, p.height));
        const int layer = source_of(p.axis[2], divmod(&plane, p.depth));
        const __global T *from = x + ((plane * p.axis[2].size + layer) * p.axis[1].size + row) * along.size;
        const int end = row < 0 || layer < 0 ? 0 : MIN(along.before + along.size, along.padded);
        NO_UNROLL EACH_TASK_VECTOR(p.rows, v, column, first) {
            const uint mask = prefix_mask(along.padded - column);
            const uint copied = range_mask(column, along.before, end);
            const uint single = MODE == CONSTANT ? 0 : mask & ~copied;
            const realv values = LOAD(T, from + column - along.before, 1, copied);
            STORE(RESULT, to + column, 1, mask & ~single, is_in(copied) ? values : (realv)(value));
            EACH_BIT(i, single)
                STORE(RESULT, to + column + i, 1, 1, (realv)(GET(from + source_of(along, column + i))));
        }
    }
}

#if FLOATING
typedef struct {
    int begin, end;
} Range;

// The padded places that show place i: in the leading border (side -1), inside (0), or in the trailing one.
INLINE Range copies_of(Axis axis, int i, int side) {
    const int last = axis.size - 1, edge = side < 0 ? 0 : last;
    Range r = {i, i + 1};
    if (side != 0) {
        const int begin = MODE == REFLECT ? 2 * edge - i : i + side * axis.size;
        if (MODE != REPLICATE) r.begin = begin, r.end = begin + 1;
        else if (side < 0) r.begin = -axis.before, r.end = 0;
        else r.begin = axis.size, r.end = axis.padded - axis.before;
        if (MODE == REFLECT ? i == edge : MODE == REPLICATE ? i != edge : MODE == CONSTANT) r.end = r.begin;
    }
    return (Range){MAX(r.begin + axis.before, 0), MIN(r.end + axis.before, axis.padded)};
}

// The places that no border shows.
INLINE Range shown_once(Axis axis) {
    const int before = axis.before, after = axis.padded - axis.size - before;
    if (MODE == REFLECT) return (Range){before > 0 ? before + 1 : 0, axis.size - (after > 0 ? after + 1 : 0)};
    if (MODE == REPLICATE) return (Range){before > 0, axis.size - (after > 0)};
    return MODE == CIRCULAR ? (Range){after, axis.size - before} : (Range){0, axis.size};
}

INLINE bool has_one_copy(Axis axis, int i) {
    const Range once = shown_once(axis);
    return i >= once.begin && i < once.end && (uint)(i + axis.before) < axis.padded;
}

#define EACH_COPY(place, axis, i)                                                          \
    NO_UNROLL for (int side = -1; side <= 1; side++)                                       \
        for (Range r = copies_of(axis, i, side); r.begin < r.end; r.end = r.begin)         \
            NO_UNROLL for (int place = r.begin; place < r.end; place++)

// What a row of dy gives the vector at `column`.
INLINE realv row_sum(const __global T *row, Axis along, int column, uint mask) {
    const Range once = shown_once(along);
    const uint shown = mask & range_mask(column, -along.before, along.padded - along.before);
    realv sum = LOAD(T, row + column + along.before, 1, shown);
    EACH_BIT(i, mask & ~range_mask(column, once.begin, once.end)) {
        real borders = 0;
        UNROLL for (int side = -1; side <= 1; side += 2) {
            const Range border = copies_of(along, column + i, side);
            NO_UNROLL for (int x = border.begin; x < border.end; x++) borders += GET(row + x);
        }
        sum += is_in(1u << i) ? (realv)(borders) : ZERO;
    }
    return sum;
}

#define ROW_SUM(z, y) \
    row_sum(dy + ((plane * p.axis[2].padded + z) * p.axis[1].padded + y) * along.padded, along, column, mask)

KERNEL pad_backward(TENSOR(T, dy), TENSOR(T, dx), const Padding p) {
    SEEK(dy), SEEK(dx);
    const Axis along = p.axis[0];
    EACH_TASK(task, p.rows.tasks) {
        int first, plane = find_row(&p.rows, task, &first);
        __global T *to = dx + plane * along.size;
        const int row = divmod(&plane, p.height), layer = divmod(&plane, p.depth);
        const bool single = has_one_copy(p.axis[1], row) && has_one_copy(p.axis[2], layer);
        NO_UNROLL EACH_TASK_VECTOR(p.rows, v, column, first) {
            const uint mask = prefix_mask(along.size - column);
            realv sum = ZERO;
            if (single) sum = ROW_SUM(layer + p.axis[2].before, row + p.axis[1].before);
            else EACH_COPY(z, p.axis[2], layer) EACH_COPY(y, p.axis[1], row) sum += ROW_SUM(z, y);
            STORE(T, to + column, 1, mask, sum);
        }
    }
}
#endif
