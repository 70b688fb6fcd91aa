// Max pooling's choices, as taps of their window (row by row) and as places in their plane, for map.cl.

#if FLOATING
// In the same order, with NaN as the largest, and with nothing at or below -FLT_MAX.
INLINE realv comparable(realv x) {
    const realv lowest = -0x1.fffffcp127f, highest = FLT_MAX;
    return IS_NAN(x) ? (realv)INFINITY : x < lowest ? lowest : x > highest ? highest : x;
}
#else
// `top` and `left` are those of the window, and negative in the padding.
INLINE realv place_of_tap(realv tap, realv top, realv left, realv window_width, realv width) {
    return (top + tap / window_width) * width + left + tap % window_width;
}

INLINE realv tap_of_place(realv place, realv top, realv left, realv window_width, realv width) {
    return (place / width - top) * window_width + place % width - left;
}
#endif
