// The product inside a time step: for each gate, TILE_ROWS samples (M) times a panel of weights for
// TILE_UNITS hidden units (N). K is the hidden size.
//
// It is too small for the GEMM core, which on a CPU would pack the same weights at every step, and on a GPU
// would need launches of its own. So the weights are packed once for all steps (panels.cl), and a tile's sums
// stay in the group that goes on to compute its cells.

#define EACH_ROW(i) UNROLL for (int i = 0; i < TILE_ROWS; i++)

// Without rows a product is its bias, and without panels it is left out. A step has two: that of its own
// state, and in a wavefront that of the neighbouring layer. A tile's parts are the gates of one, and then
// those of the other.
typedef struct {
    const __global T *rows;
    const __global real *panels;
} Product;

// Those of both products. Rows beyond `count` repeat the last, and their sums are dropped.
typedef struct {
    int count, pitch, gate_stride;
} Rows;

INLINE int row_offset(Rows rows, int row, int gate) {
    return MIN(row, rows.count - 1) * rows.pitch + gate * rows.gate_stride;
}

#if GPU
// A step has few results, so the group also splits K: a part has `k_splits` interleaved splits. They stage
// their partial tiles in local memory, from where each work-item picks the terms of its own cell: one
// barrier, and a GRU's splits need not be a power of two. product_items.cl or product_mma.cl multiplies.
//
// A step mostly waits for memory, and a compiler does not move loads across the test of a loop. So each
// iteration there asks for as much as the registers hold, before it uses any.

#define SYNCHRONIZE(fences) barrier(fences)

// Between those loads and their use. AMD's compiler would save registers by asking for a few at a time.
#define ALL_REQUESTED() (void)0
#if defined(__AMDGCN__) && defined(__has_builtin)
#if __has_builtin(__builtin_amdgcn_sched_barrier)
#undef ALL_REQUESTED
#define ALL_REQUESTED() __builtin_amdgcn_sched_barrier(0)
#endif
#endif

// What a part multiplies. `rows` is NULL if that is nothing, and so is `panels` if it has no bias either.
INLINE Product part_of(Product own, Product other, int part, int gates, int hidden, Rows rows) {
    const int gate = part < gates ? part : part - gates;
    const __global T *left = part < gates ? own.rows : other.rows;
    const __global real *panels = part < gates ? own.panels : other.panels;
    const bool exists = gate < gates && panels;
    return (Product){exists && left ? left + gate * rows.gate_stride : 0,
                     exists ? panels + gate * PANEL_ROWS(hidden) * TILE_UNITS : 0};
}

// The most elements, up to 8, to which every row is aligned.
INLINE int alignment_of(const __global T *rows, int hidden) {
    const int bits = (int)((size_t)rows / (T_IS_NARROW ? 2 : REAL_BYTES)) | hidden | 8;
    return bits & -bits;
}

#if NARROW_PANELS
// The 8 elements from k on, and zeros past the row's end. `width` is a constant that the row is aligned to.
INLINE uint4 load_chunk(const __global T *row, int k, int hidden, const int width) {
    if (width == 8) return k < hidden ? *(const __global uint4 *)(row + k) : 0;
    const int left = hidden - k;
    const __global uint *words = (const __global uint *)(row + k);
#define WORD(i) (2 * i < left ? words[i] : 0)
    if (width == 2) return (uint4)(WORD(0), WORD(1), WORD(2), WORD(3));
    const __global ushort *bits = (const __global ushort *)(row + k);
#define BITS(i) (i < left ? (uint)bits[i] : 0)
    return (uint4)(BITS(0), BITS(2), BITS(4), BITS(6)) | (uint4)(BITS(1), BITS(3), BITS(5), BITS(7)) << 16;
}

// Rows of single elements take twice the registers, so kernels load less of those at once.
#define WITH_WIDTH(alignment, statement)  \
    if (alignment == 8) {                 \
        const int width = 8;              \
        statement;                        \
    } else if (alignment > 1) {           \
        const int width = 2;              \
        statement;                        \
    } else {                              \
        const int width = 1;              \
        statement;                        \
    }
#endif

INLINE real sum_of_splits(const __local real *terms, const int pitch, Divisor k_splits) {
    real sum = 0;
    int split = 0;
    // Unrolled by hand: PoCL 7.1 crashes on the undefined value that "unroll 4" leaves here.
    NO_UNROLL for (; split + 4 <= k_splits.value; split += 4)
        EACH(i, 4) sum += terms[(split + i) * pitch];
    NO_UNROLL for (; split < k_splits.value; split++) sum += terms[split * pitch];
    return sum;
}

#else
// One part at a time, with TILE_ROWS x TILE_VECTORS sums in registers.

#define DECLARE_TILE(name) realv name[2 * MAX_GATES * TILE_ROWS * TILE_VECTORS]
#define SYNCHRONIZE(fences)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < TILE_VECTORS; v++)
typedef realv *Tile;

INLINE void multiply(Tile tile, Product own, Product other, Rows rows, int gates, int hidden,
                     Divisor k_splits) {
    NO_UNROLL for (int part = 0; part < (other.panels ? 2 * gates : gates); part++) {
        const int gate = part < gates ? part : part - gates;
        const __global T *left = part < gates ? own.rows : other.rows;
        const __global real *panels = part < gates ? own.panels : other.panels;
        const __global realv *panel = (const __global realv *)panels + gate * (hidden + 1) * TILE_VECTORS;
        realv sum[TILE_ROWS][TILE_VECTORS];
        EACH_ROW(i) EACH_VECTOR(v) sum[i][v] = panel[hidden * TILE_VECTORS + v];
        NO_UNROLL for (long k = 0; k < (left ? hidden : 0); k++) {
            EACH_ROW(i) EACH_VECTOR(v)
                sum[i][v] += GET(left + row_offset(rows, i, gate) + k) * panel[k * TILE_VECTORS + v];
        }
        EACH_ROW(i) EACH_VECTOR(v) tile[(part * TILE_ROWS + i) * TILE_VECTORS + v] = sum[i][v];
    }
}

INLINE realv tile_sum(Tile tile, int part, int row, int vector, Divisor k_splits) {
    return tile[(part * TILE_ROWS + row) * TILE_VECTORS + vector];
}
#endif
