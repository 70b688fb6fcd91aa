// What pooling in both layouts shares. There are three spatial axes, of which axis 0 is the innermost; an
// image with fewer has outer axes of size 1. The backward pass gathers, so it needs no atomics.

#include "cores/tasks.cl"

typedef struct {
    int size, outputs, before;
    int counted_from, counted_to;  // an average divides by the number of its taps in this range
} Extent;

typedef struct {
    int size, outputs, before, counted_from, counted_to;
    int taps, stride, dilation;
    int cell;  // the phases of the stride that one work-item of the backward pass does, which share windows
} Axis;

// The window belongs to the layer, so it is compiled in: WINDOW_i is "taps, stride, dilation, cell".
#define AXIS(p, i)                                                                                   \
    ((Axis){(p).axis[i].size, (p).axis[i].outputs, (p).axis[i].before, (p).axis[i].counted_from,     \
            (p).axis[i].counted_to, WINDOW_##i})

typedef struct {
    Extent axis[3];
    int planes, channels, pixels, positions, items;
    int divisor;        // replaces that number, unless 0
    Divisor extent[4];  // of the work-items' grid: phase, vector, y, z; or vector of channels, x, y, z
} Pooling;

#define START(axis, position) ((position) * (axis).stride - (axis).before)
#define SPAN(axis) (((axis).taps - 1) * (axis).dilation + 1)

// A maximum's CHOICE is its place in the plane, or as a byte its place in the window.
#define IS_BYTE (sizeof(CHOICE) == 1)
#define IN_WINDOW(z, y, x) (((z) * SPAN(ay) + (y)) * SPAN(ax) + (x))

#define COUNTED(axis, position)                                    \
    (MIN(START(axis, position) + (axis).taps, (axis).counted_to) - \
     MAX(START(axis, position), (axis).counted_from))

INLINE realv window_count(const Pooling *p, intv x, int y, int z) {
    if (p->divisor) return (realv)(p->divisor);
    return CONVERT(real, COUNTED(AXIS(*p, 0), x) * (COUNTED(AXIS(*p, 1), y) * COUNTED(AXIS(*p, 2), z)));
}

// The windows over a pixel, given its coordinate in the padded image, from the last one back: window
// LAST - j holds it at a distance of PHASE + j * stride from its start.
#define LAST(axis, padded) ((uint)(padded) / (axis).stride)
#define PHASE(axis, padded) ((uint)(padded) % (axis).stride)
#define EACH_WINDOW(axis, padded, o, distance)                                               \
    for (int o = LAST(axis, padded), distance = PHASE(axis, padded); distance < SPAN(axis);  \
         o--, distance += (axis).stride)
