// CPU: convolution with channels as a vector's components, which an image of any size fills. A rectangle of
// VEC_SIZE planes is transposed into a `stage`, with a vector for each pixel. Results go back the same way.

#include "include/square.cl"
#include "cores/workers.cl"

typedef struct {
    int y, x, height, width;
} Rectangle;

#ifdef VECTORS
#define GROUP_FILTERS (VECTORS * VEC_SIZE)

// What the innermost loop holds in registers: up to MOST_ROWS numbers times VECTORS vectors of filters.
typedef struct {
    realv of[MOST_ROWS][VECTORS];
} Sums;

#define EACH_SUM(rows, i, v) EACH(i, MOST_ROWS) EACH(v, VECTORS) if (i < (rows))
#endif

// Turns `run` elements of each of `lines` lines into `run` vectors, and may spoil VEC_SIZE - 1 beyond them.
// `ahead` is from each element to the one that is worth prefetching.
INLINE void stage_lines(__global realv *to, const __global T *from, int pitch, int lines, int run,
                        int ahead) {
    NO_UNROLL for (int first = 0; first < run; first += VEC_SIZE) {
        const uint mask = prefix_mask(run - first);
        const __global T *line = from + first;
        realv square[VEC_SIZE];
        EACH(i, VEC_SIZE) {
            PREFETCH(line + ahead);
            square[i] = LOAD(T, line, 1, i < lines ? mask : 0);
            line += pitch;
        }
        transpose_square(square);
        EACH(i, VEC_SIZE) if (i < run) to[first + i] = square[i];
    }
}

// Whole rows are one run.
#define EACH_RUN(r, full_width, staged, offset, run)                                                       \
    NO_UNROLL for (int run = (r).width == (full_width) ? (r).height * (r).width : (r).width, staged = 0,   \
                       offset = (r).y * (full_width) + (r).x;                                              \
                   staged < (r).height * (r).width; staged += run, offset += (full_width))

// Leaves a zero behind the pixels, which stands for all that are outside.
INLINE void stage_rectangle(__global realv *stage, const __global T *planes, int height, int width, int count,
                            Rectangle r, int ahead) {
    EACH_RUN(r, width, staged, offset, run)
        stage_lines(stage + staged, planes + offset, height * width, count, run, ahead);
    stage[r.height * r.width] = ZERO;
}

// The reverse of stage_lines. Unless `first`, it adds to the lines.
INLINE void unstage_lines(__global real *to, int pitch, const __global realv *stage, int lines, int run,
                          bool first, int ahead) {
    NO_UNROLL for (int at = 0; at < run; at += VEC_SIZE) {
        realv square[VEC_SIZE];
        EACH(i, VEC_SIZE) square[i] = stage[at + i];
        transpose_square(square);
        __global real *line = to + at;
        EACH(i, VEC_SIZE) {
            const uint mask = i < lines ? prefix_mask(run - at) : 0;
            PREFETCH(line + ahead);
            STORE(real, line, 1, mask, square[i] + LOAD(real, line, 1, first ? 0 : mask));
            line += pitch;
        }
    }
}

INLINE void unstage_results(const Output *output, const __global realv *stage, int height, int width,
                            int lines, Rectangle r, int ahead) {
    const int pitch = height * width;
    EACH_RUN(r, width, staged, offset, run) {
        NO_UNROLL for (int first = 0; first < run; first += VEC_SIZE) {
            const uint mask = prefix_mask(run - first);
            realv square[VEC_SIZE];
            EACH(i, VEC_SIZE) square[i] = stage[staged + first + i];
            transpose_square(square);
            int at = offset + first;
            EACH(i, VEC_SIZE) {
                PREFETCH(output->out + at + ahead);
                if (HAS_SIDE) PREFETCH(output->side + at + ahead);
                put(output, square[i], at, 1, i < lines ? mask : 0);
                at += pitch;
            }
        }
    }
}

// Here each component is a channel.
INLINE void put_channel_stats(__global real *at, int field, const __global realv *stage, int pixels,
                              uint mask) {
    const realv pivot = AS_STORED(stage[0]);
    realv sum = ZERO, squares = ZERO;
    NO_UNROLL for (int first = 0; first < pixels; first += 16) {
        realv short_sum = ZERO, short_squares = ZERO;  // keeps the chains of roundings short
        NO_UNROLL for (int i = first; i < MIN(first + 16, pixels); i++) {
            const realv difference = AS_STORED(stage[i]) - pivot;
            short_sum += difference, short_squares += difference * difference;
        }
        sum += short_sum, squares += short_squares;
    }
    realv fields[4];
    fields[0] = pivot, fields[1] = sum, fields[2] = squares, fields[3] = (realv)(pixels);
    EACH(i, 4) STORE(real, at + i * field, 1, mask, fields[i]);
}
