// Layer, RMS, group and instance normalisation of rows that fit rows.cl. Without `mean`, none is centred.

// Row r has the channels of group r % groups, and each channel covers `pixels` neighbours.
typedef struct {
    Divisor groups, pixels;
    int per_group;
} Channels;

// A row's weights or biases, with one value for each of its elements.
INLINE realv spread_parameter(const __global real *values, Channels channels, Row row, Segment s, int j) {
    const int column = column_of(s, j), pixels = channels.pixels.value;
    int number = row.number;
    values += divmod(&number, channels.groups) * channels.per_group;
    if (pixels == 1) return LOAD(real, values + column, 1, mask_of(row, s, j));
    const int end = MIN(column + VEC_SIZE, row.length);
#if GPU
    real each[VEC_SIZE];
    EACH_COMPONENT(i) each[i] = column + i < end ? values[quotient(column + i, channels.pixels)] : 0;
    return VLOAD(each);
#else
    realv result = ZERO;
    for (int channel = quotient(column, channels.pixels); channel * pixels < end; channel++)
        result = CONVERT(realint, column + COMPONENT >= channel * pixels) ? (realv)(values[channel]) : result;
    return result;
#endif
}

#define PARAMETER(name, absent) (name ? spread_parameter(name + name##_offset, channels, row, s, j) : absent)
// On a GPU, all the rows of a segment are of one group.
#define NEW_PARAMETERS(iteration) (iteration == 0 || (!GPU && channels.groups.value > 1))

KERNEL normalize_rows(TENSOR(T, x), TENSOR(real, weight), TENSOR(real, bias), TENSOR(T, y),
                      TENSOR(real, mean), TENSOR(real, inverse_std), TENSOR(real, variance), const real eps,
                      const Channels channels, const Rows rows) {
    __local pair shared[2][GROUP];
    SEEK(x), SEEK(y);
    const Segment s = find_segment(&rows);
    const real share = (real)1 / rows.length;
    realv value[MAX_CACHED], gain[MAX_CACHED], shift[MAX_CACHED];

    for (int iteration = 0; iteration < rows.iterations; iteration++) {
        const Row row = find_row(&rows, s, iteration);
        realv sum = ZERO, squares = ZERO;
        EACH_CACHED(rows, j) value[j] = LOAD_ROW(x, row, s, j);
        if (NEW_PARAMETERS(iteration)) {
            EACH_CACHED(rows, j) gain[j] = PARAMETER(weight, ONE), shift[j] = PARAMETER(bias, ZERO);
        }
        EACH_CACHED(rows, j) sum += value[j];
        const real rough = row_sums(sum, ZERO, s, shared[0]).x * share, center = mean ? rough : 0;

        // The deviations' own mean is what rounding took from the first. Nothing large cancels.
        sum = ZERO;
        EACH_CACHED(rows, j) {
            value[j] = is_in(mask_of(row, s, j)) ? value[j] - center : ZERO;
            sum += value[j], squares += value[j] * value[j];
        }
        const pair moments = row_sums(sum, squares, s, shared[1]) * share;
        const real residue = mean ? moments.x : 0, spread = MAX(0, moments.y - residue * residue);
        const real scale = 1 / sqrt(spread + eps);

        EACH_CACHED(rows, j) STORE_ROW(y, row, s, j, (value[j] - residue) * scale * gain[j] + shift[j]);
        if (row.length && s.rank == 0) {
            inverse_std[inverse_std_offset + row.number] = scale;
            if (mean) mean[mean_offset + row.number] = center + residue;
            if (variance) variance[variance_offset + row.number] = spread;
        }
    }
}

// Adds up the vector j of all the group's segments, into the group's row of `sums`.
INLINE void put_column_sums(__global real *sums, realv own, const Rows *rows, Segment s, int j,
                            __local realv *shared) {
    release_shared(GROUP >> s.bits, 1 << s.bits);
    GROUP_SUM(realv, own, GROUP >> s.bits, 1 << s.bits, shared);
    const int column = column_of(s, j), at = get_group_id(0) * rows->length + column;
    if (get_local_id(0) == s.rank && sums) STORE(real, sums + at, 1, prefix_mask(rows->length - column), own);
}

// `dweights` and `dbiases` get a row of partial sums for each group of work-items. Every output is optional.
KERNEL normalize_rows_backward(TENSOR(T, dy), TENSOR(T, x), TENSOR(real, mean), TENSOR(real, inverse_std),
                               TENSOR(real, weight), TENSOR(T, dx), TENSOR(real, dweights),
                               TENSOR(real, dbiases), const Channels channels, const Rows rows) {
    __local pair shared[2][GROUP];
    __local realv columns[GROUP];
    SEEK(dy), SEEK(x), SEEK(dx), SEEK(dweights), SEEK(dbiases);
    const Segment s = find_segment(&rows);
    const real share = (real)1 / rows.length;
    realv gradient[MAX_CACHED], value[MAX_CACHED], gain[MAX_CACHED], dweight[MAX_CACHED], dbias[MAX_CACHED];
    EACH_SLOT(rows, j) dweight[j] = dbias[j] = ZERO;

    for (int iteration = 0; iteration < rows.iterations; iteration++) {
        const Row row = find_row(&rows, s, iteration);
        const real center = mean && row.length ? mean[mean_offset + row.number] : 0;
        const real scale = row.length ? inverse_std[inverse_std_offset + row.number] : 0;
        EACH_CACHED(rows, j) gradient[j] = LOAD_ROW(dy, row, s, j), value[j] = LOAD_ROW(x, row, s, j);
        if (NEW_PARAMETERS(iteration)) {
            EACH_CACHED(rows, j) gain[j] = PARAMETER(weight, ONE);
        }

        realv along_value = ZERO, sum = ZERO;
        EACH_CACHED(rows, j) {
            value[j] = is_in(mask_of(row, s, j)) ? (value[j] - center) * scale : ZERO;
            dweight[j] += gradient[j] * value[j], dbias[j] += gradient[j];
            gradient[j] *= gain[j];
            along_value += gradient[j] * value[j], sum += gradient[j];
        }
        const pair means = row_sums(along_value, sum, s, shared[iteration & 1]) * share;
        const real through_mean = mean ? means.y : 0;
        if (dx) {
            EACH_CACHED(rows, j)
                STORE_ROW(dx, row, s, j, (gradient[j] - value[j] * means.x - through_mean) * scale);
        }
    }

    NO_UNROLL for (int j = 0; j < rows.cached; j++) {
        put_column_sums(dweights, dweight[GPU ? 0 : j], &rows, s, j, columns);
        put_column_sums(dbiases, dbias[GPU ? 0 : j], &rows, s, j, columns);
        // A shift keeps the indices constant.
        if (GPU) EACH(i, MAX_CACHED - 1) dweight[i] = dweight[i + 1], dbias[i] = dbias[i + 1];
    }
}
