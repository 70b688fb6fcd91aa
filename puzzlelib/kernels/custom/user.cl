// Users' own C expressions, which the host wraps in functions ahead of this text. It defines
//   PARAMETERS, ARGUMENTS  of the kernel and of those functions, each with a comma after it
//   RUN or CHAINS          the consecutive elements of one work-item, which are many on a CPU

#ifndef REDUCING

typedef struct {
    int start, step, count;
} Slice;

KERNEL user_elementwise(PARAMETERS const Slice slice) {
    const int first = get_global_id(0) * RUN, end = MIN(first + RUN, slice.count);
    if (slice.step == 1) {  // apart, so that the compiler can make vectors of it
        for (int k = first; k < end; k++) user_operation(ARGUMENTS slice.start + k);
    } else {
        NO_UNROLL for (int k = first; k < end; k++) user_operation(ARGUMENTS slice.start + k * slice.step);
    }
}

#else
#include "include/collectives.cl"

typedef struct {
    int count, share;  // of all groups, and of each
} Range;

// A CPU keeps CHAINS results apart, for the compiler to make vectors of. On a GPU the work-items are those.
#define REDUCE(element)                                                                                \
    const int id = get_local_id(0), first = get_group_id(0) * range.share;                             \
    const int end = first + MIN(range.share, range.count - first);                                     \
    user_result chain[CHAINS];                                                                         \
    for (int c = 0; c < CHAINS; c++) chain[c] = user_neutral();                                        \
    int i = first + id;                                                                                \
    for (; i + CHAINS <= end; i += CHAINS * GROUP)                                                     \
        for (int c = 0; c < CHAINS; c++) chain[c] = user_reduce(chain[c], element(i + c));             \
    for (; i < end; i++) chain[0] = user_reduce(chain[0], element(i));                                 \
    for (int c = 1; c < CHAINS; c++) chain[0] = user_reduce(chain[0], chain[c]);                       \
    __local user_result shared[GROUP];                                                                 \
    GROUP_REDUCE(user_result, PLAIN, user_reduce, chain[0], GROUP, 1, shared);                         \
    if (id == 0) results[results_offset + get_group_id(0)] = chain[0];

#define MAPPED(i) user_map(ARGUMENTS i)
KERNEL user_reduction(PARAMETERS TENSOR(user_result, results), const Range range) { REDUCE(MAPPED) }

#define PARTIAL(i) partials[partials_offset + i]
KERNEL user_merge(TENSOR(user_result, partials), TENSOR(user_result, results), const Range range) {
    REDUCE(PARTIAL)
}

#endif

INLINE uint user_bf16_bits(float value) { return bf16_bits(value); }
