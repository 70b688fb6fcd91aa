// Layer, RMS, group and instance normalisation of rows that fit rows.cl. Without `mean`, rows are not
// centred.

// Row r has the channels of group r % groups, and each channel covers `pixels` neighbours.
typedef struct {
    Divisor groups, pixels;
    int per_group;
} Channels;

// A row's weights or biases, with one value for each of its elements.
INLINE realv spread_parameter(const __global real *values, Channels channels, Row row, Team team, int j) {
    const int column = column_of(team, j), pixels = channels.pixels.value;
    int number = row.number;
    values += divmod(&number, channels.groups) * channels.per_group;
    if (pixels == 1) return LOAD(real, values + column, 1, mask_of(row, team, j));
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

#define PARAMETER(name, absent) \
    (name ? spread_parameter(name + name##_offset, channels, row, team, j) : absent)
// On a GPU, all the rows of a team are of one group.
#define NEW_PARAMETERS(turn) (turn == 0 || (!GPU && channels.groups.value > 1))

KERNEL normalize_rows(TENSOR(T, x), TENSOR(real, weight), TENSOR(real, bias), TENSOR(T, y),
                      TENSOR(real, mean), TENSOR(real, inverse_std), TENSOR(real, variance), const real eps,
                      const Channels channels, const Rows rows) {
    __local pair shared[2 * GROUP];
    SEEK(x), SEEK(y);
    const Team team = find_team(&rows);
    const real share = (real)1 / rows.length;
    realv value[HELD], gain[HELD], shift[HELD];

    for (int turn = 0; turn < rows.turns; turn++) {
        const Row row = find_row(&rows, team, turn);
        realv sum = ZERO, squares = ZERO;
        EACH_HELD(rows, j) value[j] = LOAD_HELD(x, row, team, j);
        if (NEW_PARAMETERS(turn)) {
            EACH_HELD(rows, j) gain[j] = PARAMETER(weight, ONE), shift[j] = PARAMETER(bias, ZERO);
        }
        EACH_HELD(rows, j) sum += value[j];
        const real rough = team_sums(sum, ZERO, team, shared).x * share, center = mean ? rough : 0;

        // The deviations' own mean is what rounding took from the first. Nothing large cancels.
        sum = ZERO;
        EACH_HELD(rows, j) {
            value[j] = is_in(mask_of(row, team, j)) ? value[j] - center : ZERO;
            sum += value[j], squares += value[j] * value[j];
        }
        const pair moments = team_sums(sum, squares, team, shared) * share;
        const real residue = mean ? moments.x : 0, spread = MAX(0, moments.y - residue * residue);
        const real scale = 1 / sqrt(spread + eps);

        EACH_HELD(rows, j) STORE_HELD(y, row, team, j, (value[j] - residue) * scale * gain[j] + shift[j]);
        if (row.length && team.member == 0) {
            inverse_std[inverse_std_offset + row.number] = scale;
            if (mean) mean[mean_offset + row.number] = center + residue;
            if (variance) variance[variance_offset + row.number] = spread;
        }
    }
}

// Adds up the vector j of all the group's teams, into the group's row of `sums`.
INLINE void put_column_sums(__global real *sums, realv own, const Rows *rows, Team team, int j,
                            __local realv *shared) {
    const int id = get_local_id(0), column = column_of(team, j);
#if GPU
    barrier(CLK_LOCAL_MEM_FENCE);
    shared[id] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    if (id == team.member && sums) {
        for (int other = id + (1 << team.bits); other < GROUP; other += 1 << team.bits) own += shared[other];
        STORE(real, sums + get_group_id(0) * rows->length + column, 1, prefix_mask(rows->length - column),
              own);
    }
}

// `dweights` and `dbiases` get a row of partial sums for each group of work-items. Every output is optional.
KERNEL normalize_rows_backward(TENSOR(T, dy), TENSOR(T, x), TENSOR(real, mean), TENSOR(real, inverse_std),
                               TENSOR(real, weight), TENSOR(T, dx), TENSOR(real, dweights),
                               TENSOR(real, dbiases), const Channels channels, const Rows rows) {
    __local pair shared[2 * GROUP];
    __local realv columns[GROUP];
    SEEK(dy), SEEK(x), SEEK(dx), SEEK(dweights), SEEK(dbiases);
    const Team team = find_team(&rows);
    const real share = (real)1 / rows.length;
    realv gradient[HELD], value[HELD], gain[HELD], dweight[HELD], dbias[HELD];
    EACH_SLOT(rows, j) dweight[j] = dbias[j] = ZERO;

    for (int turn = 0; turn < rows.turns; turn++) {
        const Row row = find_row(&rows, team, turn);
        const real center = mean && row.length ? mean[mean_offset + row.number] : 0;
        const real scale = row.length ? inverse_std[inverse_std_offset + row.number] : 0;
        EACH_HELD(rows, j) gradient[j] = LOAD_HELD(dy, row, team, j), value[j] = LOAD_HELD(x, row, team, j);
        if (NEW_PARAMETERS(turn)) {
            EACH_HELD(rows, j) gain[j] = PARAMETER(weight, ONE);
        }

        realv along_value = ZERO, sum = ZERO;
        EACH_HELD(rows, j) {
            value[j] = is_in(mask_of(row, team, j)) ? (value[j] - center) * scale : ZERO;
            dweight[j] += gradient[j] * value[j], dbias[j] += gradient[j];
            gradient[j] *= gain[j];
            along_value += gradient[j] * value[j], sum += gradient[j];
        }
        const pair means = team_sums(along_value, sum, team, shared) * share;
        const real through_mean = mean ? means.y : 0;
        if (dx) {
            EACH_HELD(rows, j)
                STORE_HELD(dx, row, team, j, (gradient[j] - value[j] * means.x - through_mean) * scale);
        }
    }

    NO_UNROLL for (int j = 0; j < rows.held; j++) {
        put_column_sums(dweights, dweight[GPU ? 0 : j], &rows, team, j, columns);
        put_column_sums(dbiases, dbias[GPU ? 0 : j], &rows, team, j, columns);
        if (GPU) EACH(i, HELD - 1) dweight[i] = dweight[i + 1], dbias[i] = dbias[i + 1];  // constant indices
    }
}
