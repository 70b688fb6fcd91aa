// GPU: the windows of a channels-last image. It is im2col.cl turned round: fast is (tap, channel), and slow
// is (image, output position). So a fetch is of neighbouring channels, which pass the border's test together.

typedef struct {
    int image_stride;
    Divisor channels;  // of a group
    Im2colAxis axis[RANK];
    int pitch[RANK];
} im2row_layout;

typedef im2col_cursor im2row_cursor;
#define im2row_set im2col_set
#define im2row_address(p, m, ...) im2col_address(p, 0, __VA_ARGS__)

INLINE im2row_cursor im2row_locate_fast(const im2row_layout *m, int index) {
    im2row_cursor fast = {divmod(&index, m->channels)};
    EACH_AXIS(a) {
        fast.at[a] = (a < RANK - 1 ? divmod(&index, m->axis[a].taps) : index) * m->axis[a].dilation;
        fast.offset += fast.at[a] * m->pitch[a];
    }
    return fast;
}

INLINE im2row_cursor im2row_locate_slow(const im2row_layout *m, int index) {
    im2row_cursor slow = {0};
    EACH_AXIS(a) {
        slow.at[a] = divmod(&index, m->axis[a].positions) * m->axis[a].stride + m->axis[a].origin;
        slow.offset += slow.at[a] * m->pitch[a];
    }
    slow.offset += (uint)index * m->image_stride;
    return slow;
}

INLINE bool im2row_has(const im2row_layout *m, im2row_cursor fast, im2row_cursor slow) {
    bool inside = true;
    EACH_AXIS(a) inside &= fast.at[a] + slow.at[a] < (uint)m->axis[a].size;
    return inside;
}
