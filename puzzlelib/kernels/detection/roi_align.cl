// RoIAlign with the channels last, so that they share each sample's corners and weights. A region is cut into
// bins, and a bin is the mean of bilinear samples at the centres of its cells.
//
// How many samples there are depends on the boxes, so the backward pass cannot sort them. It gathers: a
// pixel finds its regions in bit masks, and a bin's weight is the product of one for each axis.

#include "cores/tasks.cl"
#include "include/division.cl"
#include "include/fault.cl"

// A fused multiply-add would move a sample across the image's border on some devices only.
#pragma OPENCL FP_CONTRACT OFF

#define WORD 32
#define MOST_CELLS 0x1p24f  // of a bin along an axis. A float counts no further
#define MARGIN 0.0625f      // in pixels, for rounding

typedef struct {
    int regions, images;
    Divisor size[2], bins[2];  // along x, then y
    Divisor words;             // of a mask
    int sampling_ratio, aligned;
    Rows rows;
} Pooling;

// A region along one axis. In memory it is FIELDS numbers.
typedef struct {
    real start, bin, cell;  // the last two are lengths, in pixels
    int cells;              // of a bin
} Frame;

#define FIELDS 4

INLINE Frame frame_of(const __global real *frames, int region, int axis) {
    const __global real *own = frames + (region * 2 + axis) * FIELDS;
    return (Frame){own[0], own[1], own[2], (int)own[3]};
}

INLINE real divided(real a, real b) { return rounded_divide((realv)(a), (realv)(b)).s0; }

// A region without an image, or with an edge that is not finite, has no cells.
KERNEL roi_frames(TENSOR(real, boxes), TENSOR(real, frames), TENSOR(int, images), __global Fault *fault,
                  const real scale, const Pooling p) {
    SEEK(boxes), SEEK(frames), SEEK(images);
    EACH_TASK(region, p.regions) {
        const __global real *box = boxes + region * 5;
        const bool has_image = box[0] > -1 && box[0] < p.images;
        if (!has_image) report_fault(fault, BAD_INDEX, convert_long_sat(box[0]), p.images);
        images[region] = has_image ? (int)box[0] : 0;
        EACH(axis, 2) {
            const real shift = p.aligned * (real)0.5f, start = box[1 + axis] * scale - shift;
            const real length = box[3 + axis] * scale - shift - start;
            const real bin = divided(p.aligned ? length : MAX(length, 1), p.bins[axis].value);
            const real wanted = p.sampling_ratio > 0 ? p.sampling_ratio : ceil(bin);
            const real cells = has_image && isfinite(length) && wanted > 0 ? MIN(wanted, MOST_CELLS) : 0;
            __global real *own = frames + (region * 2 + axis) * FIELDS;
            own[0] = start, own[1] = bin, own[2] = divided(bin, MAX(cells, 1)), own[3] = cells;
        }
    }
}

// Of `count` stretches of one `length` from `start` on, at least those that meet [low, high]. So a box that is
// far larger than the image makes no long loop.
INLINE int2 meeting(real start, real length, int count, real low, real high) {
    if (!(length > 0)) return (int2)(0, count);
    const real first = (low - MARGIN - start) / length, end = (high + MARGIN - start) / length + 1;
    return (int2)(first > 0 ? (int)MIN(first, count) : 0, end > 0 ? (int)MIN(end, count) : 0);
}

#define EACH_OF(i, range) NO_UNROLL for (int i = (range).x; i < (range).y; i++)

INLINE int2 cells_meeting(const Frame *f, int bin, real low, real high) {
    return meeting(f->start + bin * f->bin, f->cell, f->cells, low, high);
}

// A sample within a pixel of the image moves onto it. One that is further away gives a negative place.
INLINE real place_of(const Frame *f, int bin, int cell, int size) {
    const real place = f->start + bin * f->bin + (cell + (real)0.5f) * f->cell, last = size - 1;
    return place >= -1 && place <= size ? (place < 0 ? 0 : MIN(place, last)) : -2;
}

INLINE real share_of_sample(const Frame *x, const Frame *y) {
    return 1 / ((real)MAX(x->cells, 1) * MAX(y->cells, 1));
}

#define EACH_VECTOR(v, column) UNROLL EACH_TASK_VECTOR(p.rows, v, column, first)
#define MASK_AT(column) prefix_mask(p.rows.width - (column))

// With MAXIMUM, the largest term takes the place of the mean of the sums, as in ONNX.
INLINE realv combined(realv a, realv b) { return MAXIMUM ? ((a > b) | IS_NAN(a) ? a : b) : a + b; }

