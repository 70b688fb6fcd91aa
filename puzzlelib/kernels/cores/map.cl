// The element-wise core: outputs = operation(inputs), with broadcasting and any strides. The host defines:
//   INPUTS(X), OUTPUTS(X)  X(number, storage type, kind) for each tensor; outputs follow the inputs
//   APPLY                  the statement that sets the outputs' values from the inputs' and from NUMBER(i)
//   RUN                    the consecutive slots, or tiles, of one work-item, which are many on a CPU
//   TRANSPOSED             a bit for each input whose elements are closer along axis 1 than along the row
//   FIXED                  on a GPU, a bit for each input that is to stay in registers along axis 1
//   WHOLE_VECTORS          with those, whether rows need no mask, behind which each load would wait
// On a GPU, RUN is 1, so that neighbours touch neighbours. The view may there have fewer slots than cover a
// row: each work-item then strides along it, and finds its place and its broadcast inputs only once.
// An output may be one of the inputs, since a slot is read before it is written.

#include "include/strided_view.cl"

typedef struct {
    real at[NUMBERS];
} Numbers;

#define NUMBER(i) ((realv)(numbers.at[i]))
#define STEP(i, kind) COMPONENT_STEP(kind, view.stride[0].of[i])

#define PARAMETER(i, type, kind) TENSOR(type, tensor##i),
#define PLACE(i, type, kind) __global type *p##i = tensor##i + tensor##i##_offset + offset[i];
#define LOAD_INPUT(i, type, kind) LOAD_OPERAND(type, p##i, kind, view.stride[0].of[i], mask)
#define GET_BROADCAST(i, type, kind) realv value##i = kind == 0 ? LOAD_INPUT(i, type, 0) : ZERO;
#define GET_OTHERS(i, type, kind) if (kind != 0) value##i = LOAD_INPUT(i, type, kind);
#define DECLARE_OUTPUT(i, type, kind) realv value##i;
#define PUT_OUTPUT(i, type, kind) STORE(type, p##i, STEP(i, kind), mask, value##i);
#define ADVANCE(i, type, kind) p##i += advance * STEP(i, kind);

#if FIXED
// Rows of channels have many operands that are the same in each row, and would be most of the loads. So the
// view has fewer rows than there are, and each work-item strides down its column.

typedef struct {
    StridedView view;
    int rows;
} Columns;

