// The product inside a time step: for each gate, TILE_ROWS samples (M) times a panel of weights for
// TILE_UNITS hidden units (N). K is the hidden size.
//
// It is too small for the GEMM core, which on a CPU would pack the same weights at every step, and on a GPU
// would need launches of its own. So the weights are packed once for all steps, and a tile's sums stay in the
// group that goes on to compute its cells.
//
// A panel is [hidden + 1][TILE_UNITS], the bias last, with zeros for units that do not exist.
// Panels lie as [direction][tile][gate].

#define TILE_VECTORS (TILE_UNITS / VEC_SIZE)
#define EACH_ROW(i) UNROLL for (int i = 0; i < TILE_ROWS; i++)

typedef struct {
    int hidden, unit_stride, k_stride, count;
    Divisor runs, gates;
} Packing;

// A work-item moves one vector of units, for PACK_RUN values of k.
KERNEL pack_panels(TENSOR(T, weight), TENSOR(T, bias), TENSOR(real, panels), const Packing packing) {
    SEEK(weight), SEEK(bias), SEEK(panels);
    if ((int)get_global_id(0) >= packing.count) return;
    const int hidden = packing.hidden, vector = get_global_id(0) % TILE_VECTORS;
    int panel = get_global_id(0) / TILE_VECTORS;
    const int first = divmod(&panel, packing.runs) * PACK_RUN;
    __global realv *to = (__global realv *)panels + panel * (hidden + 1) * TILE_VECTORS + vector;
    const int gate = divmod(&panel, packing.gates), unit = panel * TILE_UNITS + vector * VEC_SIZE;
    const uint mask = prefix_mask(hidden - unit);
    weight += gate * hidden * hidden + unit * packing.unit_stride;
    NO_UNROLL for (int k = first; k < MIN(first + PACK_RUN, hidden); k++)
        to[k * TILE_VECTORS] = LOAD(T, weight + k * packing.k_stride, packing.unit_stride, mask);
    if (first == 0) to[hidden * TILE_VECTORS] = bias ? LOAD(T, bias + gate * hidden + unit, 1, mask) : ZERO;
}

// The left operand. Rows beyond `count` repeat the last, and their sums are dropped.
typedef struct {
    const __global T *first;
    int count, pitch, gate_stride;
} Rows;

INLINE const __global T *row_of(Rows rows, int row, int gate) {
    return rows.first + MIN(row, rows.count - 1) * rows.pitch + gate * rows.gate_stride;
}

#if GPU
// A step has few results, so the group also splits K. A gate has `k_splits` interleaved splits, of SLOTS
// neighbours with four units each. They stage their partial tiles in local memory, from where each work-item
// picks the terms of its own cell: one barrier, and a GRU's splits need not be a power of two.

typedef CAT(real, 4) real4;
#define SLOTS (TILE_UNITS / 4)
#define ROW_PITCH (GROUP + SLOTS)  // puts neighbouring rows in different banks
#define DECLARE_TILE(name) __local real4 name[TILE_ROWS * ROW_PITCH]
#define SYNCHRONIZE(fences) barrier(fences)
typedef __local real4 *Tile;

INLINE void multiply(Tile tile, Rows rows, const __global real *panels, int gates, int hidden,
                     Divisor k_splits) {
    const int id = get_local_id(0);
    int gate = id / SLOTS;
    const int split = divmod(&gate, k_splits);
    if (gate >= gates) return;
    const __global real4 *panel = (const __global real4 *)panels + gate * (hidden + 1) * SLOTS + id % SLOTS;
    const real4 bias = split == 0 ? panel[hidden * SLOTS] : (real4)(0);
    real4 sum[TILE_ROWS];
    EACH_ROW(i) sum[i] = bias;
    _Pragma("unroll 4") for (int k = split; k < hidden; k += k_splits.value) {
        const real4 weights = panel[k * SLOTS];
        EACH_ROW(i) sum[i] += GET(row_of(rows, i, gate) + k) * weights;
    }
    EACH_ROW(i) tile[i * ROW_PITCH + id] = sum[i];
}

INLINE real tile_sum(Tile tile, int gate, int row, int unit, Divisor k_splits) {
    const __local real *part =
        (const __local real *)(tile + row * ROW_PITCH + gate * k_splits.value * SLOTS) + unit;
    real sum = 0;
    int split = 0;
    // Unrolled by hand: PoCL 7.1 crashes on the undefined value that "unroll 4" leaves here.
    NO_UNROLL for (; split + 4 <= k_splits.value; split += 4)
        EACH(i, 4) sum += part[(split + i) * TILE_UNITS];
    NO_UNROLL for (; split < k_splits.value; split++) sum += part[split * TILE_UNITS];
    return sum;
}

#else
// One gate at a time, with TILE_ROWS x TILE_VECTORS sums in registers.

#define DECLARE_TILE(name) realv name[MAX_GATES * TILE_ROWS * TILE_VECTORS]
#define SYNCHRONIZE(fences)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < TILE_VECTORS; v++)
typedef realv *Tile;

INLINE void multiply(Tile tile, Rows rows, const __global real *panels, int gates, int hidden,
                     Divisor k_splits) {
    NO_UNROLL for (int gate = 0; gate < gates; gate++) {
        const __global realv *panel = (const __global realv *)panels + gate * (hidden + 1) * TILE_VECTORS;
        realv sum[TILE_ROWS][TILE_VECTORS];
        EACH_ROW(i) EACH_VECTOR(v) sum[i][v] = panel[hidden * TILE_VECTORS + v];
        NO_UNROLL for (long k = 0; k < hidden; k++) {
            EACH_ROW(i) EACH_VECTOR(v)
                sum[i][v] += GET(row_of(rows, i, gate) + k) * panel[k * TILE_VECTORS + v];
        }
        EACH_ROW(i) EACH_VECTOR(v) tile[(gate * TILE_ROWS + i) * TILE_VECTORS + v] = sum[i][v];
    }
}

INLINE realv tile_sum(Tile tile, int gate, int row, int vector, Divisor k_splits) {
    return tile[(gate * TILE_ROWS + row) * TILE_VECTORS + vector];
}
#endif
