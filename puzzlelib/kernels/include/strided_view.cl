// A strided view visits the positions of an N-d shape in OPERANDS tensors at once, each with its own strides.
// Axis 0 is the innermost, the row. It is cut into slots of `width` elements: VEC_SIZE, or 1.
// Everything in it is a run-time value, so that a new shape needs no new program. Made by launch/layouts.py.
// Only MAX_AXES, and whether an operand is broadcast (0), contiguous (1) or STRIDED along the components,
// are compiled in.

#define STRIDED 2
#define COMPONENT_STEP(kind, stride) ((kind) == STRIDED ? (stride) : (kind))

typedef struct {
    int of[OPERANDS];
} OperandStrides;

typedef struct {
    int slots, row_length, width, axes;
    Divisor extent[MAX_AXES];  // axis 0 in slots
    OperandStrides stride[MAX_AXES];  // not a 2-D array, whose size Mesa 22 gets wrong
} StridedView;

// Adds the place of `slot` to each operand's offset, and returns the slot's number within its row.
INLINE int locate(const StridedView *view, int slot, int *offset) {
    int column = divmod(&slot, view->extent[0]);
    UNROLL for (int i = 0; i < OPERANDS; i++) offset[i] += column * view->width * view->stride[0].of[i];
    UNROLL for (int axis = 1; axis < MAX_AXES; axis++) {
        if (axis < view->axes) {
            int position = divmod(&slot, view->extent[axis]);
            UNROLL for (int i = 0; i < OPERANDS; i++) offset[i] += position * view->stride[axis].of[i];
        }
    }
    return column;
}

#define LOAD_OPERAND(type, p, kind, stride, mask)                     \
    ((kind) == 0 ? CONVERT(real, CAT(SPLAT_, type)(type, p))          \
                 : LOAD(type, p, COMPONENT_STEP(kind, stride), mask))
#define SPLAT(type, p) ((VECTOR(type))(*(p)))
#define SPLAT_float SPLAT
#define SPLAT_double SPLAT
#define SPLAT_int SPLAT
#define SPLAT_long SPLAT
#define SPLAT_short SPLAT
#define SPLAT_char SPLAT
#define SPLAT_uchar SPLAT
#define SPLAT_flag(type, p) SPLAT(uchar, p)
#define SPLAT_bf16(type, p) ((VECTOR(float))(GET_bf16(p)))
#define SPLAT_half(type, p) ((VECTOR(float))(vload_half(0, p)))
