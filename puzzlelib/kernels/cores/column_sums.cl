// Adds up the rows of several matrices in one launch: gradients of biases and of norms' parameters, and the
// splits of products. Each matrix is a job, with groups of its own and a slot among the arguments. The host
// defines SLOTS(X) as X(number) for each of the JOBS slots.
//
// Neighbours have neighbouring vectors of columns, and the members who share one take the rows in turn.

#include "include/collectives.cl"
#include "include/jobs.cl"

typedef struct {
    int first_group;  // beyond the last group, in a slot without a job
    int rows, columns;
    int split_rows;   // each so many rows give one row of results
    int vector_bits;  // a group has 2^vector_bits vectors, and the rest of its size shares each
    int wide;         // bit 0: the matrix is of `real` and not of T. Bit 1: the results are
} Job;

typedef struct {
    Job at[JOBS];
} Jobs;

#define TAKE_JOB(i)                                                        \
    TAKE_TENSORS(i) TAKE(first_group, i), TAKE(rows, i), TAKE(columns, i); \
    TAKE(split_rows, i), TAKE(vector_bits, i), TAKE(wide, i);

// Four loads overlap, and the additions keep the order of split_k.cl.
#define ROW(type, ahead, mask) \
    LOAD(type, (const __global type *)x + x_offset + (row + (ahead) * members) * columns + column, 1, mask)
#define ADD_ROWS(type, mask)                                                   \
    {                                                                          \
        NO_UNROLL for (; 3 * members < end - row; row += 4 * members) {        \
            realv four[4];                                                     \
            EACH(j, 4) four[j] = ROW(type, j, mask);                           \
            EACH(j, 4) sum += four[j];                                         \
        }                                                                      \
        NO_UNROLL for (; row < end; row += members) sum += ROW(type, 0, mask); \
    }
// With a mask that the compiler cannot see, each load would wait for the one before.
#define ADD_OWN_ROWS(type)                           \
    if (mask == FULL_MASK) ADD_ROWS(type, FULL_MASK) \
    else if (mask) ADD_ROWS(type, mask)

KERNEL column_sums(SLOTS(JOB_PARAMETERS) const Jobs jobs) {
    __local realv shared[GROUP];
    const int group = get_group_id(0), id = get_local_id(0);
    __global T *x, *out;
    long x_offset, out_offset;
    int first_group = 0, rows = 0, columns = 0, split_rows = 0, vector_bits = 0, wide = 0;
    SLOTS(TAKE_JOB)

    const int width = VEC_SIZE << vector_bits, across = (columns - 1) / width + 1;
    const int split = (group - first_group) / across, left = (group - first_group - split * across) * width;
    const int members = GROUP >> vector_bits, member = id >> vector_bits;
    const int column = left + (id - (member << vector_bits)) * VEC_SIZE;
    const uint mask = prefix_mask(columns - column);
    const int top = split * split_rows, end = top + MIN(split_rows, rows - top);

    int row = top + member;
    realv sum = ZERO;
    if (!T_IS_NARROW || wide & 1) {
        ADD_OWN_ROWS(real)
    } else {
        ADD_OWN_ROWS(T)
    }
    GROUP_SUM(realv, sum, members, 1 << vector_bits, shared);
    if (!mask || member != 0) return;
    out_offset += split * columns + column;
    if (!T_IS_NARROW || wide & 2) STORE(real, (__global real *)out + out_offset, 1, mask, sum);
    else STORE(T, out + out_offset, 1, mask, sum);
}
