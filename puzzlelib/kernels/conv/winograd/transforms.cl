// Winograd's F(4x4, 3x3), after Lavin and Gray (2016): a tile of 4 x 4 results takes 36 products, not 144.
//   y  = A' [(G g G') . (B' x B)] A        for a 6 x 6 patch x and a 3 x 3 filter g
//   dg = G' [(A dy A') . (B' x B)] G
// The polynomials are evaluated at 0, +-NEAR, +-FAR and infinity. These are exact in binary, and the worst
// error is a quarter of that with 1 and 2. Lagrange's divisors are in A, since G is applied more often.
//
// A `cell` is one number on a GPU, and on a CPU a vector of channels.

#if GPU
typedef real cell;
#else
typedef realv cell;
#endif

#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define AT_ZERO (1 / (NEAR2 * FAR2))
#define AT_NEAR (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define AT_FAR (1 / (2 * FAR2 * (FAR2 - NEAR2)))

// A result at (y, x) is of the patch at (y - top, x - left).
typedef struct {
    int images, channels, filters;
    int height, width, top, left;
    int out_height, out_width;
} Geometry;

INLINE void patch_line(const cell *x, cell *v) {
    const cell near_even = x[4] - FAR2 * x[2], near_odd = x[3] - FAR2 * x[1];
    const cell far_even = x[4] - NEAR2 * x[2], far_odd = x[3] - NEAR2 * x[1];
    v[0] = NEAR2 * FAR2 * x[0] + (x[4] - (NEAR2 + FAR2) * x[2]);
    v[1] = near_even + NEAR * near_odd, v[2] = near_even - NEAR * near_odd;
    v[3] = far_even + FAR * far_odd, v[4] = far_even - FAR * far_odd;
    v[5] = NEAR2 * FAR2 * x[1] + (x[5] - (NEAR2 + FAR2) * x[3]);
}

INLINE void filter_line(const cell *g, cell *u) {
    const cell near = g[0] + NEAR2 * g[2], far = g[0] + FAR2 * g[2];
    u[0] = g[0], u[5] = g[2];
    u[1] = near + NEAR * g[1], u[2] = near - NEAR * g[1];
    u[3] = far + FAR * g[1], u[4] = far - FAR * g[1];
}

INLINE void result_line(const cell *m, cell *y) {
    const cell near_even = AT_NEAR * (m[1] + m[2]), near_odd = AT_NEAR * NEAR * (m[1] - m[2]);
    const cell far_even = m[3] + m[4], far_odd = m[3] - m[4];
    y[0] = AT_ZERO * m[0] + (AT_FAR * far_even + near_even);
    y[1] = AT_FAR * FAR * far_odd + near_odd;
    y[2] = AT_FAR * FAR2 * far_even + NEAR2 * near_even;
    y[3] = AT_FAR * FAR * FAR2 * far_odd + (NEAR2 * near_odd + m[5]);
}

// The transposes of result_line and of filter_line.
INLINE void gradient_line(const cell *dy, cell *z) {
    const cell near_even = AT_NEAR * (dy[0] + NEAR2 * dy[2]), near_odd = dy[1] + NEAR2 * dy[3];
    const cell far_even = AT_FAR * (dy[0] + FAR2 * dy[2]), far_odd = dy[1] + FAR2 * dy[3];
    z[0] = AT_ZERO * dy[0], z[5] = dy[3];
    z[1] = AT_NEAR * NEAR * near_odd + near_even, z[2] = -AT_NEAR * NEAR * near_odd + near_even;
    z[3] = AT_FAR * FAR * far_odd + far_even, z[4] = -AT_FAR * FAR * far_odd + far_even;
}

INLINE void taps_line(const cell *du, cell *dg) {
    const cell near = du[1] + du[2], far = du[3] + du[4];
    dg[0] = du[0] + near + far;
    dg[1] = NEAR * (du[1] - du[2]) + FAR * (du[3] - du[4]);
    dg[2] = NEAR2 * near + (FAR2 * far + du[5]);
}

// Applies NAME_line along both axes of a square. `element` is the expression of the input at (i, j), and
// `store` the statement that takes `value`, the output at (i, j).
#define TRANSFORM(name, inputs, outputs, element, store)    \
    {                                                       \
        cell middle[inputs][outputs];                       \
        EACH(i, inputs) {                                   \
            cell line[inputs];                              \
            EACH(j, inputs) line[j] = element;              \
            name##_line(line, middle[i]);                   \
        }                                                   \
        EACH(j, outputs) {                                  \
            cell line[inputs], done[outputs];               \
            EACH(i, inputs) line[i] = middle[i][j];         \
            name##_line(line, done);                        \
            EACH(i, outputs) {                              \
                const cell value = done[i];                 \
                store;                                      \
            }                                               \
        }                                                   \
    }

#define POINT (6 * i + j)
// Backward-data is the forward pass with channels and filters exchanged, and the taps reversed.
#define TAP (FLIPPED ? 8 - 3 * i - j : 3 * i + j)
