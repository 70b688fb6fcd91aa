// The im2col loader of an implicit GEMM. The matrix of a convolution's windows exists only as this view of
// the image: slow is (channel, tap), fast is (image, output position). Axis 0 is the innermost of RANK.

typedef struct {
    Divisor positions, taps;
    int size, stride, dilation, origin;  // coordinate = origin + position * stride + tap * dilation
} Im2colAxis;

typedef struct {
    int image_stride, channel_stride;
    Divisor taps;
    Im2colAxis axis[RANK];
    int pitch[RANK];
} im2col_layout;

#define EACH_AXIS(a) EACH(a, RANK)

// One side's share of an element's offset and coordinates. Unsigned, so that one comparison checks both
// borders and a sum may wrap.
typedef struct {
    uint offset, at[RANK];
} im2col_cursor;

INLINE im2col_cursor im2col_locate_slow(const im2col_layout *m, int index) {
    im2col_cursor slow = {0};
    EACH_AXIS(a) {
        slow.at[a] = divmod(&index, m->axis[a].taps) * m->axis[a].dilation;
        slow.offset += a == 0 ? slow.at[a] : slow.at[a] * m->pitch[a];
    }
    slow.offset += (uint)index * m->channel_stride;
    return slow;
}

#if GPU
INLINE void im2col_set(im2col_cursor *to, im2col_cursor cursor) {
    to->offset = cursor.offset;
    EACH_AXIS(a) to->at[a] = cursor.at[a];
}

INLINE im2col_cursor im2col_locate_fast(const im2col_layout *m, int index) {
    im2col_cursor fast = {0};
    EACH_AXIS(a) {
        fast.at[a] = divmod(&index, m->axis[a].positions) * m->axis[a].stride + m->axis[a].origin;
        fast.offset += a == 0 ? fast.at[a] : fast.at[a] * m->pitch[a];
    }
    fast.offset += (uint)index * m->image_stride;
    return fast;
}

INLINE bool im2col_has(const im2col_layout *m, im2col_cursor fast, im2col_cursor slow) {
    bool inside = true;
    EACH_AXIS(a) inside &= fast.at[a] + slow.at[a] < (uint)m->axis[a].size;
    return inside;
}

INLINE const __global T *im2col_address(const __global T *p, const im2col_layout *m, im2col_cursor fast,
                                        im2col_cursor slow) {
    return p + (fast.offset + slow.offset);
}
#else
// Borders depend on the tap but not on the channel, so channels are the innermost loop.
// IM2COL_STEP is the stride of axis 0, as a constant.
INLINE void im2col_pack(const __global T *p, const im2col_layout *m, Block block) {
    const int step = IM2COL_STEP, taps = m->taps.value;
    const int rounds = quotient(block.slow_count, m->taps), longer = block.slow_count - rounds * taps;
    NO_UNROLL for (int v = 0; v * VEC_SIZE < block.fast_count; v++) {
        intv index = block.fast + v * VEC_SIZE + COMPONENT, offsets = 0, at[RANK];
        EACH_AXIS(a) {
            at[a] = divmod_vector(&index, m->axis[a].positions) * m->axis[a].stride + m->axis[a].origin;
            offsets += at[a] * m->pitch[a];
        }
        Run runs[VEC_SIZE];
        const uint present = prefix_mask(block.fast_count - v * VEC_SIZE);
        const int count = find_runs(runs, 0, v, offsets + index * m->image_stride, step, present);

        NO_UNROLL for (int row = 0; row < MIN(taps, block.slow_count); row++) {
            const im2col_cursor slow = im2col_locate_slow(m, block.slow + row);
            intv inside = -1;
            EACH_AXIS(a) inside &= REINTERPRET(uint, at[a]) + slow.at[a] < (uint)m->axis[a].size;
            const uint mask = mask_where(inside);
            NO_UNROLL for (int r = 0; r < count; r++)
                copy_run(block.to + v * block.vector_pitch + row * block.slow_pitch, taps * block.slow_pitch,
                         p + (int)slow.offset + runs[r].offset, m->channel_stride, rounds + (row < longer),
                         step, runs[r].mask & mask, r == 0, block.ahead);
        }
    }
}
#endif
