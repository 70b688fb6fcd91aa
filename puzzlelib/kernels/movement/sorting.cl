// Stable sorts in local memory. Rows are cut into spans of a power of two, and a group sorts one span or
// several. Of each, it writes the first `keep` values and their positions.

#include "movement/order.cl"
#include "cores/tasks.cl"

#define MOST_INSERTED 64  // on a CPU, keeping no more than this is quickest by insertion

typedef struct {
    int size, kept;  // the elements of a row, and of its result
    int spans;       // of all rows
    Divisor per_row;
    int span_bits, entries;  // a group has `entries` elements
    Divisor keep;
    int keep_bits;  // of the power of two that holds `keep`
    int descending;
} Spans;

#if GPU
#define SYNCHRONIZE() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define SYNCHRONIZE()
#endif
#define EACH_OF_GROUP(i, count) for (int i = GPU ? get_local_id(0) : 0; i < (count); i += GROUP)

// A bitonic network, in which slots break ties. Once runs are longer than what is kept, a merge of two takes
// the better half of their heads, and orders only that.
INLINE void merge_runs(__local Key *keys, __local ushort *slots, const Spans *s) {
    NO_UNROLL for (int run_bits = 0; run_bits < s->span_bits; run_bits++) {
        const int head_bits = MIN(run_bits, s->keep_bits), head = 1 << head_bits;
        NO_UNROLL for (int distance = head; distance > 0; distance >>= 1) {
            const bool mirrors = distance == head;
            const int pair_bits = mirrors ? head_bits : MIN(run_bits, s->keep_bits - 1);
            EACH_OF_GROUP(pair, s->entries >> (run_bits + 1) << pair_bits) {
                const int first = pair >> pair_bits << (run_bits + 1), i = pair & ((1 << pair_bits) - 1);
                const int low = first + 2 * i - (i & (distance - 1));
                const int high = mirrors ? first + (1 << run_bits) + head - 1 - i : low + distance;
                const Key a = keys[low], b = keys[high];
                const ushort a_slot = slots[low], b_slot = slots[high];
                const bool swaps = (b < a) | ((b == a) & (b_slot < a_slot));
                keys[low] = MIN(a, b), slots[low] = swaps ? b_slot : a_slot;
                keys[high] = MAX(a, b), slots[high] = swaps ? a_slot : b_slot;
            }
            SYNCHRONIZE();
        }
    }
}

// CPU: most elements lose against the last that is kept, and cost one comparison.
INLINE void insert_each(__local Key *keys, __local ushort *slots, int span, int keep) {
    for (int slot = 1; slot < span; slot++) {
        const Key key = keys[slot];
        if (slot >= keep && key >= keys[keep - 1]) continue;
        int at = MIN(slot, keep - 1);
        for (; at > 0 && keys[at - 1] > key; at--) keys[at] = keys[at - 1], slots[at] = slots[at - 1];
        keys[at] = key, slots[at] = slot;
    }
}

// `earlier` has the positions of x's elements, if they are what an earlier launch has kept.
KERNEL sort_spans(TENSOR(T, x), TENSOR(long, earlier), TENSOR(T, values), TENSOR(long, positions),
                  const Spans s) {
    __local Key keys[MOST_ENTRIES];
    __local ushort slots[MOST_ENTRIES];
    SEEK(x), SEEK(values), SEEK(positions);
    const int span = 1 << s.span_bits, own_spans = s.entries >> s.span_bits, first = GROUP_ID * own_spans;
    const Key flip = s.descending ? LAST_KEY : 0;
    EACH_OF_GROUP(entry, s.entries) {
        const int number = first + (entry >> s.span_bits), slot = entry & (span - 1);
        int row = number;
        const int column = divmod(&row, s.per_row) * span + slot;
        const bool is_there = number < s.spans && column < s.size;
        keys[entry] = is_there ? key_of(GET(x + row * s.size + column)) ^ flip : LAST_KEY;
        slots[entry] = slot;
    }
    SYNCHRONIZE();
    if (!GPU && s.keep.value <= MOST_INSERTED) {
        for (int at = 0; at < s.entries; at += span) insert_each(keys + at, slots + at, span, s.keep.value);
    } else {
        merge_runs(keys, slots, &s);
    }
    EACH_OF_GROUP(result, MIN(own_spans, s.spans - first) * s.keep.value) {
        int own = result;
        const int rank = divmod(&own, s.keep), entry = own * span + rank;
        int row = first + own;
        const int part = divmod(&row, s.per_row), place = part * s.keep.value + rank;
        if (place >= s.kept) continue;
        const int column = part * span + slots[entry], from = row * s.size + column;
        const Key key = keys[entry] ^ flip;
        const real value = names_one_value(key) ? value_of(key) : GET(x + from);
        PUT(values + row * s.kept + place, value);
        positions[row * s.kept + place] = earlier ? earlier[earlier_offset + from] : column;
    }
}

// For the radix sort, which takes the rows that are too long.
KERNEL order_keys(TENSOR(T, x), TENSOR(Key, keys), const int descending, const int count) {
    SEEK(x), SEEK(keys);
    EACH_TASK(i, count) keys[i] = key_of(GET(x + i)) ^ (descending ? LAST_KEY : 0);
}
