// The weights of a time step, packed once for all steps. A panel has those of one gate for TILE_UNITS hidden
// units, and then their biases as reals, with zeros for units that do not exist. Panels lie as
// [matrix][tile][gate].
//
// Weights lie as [k][unit], in reals. With NARROW_PANELS they keep their 16 bits, and lie as [chunk][unit]: a
// chunk is 8 consecutive k in a uint4, and zeros fill K up to a multiple of NARROW_K.

#define TILE_VECTORS (TILE_UNITS / VEC_SIZE)
// In units of TILE_UNITS reals.
#define BIAS_ROW(hidden) (NARROW_PANELS ? CEIL_DIV(hidden, NARROW_K) * (NARROW_K / 2) : (hidden))
#define PANEL_ROWS(hidden) (BIAS_ROW(hidden) + 1)

typedef struct {
    int hidden, unit_stride, k_stride, count;
    Divisor runs, gates, tiles;
} Packing;

#define MATRIX(i) TENSOR(T, weight##i), TENSOR(T, bias##i)
#define SEEK_MATRIX(i) SEEK(weight##i), SEEK(bias##i)
#define OF_MATRIX(name) (matrix == 0 ? name##0 : matrix == 1 ? name##1 : matrix == 2 ? name##2 : name##3)

// A work-item moves one vector of units, for PACK_RUN values of k.
KERNEL pack_panels(MATRIX(0), MATRIX(1), MATRIX(2), MATRIX(3), TENSOR(real, panels), const Packing packing) {
    SEEK_MATRIX(0), SEEK_MATRIX(1), SEEK_MATRIX(2), SEEK_MATRIX(3), SEEK(panels);
    if ((int)get_global_id(0) >= packing.count) return;
    const int hidden = packing.hidden, vector = get_global_id(0) % TILE_VECTORS;
    int panel = get_global_id(0) / TILE_VECTORS;
    const int first = divmod(&panel, packing.runs) * PACK_RUN;
    __global realv *to = (__global realv *)panels + panel * PANEL_ROWS(hidden) * TILE_VECTORS + vector;
    const int gate = divmod(&panel, packing.gates);
    const int unit = divmod(&panel, packing.tiles) * TILE_UNITS + vector * VEC_SIZE, matrix = panel;
    const __global T *weight = OF_MATRIX(weight), *bias = OF_MATRIX(bias);
    const uint mask = prefix_mask(hidden - unit);
    weight += gate * hidden * hidden + unit * packing.unit_stride;
#if NARROW_PANELS
    const __global ushort *from = (const __global ushort *)weight;
    uint bits[8];
    EACH(i, 8) bits[i] = mask && first + i < hidden ? from[(first + i) * packing.k_stride] : 0;
    const uint4 low = (uint4)(bits[0], bits[2], bits[4], bits[6]);
    const uint4 high = (uint4)(bits[1], bits[3], bits[5], bits[7]);
    ((__global uint4 *)(to - vector))[first / 8 * TILE_UNITS + vector] = low | high << 16;
#else
    NO_UNROLL for (int k = first; k < MIN(first + PACK_RUN, hidden); k++)
        to[k * TILE_VECTORS] = LOAD(T, weight + k * packing.k_stride, packing.unit_stride, mask);
#endif
    if (first == 0)
        to[BIAS_ROW(hidden) * TILE_VECTORS] = bias ? LOAD(T, bias + gate * hidden + unit, 1, mask) : ZERO;
}
