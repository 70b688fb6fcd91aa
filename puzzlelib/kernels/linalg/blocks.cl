// Triangular matrices of up to 128 x 128, a group for each. Both kernels make one row after another, from the
// rows before it. Components and work-items run along the row, and a matrix stays in the cache.

#include "include/fault.cl"

typedef struct {
    int size;
    int first_row;     // of this block in the whole matrix
    int down, across;  // for invert_block: element (i, j) is at i * down + j * across
} Block;

#define EACH_COLUMN(column, from, to)                                               \
    NO_UNROLL for (int column = (from) + get_local_id(0) * VEC_SIZE; column < (to); \
                   column += GROUP * VEC_SIZE)

// The sum over k of factors[k * step] * rows[k * size].
INLINE realv combine(const __global real *factors, int step, const __global real *rows, int size, int begin,
                     int end, uint mask) {
    realv sums[4];  // so that loads and additions overlap
    EACH(i, 4) sums[i] = ZERO;
    int k = begin;
    NO_UNROLL for (; k + 4 <= end; k += 4)
        EACH(i, 4) sums[i] += factors[(k + i) * step] * LOAD(real, rows + (k + i) * size, 1, mask);
    NO_UNROLL for (; k < end; k++) sums[0] += factors[k * step] * LOAD(real, rows + k * size, 1, mask);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Sets the upper triangular u with a = u' u, from the upper triangle of a.
KERNEL factor_block(TENSOR(real, a), TENSOR(real, u), __global Fault *fault, const Block b) {
    __local real pivot;
    const int n = b.size, start = GROUP_ID * n * n;
    a += a_offset + start, u += u_offset + start;
    NO_UNROLL for (int row = 0; row < n; row++) {
        EACH_COLUMN(column, row, n) {
            const uint mask = prefix_mask(n - column);
            const realv given = LOAD(real, a + row * n + column, 1, mask);
            STORE(real, u + row * n + column, 1, mask,
                  given - combine(u + row, n, u + column, n, 0, row, mask));
        }
        if (get_local_id(0) == 0) {
            const real square = u[row * n + row];
            if (!(square > 0 && square < INFINITY))
                report_fault(fault, NOT_POSITIVE_DEFINITE, GROUP_ID, b.first_row + row + 1);
            pivot = square > 0 ? sqrt(square) : NAN;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_COLUMN(column, row, n) {
            __global real *at = u + row * n + column;
            STORE(real, at, 1, prefix_mask(n - column), LOAD(real, at, 1, prefix_mask(n - column)) / pivot);
        }
        EACH_COLUMN(column, 0, row) STORE(real, u + row * n + column, 1, prefix_mask(row - column), ZERO);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
}

// Sets x to the inverse of the lower triangle of t. A column depends on no other.
KERNEL invert_block(TENSOR(real, t), TENSOR(real, x), const Block b) {
    const int n = b.size, start = GROUP_ID * n * n;
    t += t_offset + start, x += x_offset + start;
    EACH_COLUMN(column, 0, n) {
        const uint mask = prefix_mask(n - column);
        NO_UNROLL for (int row = 0; row < n; row++) {
            const __global real *factors = t + row * b.down;
            const realv rest =
                combine(factors, b.across, x + column, n, GPU ? 0 : MIN(column, row), row, mask);
            const realv unit = CONVERT(realint, column + COMPONENT == row) ? ONE : ZERO;
            const realv value =
                CONVERT(realint, column + COMPONENT > row) ? ZERO : (unit - rest) / factors[row * b.across];
            STORE(real, x + row * n + column, 1, mask, value);
        }
    }
}
