// Transposes several stacks of matrices in one launch, and rounds them to T on the way: the weights of
// convolutions, and their gradients. Each stack is a job, with groups of its own and a slot among the
// arguments. The host defines SLOTS(X) as X(number) for each of the JOBS slots.
//
// A group moves a tile through local memory, so that both sides touch neighbours.

typedef struct {
    int first_group;  // beyond the last group, in a slot without a job
    int rows, columns;
    int width_bits;  // a tile has 2^width_bits columns, and 2^TILE_BITS elements
    int wide;        // whether the source is of `real` and not of T
} Job;

typedef struct {
    Job at[JOBS];
} Jobs;

#include "include/jobs.cl"

#define TAKE_JOB(i) \
    TAKE_TENSORS(i) TAKE(first_group, i), TAKE(rows, i), TAKE(columns, i), TAKE(width_bits, i), TAKE(wide, i);

#if GPU
#define ROUNDS_LOOP UNROLL for
#else
#define ROUNDS_LOOP NO_UNROLL for
#endif
#define EACH_OWN(i)                                                                                   \
    ROUNDS_LOOP (int done = 0, i = get_local_id(0); done < 1 << TILE_BITS; done += GROUP, i += GROUP)
// Past an edge it repeats the last element, so that no load stands in a branch and waits for the one before.
#define READ_TILE(type)                                                                          \
    EACH_OWN(i) {                                                                                \
        const int row = i >> width_bits, column = i & (width - 1);                               \
        const int at = MIN(top + row, rows - 1) * columns + MIN(left + column, columns - 1);     \
        tile[row * pitch + column] = LOAD(type, (const __global type *)x + x_offset + at, 1, 1); \
    }

KERNEL transposes(SLOTS(JOB_PARAMETERS) const Jobs jobs) {
    __local real tile[3 << (TILE_BITS - 1)];  // an odd pitch, against bank conflicts, adds at most half
    const int group = get_group_id(0);
    __global T *x, *out;
    long x_offset, out_offset;
    int first_group = 0, rows = 0, columns = 0, width_bits = 0, wide = 0;
    SLOTS(TAKE_JOB)

    const int height_bits = TILE_BITS - width_bits, width = 1 << width_bits, pitch = width | 1;
    const uint across = ((columns - 1) >> width_bits) + 1, down = ((rows - 1) >> height_bits) + 1;
    const uint own = group - first_group, band = own / across, matrix = band / down;
    const int left = (own - band * across) << width_bits, top = (band - matrix * down) << height_bits;
    x_offset += matrix * rows * columns, out_offset += matrix * rows * columns;

    if (!T_IS_NARROW || wide) READ_TILE(real)
    else READ_TILE(T)
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_OWN(i) {
        const int column = i >> height_bits, row = i - (column << height_bits);
        if (top + row < rows && left + column < columns)
            PUT(out + out_offset + (left + column) * rows + top + row, tile[row * pitch + column]);
    }
}
