// Sorting points into voxels. A point starts with AXES coordinates, x first; a voxel's end with x.

#include "include/division.cl"
#include "sparse/keys.cl"

typedef struct {
    Grid grid;  // counts the points, and has x first too
    int features, voxels, room;
    float lowest[AXES], sides[AXES];
} Voxels;

// The cell along one axis, or -1, also for NaN.
INLINE int cell_of(const __global float *point, const Voxels *v, int axis) {
    const float cell = floor(rounded_divide(point[axis] - v->lowest[axis], v->sides[axis]));
    return cell >= 0 && cell < v->grid.size[axis] ? (int)cell : -1;
}

KERNEL locate_points(TENSOR(float, points), TENSOR(long, keys), const Voxels v) {
    SEEK(points), SEEK(keys);
    EACH_TASK(i, v.grid.count) {
        long key = 0;
        EACH(axis, AXES) {
            const int cell = cell_of(points + i * v.features, &v, axis);
            key = key < 0 || cell < 0 ? -1 : key * v.grid.size[axis] + cell;
        }
        keys[i] = key;
    }
}

// The keys are sorted, with those of stray points last. `numbers` has the voxel that each point opens.
KERNEL fill_voxels(TENSOR(float, points), TENSOR(long, keys), TENSOR(int, order), TENSOR(int, numbers),
                   TENSOR(float, voxels), TENSOR(int, indices), TENSOR(int, counts), TENSOR(long, ids),
                   const Voxels v) {
    SEEK(points), SEEK(keys), SEEK(order), SEEK(numbers);
    SEEK(voxels), SEEK(indices), SEEK(counts), SEEK(ids);
    EACH_TASK(i, v.grid.count) {
        const long key = keys[i];
        const int start = key < 0 ? i : rank_of(keys, i, key), place = i - start;
        const int voxel = key < 0 ? v.voxels : numbers[order[start]];
        ids[order[i]] = voxel < v.voxels ? voxel : -1;
        if (voxel >= v.voxels || place >= v.room) continue;
        const __global float *point = points + order[i] * v.features;
        for (int f = 0; f < v.features; f++) voxels[(voxel * v.room + place) * v.features + f] = point[f];
        if (place == 0) EACH(axis, AXES) indices[voxel * AXES + AXES - 1 - axis] = cell_of(point, &v, axis);
        if (place == v.room - 1 || i == v.grid.count - 1 || keys[i + 1] != key) counts[voxel] = place + 1;
    }
}
