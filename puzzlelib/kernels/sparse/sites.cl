// From coordinates to keys and back. T is the type of the coordinates.

#include "sparse/keys.cl"

// Lowers `stray` to the first row that is outside the grid.
KERNEL encode_keys(TENSOR(T, indices), TENSOR(long, keys), TENSOR(int, stray), const Grid grid) {
    SEEK(indices), SEEK(keys), SEEK(stray);
    EACH_TASK(row, grid.count) {
        ulong key = 0;
        bool is_inside = true;
        EACH(axis, AXES) {
            const T index = indices[row * AXES + axis];
            is_inside &= index >= 0 && index < grid.size[axis];
            key = key * grid.size[axis] + index;
        }
        keys[row] = is_inside ? key : 0;
        if (!is_inside) atomic_min(stray, row);
    }
}

KERNEL decode_keys(TENSOR(long, keys), TENSOR(T, indices), const Grid grid) {
    SEEK(keys), SEEK(indices);
    EACH_TASK(row, grid.count) {
        ulong key = keys[row];
        UNROLL for (int axis = AXES - 1; axis >= 0; axis--) {
            const ulong rest = key >> 32 ? key / grid.size[axis] : (uint)key / (uint)grid.size[axis];
            indices[row * AXES + axis] = key - rest * grid.size[axis];
            key = rest;
        }
    }
}

// Lowers `repeat` to the first row whose key an earlier row has. The sort was stable.
KERNEL find_repeat(TENSOR(long, keys), TENSOR(int, order), TENSOR(int, repeat), const int count) {
    SEEK(keys), SEEK(order), SEEK(repeat);
    EACH_TASK(i, count) if (i > 0 && keys[i] == keys[i - 1]) atomic_min(repeat, order[i]);
}

// Flags the first of equal keys, at its own position or at the one in `order`. A negative key is none.
KERNEL flag_firsts(TENSOR(long, keys), TENSOR(int, order), TENSOR(int, flags), const int count) {
    SEEK(keys), SEEK(flags);
    EACH_TASK(i, count)
        flags[order ? order[order_offset + i] : i] = keys[i] >= 0 && (i == 0 || keys[i] != keys[i - 1]);
}

// Keeps the flagged keys, or without `keys` their positions. `places` is the scan of the flags.
KERNEL keep_flagged(TENSOR(long, keys), TENSOR(int, places), TENSOR(long, kept), const int count) {
    SEEK(places), SEEK(kept);
    EACH_TASK(i, count) if (places[i + 1] != places[i]) kept[places[i]] = keys ? keys[keys_offset + i] : i;
}

KERNEL rank_keys(TENSOR(long, keys), const int known, TENSOR(long, wanted), TENSOR(int, ranks),
                 const int count) {
    SEEK(keys), SEEK(wanted), SEEK(ranks);
    EACH_TASK(i, count) ranks[i] = rank_of(keys, known, wanted[i]);
}
