// One pass of a radix sort: a stable sort by one digit. KEY is uint or ulong. Each group owns a block of the
// keys and counts its digits. The scan of all counts, digit by digit, is where each block puts each digit.

#define WORDS CEIL_DIV(GROUP, 32)

typedef struct {
    int size, block, shift, digits;
    uint limit_low, limit_high;  // larger keys count as equal to the limit
} Pass;

#define EACH_DIGIT(digit, p) for (int digit = get_local_id(0); digit < p.digits; digit += GROUP)
#define COUNT_OF(digit) ((digit) * get_num_groups(0) + get_group_id(0))
#define EACH_ROUND(first, p)                                                                             \
    for (int first = get_group_id(0) * p.block, end = first + MIN(p.block, p.size - first); first < end; \
         first += GROUP)

#if GPU
#define SYNCHRONIZE() barrier(CLK_LOCAL_MEM_FENCE)
#define INCREMENT(p) atomic_inc(p)
#else
#define SYNCHRONIZE()
#define INCREMENT(p) (*(p))++
#endif

// A processor follows only a few streams by itself, and here each digit has two.
#define FETCH_AHEAD(p) PREFETCH((size_t)(p) + 64)

INLINE int digit_of(KEY key, const Pass *p) {
    const KEY limit = (ulong)p->limit_high << 32 | p->limit_low;
    return MIN(key, limit) >> p->shift & (p->digits - 1);
}

KERNEL count_digits(TENSOR(KEY, keys), TENSOR(int, counts), const Pass p) {
    __local int count[MOST_DIGITS];
    SEEK(keys), SEEK(counts);
    EACH_DIGIT(digit, p) count[digit] = 0;
    SYNCHRONIZE();
    EACH_ROUND(first, p) {
        const int i = first + get_local_id(0);
        if (i < end) INCREMENT(count + digit_of(keys[i], &p));
    }
    SYNCHRONIZE();
    EACH_DIGIT(digit, p) counts[COUNT_OF(digit)] = count[digit];
}

// Hands out the next places of the digits in the order of the work-items, all of which must call it. Each
// sets its bit among its digit's `peers`, and the bits below its own are then its rank. `peers` is left
// clear.
INLINE int take_place(int digit, bool active, __local int *next, __local uint *peers) {
#if GPU
    const int word = get_local_id(0) / 32;
    const uint bit = 1u << get_local_id(0) % 32;
    __local uint *own = peers + word * MOST_DIGITS + digit;
    if (active) atomic_or(own, bit);
    SYNCHRONIZE();
    const uint below = *own & (bit - 1);
    int rank = popcount(below), count = 0;
    UNROLL for (int other = 0; other < WORDS; other++) {
        const int those = popcount(peers[other * MOST_DIGITS + digit]);
        rank += other < word ? those : 0;
        count += those;
    }
    const int place = next[digit] + rank;
    SYNCHRONIZE();
    if (active && !below) *own = 0;
    if (active && rank == 0) next[digit] = place + count;
    SYNCHRONIZE();
    return place;
#else
    return next[digit]++;
#endif
}

// With no `positions`, they are 0, 1, 2 and so on.
KERNEL place_keys(TENSOR(KEY, keys), TENSOR(int, positions), TENSOR(int, starts), TENSOR(KEY, sorted_keys),
                  TENSOR(int, sorted_positions), const Pass p) {
    __local int next[MOST_DIGITS];
    __local uint peers[WORDS * MOST_DIGITS];
    SEEK(keys), SEEK(starts), SEEK(sorted_keys), SEEK(sorted_positions);
    EACH_DIGIT(digit, p) {
        next[digit] = starts[COUNT_OF(digit)];
        UNROLL for (int word = 0; word < WORDS; word++) peers[word * MOST_DIGITS + digit] = 0;
    }
    SYNCHRONIZE();
    EACH_ROUND(first, p) {
        const int i = first + get_local_id(0);
        const bool active = i < end;
        const KEY key = active ? keys[i] : 0;
        const int position = active && positions ? positions[positions_offset + i] : i;
        const int place = take_place(digit_of(key, &p), active, next, peers);
        if (active) sorted_keys[place] = key, sorted_positions[place] = position;
        FETCH_AHEAD(sorted_keys + place), FETCH_AHEAD(sorted_positions + place);
    }
}
