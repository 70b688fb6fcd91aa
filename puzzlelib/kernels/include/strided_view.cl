// A walk visits the positions of an N-d shape in OPERANDS tensors at once, each with its own strides.
// Axis 0 is the innermost, the row. It is cut into slots of `width` elements: LANES, or 1.
// Everything in it is a run-time value, so that a new shape needs no new program. Made by walk.py.
// Only MAX_AXES, and whether an operand is broadcast (0), contiguous (1) or STRIDED along the lanes,
// are compiled in.

#define STRIDED 2
#define LANE_STEP(kind, stride) ((kind) == STRIDED ? (stride) : (kind))

typedef struct {
    int slots, row_length, width, axes;
    Divisor extent[MAX_AXES];  // axis 0 in slots
    struct {
        int of[OPERANDS];
    } stride[MAX_AXES];  // not a 2-D array, whose size Mesa 22 gets wrong
} Walk;

// Adds the place of `slot` to each operand's offset, and returns the slot's number within its row.
INLINE int locate(const Walk *walk, int slot, int *offset) {
    int column = take_digit(&slot, walk->extent[0]);
    UNROLL for (int i = 0; i < OPERANDS; i++) offset[i] += column * walk->width * walk->stride[0].of[i];
    UNROLL for (int axis = 1; axis < MAX_AXES; axis++) {
        if (axis < walk->axes) {
            int position = take_digit(&slot, walk->extent[axis]);
            UNROLL for (int i = 0; i < OPERANDS; i++) offset[i] += position * walk->stride[axis].of[i];
        }
    }
    return column;
}

#define LOAD_OPERAND(type, p, kind, stride, lanes) \
    ((kind) == 0 ? CONVERT(real, CAT(SPLAT_, type)(type, p)) : LOAD(type, p, LANE_STEP(kind, stride), lanes))
#define SPLAT(type, p) ((VECTOR(type))(*(p)))
#define SPLAT_float SPLAT
#define SPLAT_double SPLAT
#define SPLAT_int SPLAT
#define SPLAT_long SPLAT
#define SPLAT_char SPLAT
#define SPLAT_uchar SPLAT
#define SPLAT_flag(type, p) SPLAT(uchar, p)
#define SPLAT_half(type, p) ((VECTOR(float))(vload_half(0, p)))
