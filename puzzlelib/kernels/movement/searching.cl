// Finding places: of values in sorted rows, of elements that stand out, and of flat positions in a shape.

#include "movement/order.cl"
#include "cores/tasks.cl"

typedef struct {
    int count;        // of all values
    Divisor per_row;  // values
    int size;         // of a sorted row
    int after_equals;
} Search;

KERNEL search_sorted(TENSOR(T, sorted), TENSOR(T, values), TENSOR(long, places), const Search s) {
    SEEK(sorted), SEEK(values), SEEK(places);
    EACH_TASK(i, s.count) {
        const __global T *row = sorted + quotient(i, s.per_row) * s.size;
        const Key wanted = key_of(GET(values + i));
        int low = 0, high = s.size;
        while (low < high) {
            const int middle = low + ((high - low) >> 1);
            const Key key = key_of(GET(row + middle));
            const bool is_before = s.after_equals ? key <= wanted : key < wanted;
            low = is_before ? middle + 1 : low, high = is_before ? high : middle;
        }
        places[i] = low;
    }
}

KERNEL flag_nonzero(TENSOR(T, x), TENSOR(int, flags), const int count) {
    SEEK(x), SEEK(flags);
    EACH_TASK(i, count) flags[i] = key_of(GET(x + i)) != key_of(0);
}

KERNEL flag_changes(TENSOR(T, x), TENSOR(int, flags), const int count) {
    SEEK(x), SEEK(flags);
    EACH_TASK(i, count) flags[i] = i == 0 || key_of(GET(x + i)) != key_of(GET(x + MAX(i - 1, 0)));
}

typedef struct {
    int count;
    Divisor pitch, size;
} Axis;

KERNEL unravel(TENSOR(long, positions), TENSOR(long, coordinates), const Axis axis) {
    SEEK(positions), SEEK(coordinates);
    EACH_TASK(i, axis.count) {
        int rest = quotient(positions[i], axis.pitch);
        coordinates[i] = divmod(&rest, axis.size);
    }
}
