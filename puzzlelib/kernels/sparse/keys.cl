// A voxel's key is its place in the dense grid, in 64 bits. Sorted keys stand in for that grid.

#include "cores/tasks.cl"

typedef struct {
    int count;
    int size[AXES];
} Grid;

// Moves `at` forward to the first key that is not below `wanted`, or to `last`. It gallops, so the cost is
// the logarithm of the distance.
INLINE int seek(const __global long *keys, int at, int last, long wanted) {
    if (at >= last || keys[at] >= wanted) return at;
    int step = 1;
    while (step < last - at && keys[at + step] < wanted) at += step, step *= 2;
    for (step /= 2; step > 0; step /= 2) at += step < last - at && keys[at + step] < wanted ? step : 0;
    return at + 1;
}

// The number of keys below `wanted`.
INLINE int rank_of(const __global long *keys, int count, long wanted) {
    int below = 0;
    for (int step = count ? 1 << (31 - clz(count)) : 0; step > 0; step /= 2)
        below += step <= count - below && keys[below + step - 1] < wanted ? step : 0;
    return below;
}
