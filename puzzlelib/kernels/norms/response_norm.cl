// Local response and contrast normalisation and the moving average, as operations of stencil.cl.
// Both norms are x · scale^−beta, with scale = k + alpha · Σ (x − mean)² over the window. LRN's mean is 0.

// A program has only as many slots as its own operation needs. The others' slots wrap around.
#define KEEP(kept, s) (kept).of[(s) % KEPT]
#define SUM(sums, s) (sums).of[(s) % SUMS]

INLINE Sums sum_column(const Kept *column) {
    Sums sums;
    EACH(s, SUMS) {
        sums.of[s] = KEEP(column[0], s);
        EACH(i, TAPS_Y - 1) sums.of[s] += KEEP(column[i + 1], s);
    }
    return sums;
}

INLINE realv sum_window(const Sums *window, int s) {
    realv sum = SUM(window[0], s);
    EACH(i, TAPS_X - 1) sum += SUM(window[i + 1], s);
    return sum;
}

INLINE Kept read_x(Place p) {
    Kept kept;
    EACH(s, KEPT) kept.of[s] = s ? ZERO : LOAD_AT(T, p, x);
    return kept;
}

// What a moving average divides by.
INLINE realv average_count(Place p) {
    return p.grid.include_pad ? (realv)(TAPS_X * TAPS_Y) : count_within(p);
}

// Nearly every net has beta = 3/4, which takes no logarithm.
INLINE realv raised(realv scale, real beta) {
    if (beta != 0.75f) return exp(beta * log(scale));
    const realv root = sqrt(scale);
    return root * sqrt(root);
}

INLINE void write_normalized(Place p, realv x, realv squares) {
    const realv scale = p.k + p.alpha * squares;
    STORE_AT(T, p, result, x / raised(scale, p.beta));
    if (p.scale) STORE_AT(real, p, scale, scale);
}

// Keeps the gradient of the sum of squares, doubled, then x, and the gradient through the numerator.
INLINE Kept read_gradients(Place p, int first_unsummed) {
    const realv x = LOAD_AT(T, p, x), scale = is_in(p.mask) ? LOAD_AT(real, p, scale) : ONE;
    const realv direct = LOAD_AT(T, p, dy) / raised(scale, p.beta);
    Kept kept;
    KEEP(kept, 0) = -2 * p.alpha * p.beta * direct * x / scale;
    KEEP(kept, first_unsummed) = x;
    KEEP(kept, first_unsummed + 1) = direct;
    return kept;
}

// LRN

#define lrn_read read_x

INLINE Sums lrn_column(Place p, const Kept *column) {
    Sums squares;
    EACH(s, SUMS) squares.of[s] = ZERO;
    EACH(i, TAPS_Y) squares.of[0] += column[i].of[0] * column[i].of[0];
    return squares;
}

INLINE void lrn_write(Place p, Kept own, const Sums *window) {
    write_normalized(p, own.of[0], sum_window(window, 0));
}

#define lrn_backward_read(p) read_gradients(p, 1)
#define lrn_backward_column(p, column) sum_column(column)

INLINE void lrn_backward_write(Place p, Kept own, const Sums *window) {
    STORE_AT(T, p, result, KEEP(own, 2) + KEEP(own, 1) * sum_window(window, 0));
}

// The moving average. Its gradient divides each term by its own count.

#define subtract_mean_read read_x
#define subtract_mean_column(p, column) sum_column(column)

INLINE void subtract_mean_write(Place p, Kept own, const Sums *window) {
    STORE_AT(T, p, result, own.of[0] - sum_window(window, 0) / average_count(p));
}

INLINE Kept subtract_mean_backward_read(Place p) {
    const realv dy = LOAD_AT(T, p, dy);
    Kept kept;
    KEEP(kept, 0) = is_in(p.mask) ? dy / average_count(p) : ZERO, KEEP(kept, 1) = dy;
    return kept;
}

#define subtract_mean_backward_column(p, column) sum_column(column)

INLINE void subtract_mean_backward_write(Place p, Kept own, const Sums *window) {
    STORE_AT(T, p, result, KEEP(own, 1) - sum_window(window, 0));
}

// LCN. A column gives its middle element, its mean relative to that, and its squared deviations from the
// mean. Columns are merged by Chan's rule, relative to the window's middle, so nothing large cancels.

#define lcn_read read_x

INLINE Sums lcn_column(Place p, const Kept *column) {
    const realv middle = column[BEFORE(Y)].of[0];
    realv mean = ZERO, squares = ZERO;
#define EACH_WITHIN(i) EACH(i, TAPS_Y) if ((uint)(p.row - BEFORE(Y) + i) < p.grid.height)
    EACH_WITHIN(i) mean += column[i].of[0] - middle;
    mean *= 1 / rows_within(p);
    EACH_WITHIN(i) {
        const realv deviation = column[i].of[0] - middle - mean;
        squares += deviation * deviation;
    }
    Sums sums;
    SUM(sums, 0) = middle, SUM(sums, 1) = mean, SUM(sums, 2) = squares;
    return sums;
}

INLINE void lcn_write(Place p, Kept own, const Sums *window) {
    const realv x = own.of[0], count = average_count(p);
    realv means[TAPS_X], sum = ZERO, between = ZERO;
#define IF_WITHIN(i, v) (is_in(range_mask(p.column - BEFORE(X) + i, 0, p.grid.width)) ? v : ZERO)
    EACH(i, TAPS_X) {
        means[i] = IF_WITHIN(i, SUM(window[i], 0) - x + SUM(window[i], 1));
        sum += means[i];
    }
    const realv mean = (sum * rows_within(p) - x * (count - count_within(p))) / count;
    EACH(i, TAPS_X) between += IF_WITHIN(i, (means[i] - mean) * (means[i] - mean));
    write_normalized(p, x, sum_window(window, 2) + between * rows_within(p));
    if (p.mean) STORE_AT(real, p, mean, x + mean);
}

// A window's deviations sum to 0, and its mean then has no gradient, unless padding counted in it.
INLINE Kept lcn_backward_read(Place p) {
    Kept kept = read_gradients(p, 2);
    const realv center = LOAD_AT(real, p, mean) * (2 - count_within(p) / average_count(p));
    KEEP(kept, 1) = is_in(p.mask) ? KEEP(kept, 0) * center : ZERO;
    return kept;
}

#define lcn_backward_column(p, column) sum_column(column)

INLINE void lcn_backward_write(Place p, Kept own, const Sums *window) {
    STORE_AT(T, p, result, KEEP(own, 3) + (KEEP(own, 2) * sum_window(window, 0) - sum_window(window, 1)));
}
