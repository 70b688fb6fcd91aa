// GPU: a step's product, in which a work-item multiplies all rows by four units. A split is SLOTS neighbours.
// With NARROW_PANELS it uses the packed dot product.

typedef CAT(real, 4) real4;
#define SLOTS (TILE_UNITS / 4)
#define K_RUN (REAL_BYTES == 8 ? 4 : 8)  // values of k that a work-item loads before it waits
#define ROW_PITCH (GROUP + SLOTS)        // puts neighbouring rows in different banks
#define DECLARE_TILE(name) __local real4 name[TILE_ROWS * ROW_PITCH]
typedef __local real4 *Tile;

#if NARROW_PANELS
#define CHUNKS 2  // that a work-item loads before it waits

INLINE float dot8(uint4 a, uint4 b, float sum) {
    return dot2(a.w, b.w, dot2(a.z, b.z, dot2(a.y, b.y, dot2(a.x, b.x, sum))));
}

INLINE void multiply_chunks(real4 *sum, const __global T *left, const __global uint4 *panel, Rows rows,
                            int hidden, int split, int splits, const int width) {
    const int count = width == 8 ? CHUNKS : 1;
    NO_UNROLL for (int run = split * CHUNKS; 8 * run < hidden; run += splits * CHUNKS)
        NO_UNROLL for (int done = 0; done < CHUNKS; done += count) {
            const int first = run + done;
            uint4 weights[CHUNKS][4], values[CHUNKS][TILE_ROWS];
            EACH(c, count) EACH(u, 4) weights[c][u] = (panel + first * TILE_UNITS)[c * TILE_UNITS + u];
            EACH(c, count) EACH_ROW(i)
                values[c][i] = load_chunk(left + row_offset(rows, i, 0), 8 * (first + c), hidden, width);
            ALL_REQUESTED();
#define DOT8(u, component) dot8(values[c][i], weights[c][u], sum[i].component)
            EACH(c, count) EACH_ROW(i) sum[i] = (real4)(DOT8(0, x), DOT8(1, y), DOT8(2, z), DOT8(3, w));
        }
}

INLINE void multiply_split(real4 *sum, Product part, Rows rows, int hidden, int slot, int split, int splits) {
    const __global uint4 *panel = (const __global uint4 *)part.panels + 4 * slot;
    const int alignment = alignment_of(part.rows, hidden);
    WITH_WIDTH(alignment, multiply_chunks(sum, part.rows, panel, rows, hidden, split, splits, width))
}
#else
// Four neighbours, as they are stored.
#if T_IS_NARROW
typedef uint2 Four;
INLINE real4 widen_four(Four words) {
    const ushort x = words.x, y = words.x >> 16, z = words.y, w = words.y >> 16;
    return (real4)(CAT(WIDEN_, T)(x), CAT(WIDEN_, T)(y), CAT(WIDEN_, T)(z), CAT(WIDEN_, T)(w));
}
#else
typedef real4 Four;
#define widen_four(four) (four)
#endif

// The rows come by fours, which saves registers. All but the first are in the cache by then.
INLINE void multiply_runs(real4 *sum, const __global T *left, const __global real4 *panel, Rows rows,
                          int first, int end, int step, const bool is_aligned) {
    NO_UNROLL for (int k = first; k < end; k += step) {
        real4 weights[K_RUN];
        EACH(j, K_RUN) weights[j] = (panel + k * SLOTS)[j * SLOTS];
        NO_UNROLL for (int done = 0; done < K_RUN; done += 4) {
#define VALUES(i) (left + row_offset(rows, i, 0) + k + done)
            Four stored[TILE_ROWS];
            if (is_aligned) EACH_ROW(i) stored[i] = *(const __global Four *)VALUES(i);
            ALL_REQUESTED();
            EACH_ROW(i) {
                const __global T *p = VALUES(i);
                const real4 values = is_aligned ? widen_four(stored[i])
                                                : (real4)(GET(p), GET(p + 1), GET(p + 2), GET(p + 3));
                sum[i] += values.x * weights[0], sum[i] += values.y * weights[1];
                sum[i] += values.z * weights[2], sum[i] += values.w * weights[3];
            }
            EACH(j, K_RUN - 4) weights[j] = weights[j + 4];  // a shift keeps the indices constant
        }
    }
}

INLINE void multiply_split(real4 *sum, Product part, Rows rows, int hidden, int slot, int split, int splits) {
    const __global real4 *panel = (const __global real4 *)part.panels + slot;
    const int whole = hidden / K_RUN * K_RUN;
    if (alignment_of(part.rows, hidden) >= 4)
        multiply_runs(sum, part.rows, panel, rows, split * K_RUN, whole, splits * K_RUN, true);
    else multiply_runs(sum, part.rows, panel, rows, split * K_RUN, whole, splits * K_RUN, false);
    NO_UNROLL for (int k = whole + split; k < hidden; k += splits) {
        const real4 weights = panel[k * SLOTS];
        EACH_ROW(i) sum[i] += GET(part.rows + row_offset(rows, i, 0) + k) * weights;
    }
}
#endif

INLINE void multiply(Tile tile, Product own, Product other, Rows rows, int gates, int hidden,
                     Divisor k_splits) {
    const int id = get_local_id(0), slot = id % SLOTS;
    int number = id / SLOTS;
    const int split = divmod(&number, k_splits);
    const Product part = part_of(own, other, number, gates, hidden, rows);
    if (!part.panels) return;
    const __global real4 *biases = (const __global real4 *)part.panels + BIAS_ROW(hidden) * SLOTS;
    const real4 bias = split == 0 ? biases[slot] : (real4)(0);
    real4 sum[TILE_ROWS];
    EACH_ROW(i) sum[i] = 0;
    if (part.rows) multiply_split(sum, part, rows, hidden, slot, split, k_splits.value);
    EACH_ROW(i) tile[i * ROW_PITCH + id] = sum[i] + bias;
}

INLINE real tile_sum(Tile tile, int part, int row, int unit, Divisor k_splits) {
    const __local real4 *first = tile + row * ROW_PITCH + part * k_splits.value * SLOTS;
    return sum_of_splits((const __local real *)first + unit, TILE_UNITS, k_splits);
}
