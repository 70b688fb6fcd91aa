// GPU: softmax along the innermost axis, or its LOGARITHM, in one launch. Results are stored from the last
// chunk back, which is still in registers. The ones before it are the likeliest to be in a cache.

#include "reducing/online_softmax.cl"

KERNEL softmax_rows(TENSOR(T, x), TENSOR(T, y), const Rows rows) {
    __local real shared[2][GROUP];
    SEEK(x), SEEK(y);
    const Segment s = find_segment(&rows);
    const int last = CHUNKS(rows, s) - 1;
    NO_UNROLL for (int iteration = 0; iteration < rows.iterations; iteration++) {
        const Row row = find_row(&rows, s, iteration);
        realv value[MAX_CACHED], power[MAX_CACHED];
        EACH_SLOT(rows, j) value[j] = power[j] = ZERO;
        real own_peak = NO_PEAK, sum = 0;
        NO_UNROLL for (int chunk = 0; chunk <= last; chunk++) {
            load_chunk(value, x, find_chunk(row, s, chunk), s, -INFINITY);
            add_powers(&own_peak, &sum, power, value, &rows);
        }
        const real peak = highest_peak(own_peak, s, shared[0]), lowered = exp(own_peak - peak);
        sum *= lowered;
        GROUP_SUM(real, sum, 1 << s.bits, 1, shared[1]);

        const real log_sum = log(sum);
        real factor = lowered / sum;
        NO_UNROLL for (int chunk = last; chunk >= 0; chunk--) {
            const Chunk part = find_chunk(row, s, chunk);
            if (chunk < last) {
                load_chunk(value, x, part, s, 0);
                EACH_SLOT(rows, j) power[j] = exp(value[j] - peak);
                factor = 1 / sum;
            }
            EACH_CACHED(rows, j)
                store_vector(y, part, s, j, LOGARITHM ? value[j] - peak - log_sum : power[j] * factor);
        }
    }
}

KERNEL softmax_rows_backward(TENSOR(T, dy), TENSOR(T, y), TENSOR(T, dx), const Rows rows) {
    __local real shared[2][GROUP];
    SEEK(dy), SEEK(y), SEEK(dx);
    const Segment s = find_segment(&rows);
    const int last = CHUNKS(rows, s) - 1;
    NO_UNROLL for (int iteration = 0; iteration < rows.iterations; iteration++) {
        const Row row = find_row(&rows, s, iteration);
        realv gradient[MAX_CACHED], value[MAX_CACHED], sums = ZERO;
        EACH_SLOT(rows, j) gradient[j] = value[j] = ZERO;
        NO_UNROLL for (int chunk = 0; chunk <= last; chunk++) {
            const Chunk part = find_chunk(row, s, chunk);
            load_chunk(gradient, dy, part, s, 0);
            load_chunk(value, y, (Chunk){0, part.offset, LOGARITHM && chunk < last ? 0 : part.left}, s, 0);
            EACH_SLOT(rows, j) sums += LOGARITHM ? gradient[j] : gradient[j] * value[j];
        }
        real sum = horizontal_sum(sums);
        GROUP_SUM(real, sum, 1 << s.bits, 1, shared[iteration & 1]);

        NO_UNROLL for (int chunk = last; chunk >= 0; chunk--) {
            const Chunk part = find_chunk(row, s, chunk);
            if (chunk < last) load_chunk(gradient, dy, part, s, 0), load_chunk(value, y, part, s, 0);
            EACH_CACHED(rows, j) {
                const realv result =
                    LOGARITHM ? gradient[j] - exp(value[j]) * sum : value[j] * (gradient[j] - sum);
                store_vector(dx, part, s, j, result);
            }
        }
    }
}
