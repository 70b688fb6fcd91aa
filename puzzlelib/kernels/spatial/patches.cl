// col2im: each pixel gathers its copies from the windows that hold it. Components lie along a row.

#include "include/lookup.cl"

typedef struct {
    int size, outputs, taps, dilation, before;
    Divisor stride;
} Axis;

typedef struct {
    int items;
    Divisor vectors, height;
    Axis y, x;
} Folding;

KERNEL fold_patches(TENSOR(T, patches), TENSOR(T, image), const Folding p) {
    int plane = get_global_id(0);
    if (plane >= p.items) return;
    SEEK(patches), SEEK(image);
    const int first = divmod(&plane, p.vectors) * VEC_SIZE, y = divmod(&plane, p.height);
    realv sum = ZERO;
    for (int i = 0, top = y + p.y.before; i < p.y.taps && top >= 0; i++, top -= p.y.dilation) {
        int row = top;
        if (divmod(&row, p.y.stride) || row >= p.y.outputs) continue;
        for (int j = 0; j < p.x.taps; j++) {
            const int line = ((plane * p.y.taps + i) * p.x.taps + j) * p.y.outputs + row;
            const int left = first + p.x.before - j * p.x.dilation;
            const __global T *copies = patches + line * p.x.outputs;
            if (p.x.stride.value == 1) {
                sum += LOAD(T, copies + left, 1, range_mask(left, 0, p.x.outputs));
            } else {
                const intv lefts = left + COMPONENT;
                intv column = MAX(lefts, (intv)(0));
                const intv rest = divmod_vector(&column, p.x.stride);
                sum += look_up(copies, (lefts >= 0) & (rest == 0) & (column < p.x.outputs) ? column : -2);
            }
        }
    }
    STORE(T, image + (plane * p.y.size + y) * p.x.size + first, 1, prefix_mask(p.x.size - first), sum);
}