#define GET_FIXED(i, type, kind) realv value##i = FIXED >> i & 1 ? LOAD_INPUT(i, type, kind) : ZERO;
#define BELOW(i, type, kind) \
    LOAD_OPERAND(type, p##i + below * view.stride[1].of[i], kind, STEP(i, kind), mask)
#define GET_TWO(i, type, kind)                                   \
    if (!(FIXED >> i & 1)) value##i = LOAD_INPUT(i, type, kind); \
    const realv next##i = FIXED >> i & 1 ? value##i : BELOW(i, type, kind);
#define TAKE_NEXT(i, type, kind) value##i = next##i;
#define DESCEND(i, type, kind) p##i += advance * view.stride[1].of[i];
#define view columns.view  // as the macros above call it

// Two rows are loaded at once, since the fixed operands leave room for fewer work-items.
KERNEL map(INPUTS(PARAMETER) OUTPUTS(PARAMETER) const Numbers numbers, const Columns columns) {
    const int slot = get_global_id(0), advance = view.extent[1].value;
    if (slot >= view.slots) return;
    int offset[OPERANDS] = {0}, outer = quotient(slot, view.extent[0]);
    const int column = locate(&view, slot, offset);
    const uint mask = WHOLE_VECTORS ? FULL_MASK : prefix_mask(view.row_length - column * VEC_SIZE);
    INPUTS(PLACE) OUTPUTS(PLACE) INPUTS(GET_FIXED)
    NO_UNROLL for (int left = columns.rows - divmod(&outer, view.extent[1]); left > 0; left -= 2 * advance) {
        const int below = left > advance ? advance : 0;
        INPUTS(GET_TWO)
        EACH(row, 2) {
            OUTPUTS(DECLARE_OUTPUT)
            APPLY;
            if (row == 0 || below) {
                OUTPUTS(PUT_OUTPUT)
            }
            INPUTS(TAKE_NEXT) INPUTS(DESCEND) OUTPUTS(DESCEND)
        }
    }
}

#elif !TRANSPOSED
KERNEL map(INPUTS(PARAMETER) OUTPUTS(PARAMETER) const Numbers numbers, const StridedView view) {
    int slot = get_global_id(0) * RUN;
    const int end = MIN(slot + RUN, view.slots);
    while (slot < end) {
        int offset[OPERANDS] = {0};
        const int column = locate(&view, slot, offset);
        const int slots = GPU ? 1 : MIN(end - slot, view.extent[0].value - column);
        const int advance = GPU ? view.extent[0].value * VEC_SIZE : VEC_SIZE;
        const int beyond = GPU ? 0 : MAX(0, view.row_length - (column + slots) * VEC_SIZE);
        uint mask = 0;
        INPUTS(PLACE) OUTPUTS(PLACE) INPUTS(GET_BROADCAST)
        NO_UNROLL for (int left = view.row_length - column * VEC_SIZE - beyond; left > 0; left -= advance) {
            mask = prefix_mask(left);
            INPUTS(GET_OTHERS) OUTPUTS(DECLARE_OUTPUT)
            APPLY;
            OUTPUTS(PUT_OUTPUT) INPUTS(ADVANCE) OUTPUTS(ADVANCE)
        }
        slot += slots;
    }
}

#else
// A tile is VEC_SIZE rows of one slot. A transposed input is read down the tile's columns and transposed in
// registers, so all operands move in whole vectors. Tiles are numbered down strips that are a few tiles wide:
// neighbouring work-items, or the steps of one, then use up the cache lines of both kinds of operand.

#include "include/square.cl"

typedef struct {
    StridedView view;
    int tiles;
    Divisor strip_width, strip_height, strips;  // in tiles
} Tiling;

#define IS_TRANSPOSED(i) (TRANSPOSED >> i & 1)
#define DOWN(i) (IS_TRANSPOSED(i) && DENSE_COLUMNS ? 1 : view.stride[1].of[i])
#define LOAD_TILE(i, type, kind)                                                                             \
    realv tile##i[VEC_SIZE];                                                                                 \
    if (IS_TRANSPOSED(i)) {                                                                                  \
        EACH(c, VEC_SIZE) {                                                                                  \
            tile##i[c] = LOAD(type, p##i + c * STEP(i, kind), DOWN(i), c < columns ? prefix_mask(rows) : 0); \
            PREFETCH(p##i + c * STEP(i, kind) + 2 * VEC_SIZE * DOWN(i));                                     \
        }                                                                                                    \
        transpose_square(tile##i);                                                                           \
    }
#define GET_ROW(i, type, kind) \
    const realv value##i = IS_TRANSPOSED(i) ? tile##i[row] : LOAD_INPUT(i, type, kind);
#define NEXT_ROW(i, type, kind)                                              \
    if (!IS_TRANSPOSED(i) && kind != 0) PREFETCH(p##i + VEC_SIZE * DOWN(i)); \
    p##i += DOWN(i);
#define view tiling.view  // as the macros above call it

KERNEL map(INPUTS(PARAMETER) OUTPUTS(PARAMETER) const Numbers numbers, const Tiling tiling) {
    const int first = get_global_id(0) * RUN, end = MIN(first + RUN, tiling.tiles);
    NO_UNROLL for (int tile = first; tile < end; tile++) {
        int plane = tile, offset[OPERANDS] = {0};
        const int within = divmod(&plane, tiling.strip_width);
        const int top = divmod(&plane, tiling.strip_height) * VEC_SIZE, height = view.extent[1].value;
        const int left = divmod(&plane, tiling.strips) * tiling.strip_width.value + within;
        const int rows = height - top, columns = view.row_length - left * VEC_SIZE;
        if (columns <= 0) continue;
        const uint mask = prefix_mask(columns);
        locate(&view, (plane * height + top) * view.extent[0].value + left, offset);
        INPUTS(PLACE) OUTPUTS(PLACE) INPUTS(LOAD_TILE)
        EACH_COMPONENT(row) if (row < rows) {
            INPUTS(GET_ROW) OUTPUTS(DECLARE_OUTPUT)
            APPLY;
            OUTPUTS(PUT_OUTPUT) INPUTS(NEXT_ROW) OUTPUTS(NEXT_ROW)
        }
    }
}
#endif
