// Where the taps of a deformable window fall, and the gradients of that. A sample is the channels of one
// segment under one tap, and samples are numbered [group][image][position][tap][segment]. The image that
// they read is [group][image][pixel][segment], in rows of one segment's channels. Of one that is read in
// place, a row is the element where those channels begin.

#include "cores/tasks.cl"

typedef struct {
    int size, stride, before, dilation;
} Axis;

typedef struct {
    int tasks;
    int first_position, all_positions, offset_groups;
    Divisor segments, taps, positions, images;  // of the chunk; the segments are those of a group
    Divisor output_width, kernel_width, sharing;  // so many segments share their offsets
    Axis y, x;
    int image_step, pixel_step, segment_step, first_row;  // in rows of the image
} Chunk;

typedef struct {
    int row, column;  // of the upper left corner
    real down, right, mask;
    bool is_inside;
} Point;

// The offset's integer part and its fraction stay apart, so a large image rounds nothing. As in mmcv, a
// point counts if it is strictly between -1 and the size.
INLINE bool place(Axis a, int position, int tap, real offset, int *corner, real *fraction) {
    const bool is_near = offset > -(1 << 30) && offset < (1 << 30);  // which NaN is not
    const real near = is_near ? offset : 0;
    const int steps = (int)near - (near < (int)near);
    *corner = position * a.stride - a.before + tap * a.dilation + steps, *fraction = near - steps;
    return is_near && *corner < a.size && (*corner >= 0 || (*corner == -1 && *fraction > 0));
}

// `plane` counts the masks of the chunk's images: [image][offset group][tap].
INLINE Point point_at(const Chunk *c, const __global T *offsets, const __global T *masks, int plane, int tap,
                      int position) {
    Point p;
    position += c->first_position;
    offsets += 2 * plane * c->all_positions + position;
    p.mask = masks ? GET(masks + plane * c->all_positions + position) : 1;
    const int across = divmod(&position, c->output_width), kernel_x = divmod(&tap, c->kernel_width);
    p.is_inside = place(c->y, position, tap, GET(offsets), &p.row, &p.down) &
                  place(c->x, across, kernel_x, GET(offsets + c->all_positions), &p.column, &p.right);
    return p;
}

#define POINT_AT(plane) \
    point_at(&c, offsets + offsets_offset, masks ? masks + masks_offset : 0, plane, tap, position)

// Each sample's four rows of the image, counted from `first_row`, or -1, and their weights.
KERNEL find_corners(TENSOR(T, offsets), TENSOR(T, masks), TENSOR(int, rows), TENSOR(real, weights),
                    const Chunk c) {
    EACH_TASK(sample, c.tasks) {
        int rest = sample;
        const int segment = divmod(&rest, c.segments), tap = divmod(&rest, c.taps);
        const int position = divmod(&rest, c.positions);
        const int origin = rest * c.image_step + segment * c.segment_step - c.first_row;
        const int image = divmod(&rest, c.images);
        const int offset_group = quotient(rest * c.segments.value + segment, c.sharing);
        const Point p = POINT_AT((image * c.offset_groups + offset_group) * c.taps.value + tap);
        EACH(corner, 4) {
            const int y = p.row + corner / 2, x = p.column + corner % 2;
            const bool exists = p.is_inside && (uint)y < c.y.size && (uint)x < c.x.size;
            const real weight = (corner / 2 ? p.down : 1 - p.down) * (corner % 2 ? p.right : 1 - p.right);
            rows[rows_offset + 4 * sample + corner] = exists ? origin + (y * c.x.size + x) * c.pixel_step : -1;
            weights[weights_offset + 4 * sample + corner] = exists ? weight * p.mask : 0;
        }
    }
}

// `dots` has the product of each sample's gradient with each of its corners. A task is one element of a mask.
KERNEL move_points(TENSOR(T, offsets), TENSOR(T, masks), TENSOR(real, dots), TENSOR(T, doffsets),
                   TENSOR(T, dmasks), const Chunk c) {
    SEEK(dots);
    EACH_TASK(task, c.tasks) {
        int rest = task;
        const int position = divmod(&rest, c.positions), plane = rest, tap = divmod(&rest, c.taps);
        const int image = rest / c.offset_groups, first = rest % c.offset_groups * c.sharing.value;
        const Point p = POINT_AT(plane);
        real dot[4] = {0, 0, 0, 0};
        NO_UNROLL for (int i = 0; i < c.sharing.value; i++) {
            int group = first + i;
            const int segment = divmod(&group, c.segments);
            const int window = (group * c.images.value + image) * c.positions.value + position;
            const int sample = (window * c.taps.value + tap) * c.segments.value + segment;
            EACH(corner, 4) dot[corner] += dots[4 * sample + corner];
        }
        const real upper = dot[0] + p.right * (dot[1] - dot[0]), lower = dot[2] + p.right * (dot[3] - dot[2]);
        const real slope = (1 - p.down) * (dot[1] - dot[0]) + p.down * (dot[3] - dot[2]);
        const int at = plane * c.all_positions + c.first_position + position;
        if (doffsets) {
            __global T *to = doffsets + doffsets_offset + at + plane * c.all_positions;
            PUT(to, p.is_inside ? p.mask * (lower - upper) : 0);
            PUT(to + c.all_positions, p.is_inside ? p.mask * slope : 0);
        }
        if (dmasks) PUT(dmasks + dmasks_offset + at, p.is_inside ? upper + p.down * (lower - upper) : 0);
    }
}
