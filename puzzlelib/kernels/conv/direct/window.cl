// Direct 2-D convolution, for images of few channels. With so short a K, an implicit GEMM spends more on its
// loaders than on arithmetic. A filter is FILTER_SIZE weights: channels, then rows and columns of taps.

typedef struct {
    int size, outputs, before, stride, dilation;
    Divisor taps;
} Axis;

typedef struct {
    int images, channels, filters;
    Axis y, x;
} Window;

// Where a weight's pixel lies, from the window's corner.
typedef struct {
    int channel, y, x;
} Tap;

INLINE Tap find_tap(const Window *w, int index) {
    const int x = divmod(&index, w->x.taps), y = divmod(&index, w->y.taps);
    return (Tap){index, y * w->y.dilation, x * w->x.dilation};
}