// From [image][y][x][channel] to [region][bin][channel].
KERNEL roi_pool(TENSOR(T, x), TENSOR(real, frames), TENSOR(int, images), TENSOR(T, y), const Pooling p) {
    SEEK(x), SEEK(frames), SEEK(images), SEEK(y);
    const int width = p.size[0].value, height = p.size[1].value;
    EACH_TASK(task, p.rows.tasks) {
        int first;
        const int row = find_row(&p.rows, task, &first);
        int region = row;
        const int bin_x = divmod(&region, p.bins[0]), bin_y = divmod(&region, p.bins[1]);
        const Frame across = frame_of(frames, region, 0), down = frame_of(frames, region, 1);
        const int2 columns = cells_meeting(&across, bin_x, -1, width);
        const int2 lines = cells_meeting(&down, bin_y, -1, height);
        const int image = images[region];
        long missing = (long)across.cells * down.cells;
        const bool is_empty = missing == 0;
        realv sum[TASK_VECTORS];
        EACH(v, TASK_VECTORS) sum[v] = MAXIMUM ? (realv)(-INFINITY) : ZERO;
        EACH_OF(i, lines) EACH_OF(j, columns) {
            const real at_y = place_of(&down, bin_y, i, height), at_x = place_of(&across, bin_x, j, width);
            if (at_y < 0 || at_x < 0) continue;
            const int top = MIN((int)at_y, height - 1), left = MIN((int)at_x, width - 1);
            missing--;
            EACH(k, 4) {
                const real weight =
                    (k / 2 ? at_y - top : 1 - (at_y - top)) * (k % 2 ? at_x - left : 1 - (at_x - left));
                const int line = image * height + MIN(top + k / 2, height - 1);
                const __global T *pixel = x + (line * width + MIN(left + k % 2, width - 1)) * p.rows.width;
                EACH_VECTOR(v, column)
                    sum[v] = combined(sum[v], weight * LOAD(T, pixel + column, 1, MASK_AT(column)));
            }
        }
        const real share = MAXIMUM ? 1 : share_of_sample(&across, &down);
        EACH_VECTOR(v, column) {
            if (MAXIMUM && (missing || is_empty)) sum[v] = combined(sum[v], ZERO);
            STORE(T, y + row * p.rows.width + column, 1, MASK_AT(column), sum[v] * share);
        }
    }
}

// A mask of the regions that may touch each column, then each line, and then each image.
KERNEL roi_masks(TENSOR(real, frames), TENSOR(int, images), TENSOR(uint, masks), const Pooling p) {
    SEEK(frames), SEEK(images), SEEK(masks);
    const int width = p.size[0].value, height = p.size[1].value;
    EACH_TASK(task, (width + height + p.images) * p.words.value) {
        int place = task;
        const int first = divmod(&place, p.words) * WORD, image = place - width - height;
        const int axis = place < width ? 0 : 1, pixel = place < width ? place : place - width;
        uint bits = 0;
        NO_UNROLL for (int region = first; region < MIN(first + WORD, p.regions); region++) {
            const Frame f = frame_of(frames, region, axis);
            const real end = f.start + f.bin * (axis ? p.bins[1].value : p.bins[0].value);
            const bool is_near =
                MIN(f.start, end) <= pixel + 1 + MARGIN && MAX(f.start, end) >= pixel - 1 - MARGIN;
            if (f.cells && (image < 0 ? is_near : images[region] == image)) bits |= 1u << (region - first);
        }
        masks[task] = bits;
    }
}

// The sum of a pixel's weights in the samples of a bin, along one axis.
INLINE real weight_in(const Frame *f, int bin, int pixel, int size) {
    const int2 cells = cells_meeting(f, bin, pixel - 1, pixel + 1);
    real sum = 0;
    EACH_OF(cell, cells) {
        const real offset = place_of(f, bin, cell, size) - pixel, weight = 1 - MAX(offset, -offset);
        sum += MAX(weight, 0);
    }
    return sum;
}

// From [region][bin][channel] to [image][y][x][channel].
KERNEL roi_gather(TENSOR(T, dy), TENSOR(real, frames), TENSOR(uint, masks), TENSOR(T, dx), const Pooling p) {
    SEEK(dy), SEEK(frames), SEEK(masks), SEEK(dx);
    const int width = p.size[0].value, height = p.size[1].value, words = CEIL_DIV(p.regions, WORD);
    EACH_TASK(task, p.rows.tasks) {
        int first;
        const int row = find_row(&p.rows, task, &first);
        int image = row;
        const int x = divmod(&image, p.size[0]), y = divmod(&image, p.size[1]);
        realv sum[TASK_VECTORS];
        EACH(v, TASK_VECTORS) sum[v] = ZERO;
        NO_UNROLL for (int word = 0; word < words; word++) {
            uint bits = masks[x * words + word] & masks[(width + y) * words + word] &
                        masks[(width + height + image) * words + word];
            NO_UNROLL for (; bits; bits &= bits - 1) {
                const int region = word * WORD + LOWEST_BIT(bits);
                const Frame across = frame_of(frames, region, 0), down = frame_of(frames, region, 1);
                const int2 columns = meeting(across.start, across.bin, p.bins[0].value, x - 1, x + 1);
                const int2 lines = meeting(down.start, down.bin, p.bins[1].value, y - 1, y + 1);
                EACH_OF(i, lines) {
                    const real of_line = weight_in(&down, i, y, height) * share_of_sample(&across, &down);
                    if (of_line == 0) continue;
                    EACH_OF(j, columns) {
                        const real weight = of_line * weight_in(&across, j, x, width);
                        if (weight == 0) continue;
                        const int bin = (region * p.bins[1].value + i) * p.bins[0].value + j;
                        EACH_VECTOR(v, column)
                            sum[v] += weight * LOAD(T, dy + bin * p.rows.width + column, 1, MASK_AT(column));
                    }
                }
            }
        }
        EACH_VECTOR(v, column) STORE(T, dx + row * p.rows.width + column, 1, MASK_AT(column), sum[v]);
    }
}
