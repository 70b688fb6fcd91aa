// Reordering a table of neighbours, so that the rows of a tile lack the same taps.

#include "cores/tasks.cl"

typedef struct {
    int count, taps;
    Divisor voxels;
} Table;

#define ROW_OF(rank) (order ? order[order_offset + (rank)] : (rank))

// A bit for each tap that a voxel has.
KERNEL find_masks(TENSOR(int, table), TENSOR(int, masks), const Table t) {
    SEEK(table), SEEK(masks);
    EACH_TASK(rank, t.count) {
        int mask = 0;
        for (int tap = 0; tap < t.taps; tap++) mask |= (table[tap * t.count + rank] >= 0) << tap;
        masks[rank] = mask;
    }
}

KERNEL permute_table(TENSOR(int, table), TENSOR(int, order), TENSOR(int, ranks), TENSOR(int, sources),
                     TENSOR(int, rows), const Table t) {
    SEEK(table), SEEK(ranks), SEEK(sources), SEEK(rows);
    EACH_TASK(entry, t.taps * t.count) {
        int tap = entry;
        const int slot = divmod(&tap, t.voxels), rank = ranks[slot];
        sources[entry] = table[tap * t.count + rank];
        if (tap == 0) rows[slot] = ROW_OF(rank);
    }
}

KERNEL flag_pairs(TENSOR(int, table), TENSOR(int, flags), const Table t) {
    SEEK(table), SEEK(flags);
    EACH_TASK(entry, t.taps * t.count) flags[entry] = table[entry] >= 0;
}

// Each tap's pairs come first, and -1 fills the rest. `places` is the scan of the flags.
KERNEL list_pairs(TENSOR(int, table), TENSOR(int, order), TENSOR(int, places), TENSOR(int, sources),
                  TENSOR(int, rows), const Table t) {
    SEEK(table), SEEK(places), SEEK(sources), SEEK(rows);
    EACH_TASK(entry, t.taps * t.count) {
        const int start = quotient(entry, t.voxels) * t.count, rank = entry - start, before = places[start];
        if (table[entry] >= 0) {
            const int place = start + places[entry] - before;
            sources[place] = table[entry], rows[place] = ROW_OF(rank);
        }
        if (rank >= places[start + t.count] - before) sources[entry] = rows[entry] = -1;
    }
}
