// Running sums, products and extremes along the middle axis of (outer, size, inner). Each (outer, inner) is a
// line.
//
// The gradient of a running product y of x is a scan too, from the end and without a division, so zeros need
// no care: dx[i] = y[i - 1] * s[i], where s[i] = x[i + 1] * s[i + 1] + dy[i]. Its State is the map
// s -> lo * s + hi.

#include "include/collectives.cl"

#define HAS_PAIRS (BACKWARD || ADDS_EXPONENTIALS)
#if !HAS_PAIRS
#define State realv
#elif GPU
#define State CAT(real, 2)
#else
#define State CAT(real, 16)  // VEC_SIZE is 8
#endif

#if BACKWARD
#define IDENTITY ((State)(ONE, ZERO))
INLINE State then(State a, State b) { return (State)(a.lo * b.lo, a.hi * b.lo + b.hi); }
#elif ADDS_EXPONENTIALS  // the largest term, and the sum of exp(term - largest)
#define IDENTITY ((State)((realv)(-INFINITY), ZERO))
INLINE realv sum_below(State a, realv peak) { return a.lo == peak ? a.hi : a.hi * exp(a.lo - peak); }
INLINE State then(State a, State b) {
    const realv peak = fmax(a.lo, b.lo);
    return (State)(peak, sum_below(a, peak) + sum_below(b, peak));
}
#elif EXTREME  // 1 for the largest, -1 for the least. NaN wins, and of equals the later
#if FLOATING
#define IDENTITY ((realv)(EXTREME > 0 ? -INFINITY : INFINITY))
#else
#define IDENTITY ((realv)(EXTREME > 0 ? LONG_MIN : LONG_MAX))
#endif
INLINE State then(State a, State b) { return ((EXTREME > 0 ? a > b : a < b) | IS_NAN(a)) ? a : b; }
#else
#define IDENTITY (MULTIPLIES ? ONE : ZERO)
INLINE State then(State a, State b) { return MULTIPLIES ? a * b : a + b; }
#endif

typedef struct {
    int lines, size, inner;  // on a CPU, a line is a vector of them
    int reversed;
    Divisor per_outer;  // lines
    int per_group;
    int member_bits, spacing_bits;  // the work-items that share a line, and their distance in the group
    int block;                      // elements
    Divisor blocks;                 // of a line
} Lines;

typedef struct {
    const __global T *terms, *factors, *products;  // for the gradient: dy, x and y
    int start, step, size;
    uint mask;
} Line;

#define LINE_PARAMETERS TENSOR(T, terms), TENSOR(T, factors), TENSOR(T, products)
#define DECLARE_LINE(line, number, s)                                                                    \
    int outer = number;                                                                                  \
    const int column = divmod(&outer, s.per_outer) * VEC_SIZE;                                           \
    const Line line = {terms + terms_offset,                                                             \
                       factors + factors_offset,                                                         \
                       products + products_offset,                                                       \
                       (outer * s.size + (s.reversed ? s.size - 1 : 0)) * s.inner + column,              \
                       s.reversed ? -s.inner : s.inner,                                                  \
                       s.size,                                                                           \
                       prefix_mask(s.inner - column)}
#define AT(line, i) ((line)->start + (i) * (line)->step)

INLINE State state_at(const Line *line, int i) {
    const realv term = LOAD(T, line->terms + AT(line, i), 1, line->mask);
#if BACKWARD
    return (State)(i > 0 ? LOAD(T, line->factors + AT(line, i - 1), 1, line->mask) : ONE, term);
#elif ADDS_EXPONENTIALS
    return (State)(term, ONE);
#else
    return term;
#endif
}

INLINE void store_result(__global T *y, const Line *line, int i, State state) {
#if BACKWARD
    const realv before = i + 1 < line->size ? LOAD(T, line->products + AT(line, i + 1), 1, line->mask) : ONE;
    STORE(T, y + AT(line, i), 1, line->mask, before * state.hi);
#elif ADDS_EXPONENTIALS
    STORE(T, y + AT(line, i), 1, line->mask, state.lo + log(state.hi));
#else
    STORE(T, y + AT(line, i), 1, line->mask, state);
#endif
}

#if GPU
// What a run of members comes to, and the same without its last. A float sum cannot be taken back.
#if HAS_PAIRS
#define Prefixes CAT(real, 4)
#else
#define Prefixes CAT(real, 2)
#endif
#define JOINED(a, b) (Prefixes)(then((a).lo, (b).lo), then((a).lo, (b).hi))

// A group has a block of several lines. With no y, it leaves each block's total, and a second launch starts
// each block from the totals before it.
KERNEL scan_lines(LINE_PARAMETERS, TENSOR(real, totals), TENSOR(T, y), const Lines s) {
    __local Prefixes shared[GROUP];
    const int id = get_local_id(0), members = 1 << s.member_bits, spacing = 1 << s.spacing_bits;
    const int member = id >> s.spacing_bits & (members - 1);
    int group = get_group_id(0);
    const int block = divmod(&group, s.blocks);
    const int segment = id >> s.spacing_bits >> s.member_bits;
    const int wanted = group * s.per_group + segment * spacing + (id & (spacing - 1));
    const int number = MIN(wanted, s.lines - 1);
    DECLARE_LINE(line, number, s);
    __global State *own_totals = (__global State *)(totals + totals_offset) + number * s.blocks.value;

    State carried = IDENTITY;
    NO_UNROLL for (int first = 0; first < (y ? block : 0); first += members) {
        const State earlier = first + member < block ? *GUARDED(own_totals + first + member) : IDENTITY;
        Prefixes prefixes = (Prefixes)(earlier, IDENTITY), all;
        GROUP_SCAN(Prefixes, PLAIN, JOINED, prefixes, all, members, spacing, shared);
        carried = then(carried, all.lo);
    }
    const int end = block * s.block + MIN(s.block, s.size - block * s.block);
    NO_UNROLL for (int tile = block * s.block; tile < end; tile += members * RUN) {
        const int first = tile + member * RUN, count = wanted < s.lines ? end - first : 0;
        State run[RUN];
        EACH(i, RUN) run[i] = i < count ? state_at(&line, first + i) : IDENTITY;
        EACH(i, RUN - 1) run[i + 1] = then(run[i], run[i + 1]);
        Prefixes prefixes = (Prefixes)(run[RUN - 1], IDENTITY), all;
        GROUP_SCAN(Prefixes, PLAIN, JOINED, prefixes, all, members, spacing, shared);
        const State before = then(carried, prefixes.hi);
        EACH(i, RUN) if (y && i < count) store_result(y + y_offset, &line, first + i, then(before, run[i]));
        carried = then(carried, all.lo);
    }
    if (!y && member == 0 && wanted < s.lines) own_totals[block] = carried;
}
#else
// Each run starts anew, so that a long sum does not round away its small terms.
KERNEL scan_lines(LINE_PARAMETERS, TENSOR(real, totals), TENSOR(T, y), const Lines s) {
    const int first_line = get_group_id(0) * s.per_group;
    for (int number = first_line; number < MIN(first_line + s.per_group, s.lines); number++) {
        DECLARE_LINE(line, number, s);
        State carried = IDENTITY;
        for (int first = 0; first < s.size; first += RUN) {
            State run = IDENTITY;
            NO_UNROLL for (int i = first; i < MIN(first + RUN, s.size); i++) {
                run = then(run, state_at(&line, i));
                store_result(y + y_offset, &line, i, then(carried, run));
            }
            carried = then(carried, run);
        }
    }
}
#endif
