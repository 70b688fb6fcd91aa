// The element-wise core: outputs = operation(inputs), with broadcasting and any strides. The host defines:
//   INPUTS(X), OUTPUTS(X)  X(number, storage type, kind) for each tensor; outputs follow the inputs
//   APPLY                  the statement that sets the outputs' values from the inputs' and from NUMBER(i)
//   RUN                    the consecutive slots of one work-item, which are many on a CPU
// On a GPU, RUN is 1, so that neighbours touch neighbours. The walk may there have fewer slots than cover a
// row: each work-item then hops along it, and finds its place and its broadcast inputs only once.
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
#define ADVANCE(i, type, kind) p##i += hop * STEP(i, kind);

KERNEL map(INPUTS(PARAMETER) OUTPUTS(PARAMETER) const Numbers numbers, const StridedView view) {
    int slot = get_global_id(0) * RUN;
    const int end = MIN(slot + RUN, view.slots);
    while (slot < end) {
        int offset[OPERANDS] = {0};
        const int column = locate(&view, slot, offset);
        const int slots = GPU ? 1 : MIN(end - slot, view.extent[0].value - column);
        const int hop = GPU ? view.extent[0].value * VEC_SIZE : VEC_SIZE;
        const int beyond = GPU ? 0 : MAX(0, view.row_length - (column + slots) * VEC_SIZE);
        uint mask = 0;
        INPUTS(PLACE) OUTPUTS(PLACE) INPUTS(GET_BROADCAST)
        NO_UNROLL for (int left = view.row_length - column * VEC_SIZE - beyond; left > 0; left -= hop) {
            mask = prefix_mask(left);
            INPUTS(GET_OTHERS) OUTPUTS(DECLARE_OUTPUT)
            APPLY;
            OUTPUTS(PUT_OUTPUT) INPUTS(ADVANCE) OUTPUTS(ADVANCE)
        }
        slot += slots;
    }
}
