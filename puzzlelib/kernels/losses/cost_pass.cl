// One pass over the elements of a cost, which gives whichever are asked for of: each term, each group's sum
// of terms, and the two gradients. Neither map.cl nor reduce.cl can both write elements and sum them. The
// formula, the broadcasting and what is present are run-time values, so one program serves all costs.
//
// A slot of the view is a stretch of a row on a CPU. On a GPU it is one vector, from which the work-item
// strides along the row, as in map.cl.
//
// The host numbers the view's operands. All that have the shape of x are ELEMENT, and CLASS counts axis 1.

#include "losses/cost_formulas.cl"
#include "include/collectives.cl"
#include "include/fault.cl"
#include "include/strided_view.cl"

typedef struct {
    int formula, label_limit;
    int dloss_step;  // 0 if one gradient serves all terms
    int run;         // the consecutive slots of one work-item
    StridedView view;
} CostPass;

#define STEP(operand) p.view.stride[0].of[operand]  // 0 or 1
#define PLACE(name, operand) (name + offset[operand] + along * STEP(operand))
#define BROADCAST(type, name, operand)                         \
    (STEP(operand) ? LOAD(type, PLACE(name, operand), 1, mask) \
                   : LOAD_OPERAND(type, PLACE(name, operand), 0, 0, 0))

KERNEL cost_pass(TENSOR(T, x), TENSOR(T, target), TENSOR(LABEL, labels), TENSOR(real, weight),
                 TENSOR(real, positive_weight), TENSOR(T, dloss), TENSOR(T, terms), TENSOR(real, sums),
                 TENSOR(T, dx), TENSOR(T, dtarget), const real setting, const real count,
                 __global Fault *fault, const CostPass p) {
    __local real shared[GROUP];
    SEEK(x), SEEK(target), SEEK(labels), SEEK(weight), SEEK(positive_weight), SEEK(dloss);
    SEEK(terms), SEEK(sums), SEEK(dx), SEEK(dtarget);
    const int first = get_global_id(0) * p.run, end = MIN(first + p.run, p.view.slots);
    const int stride = GPU ? p.view.extent[0].value * VEC_SIZE : VEC_SIZE;
    const real scale = (first < end && dloss && !p.dloss_step ? GET(dloss) : 1) / count;
    realv sum = ZERO;
    for (int slot = first; slot < end; slot++) {
        int offset[OPERANDS] = {0};
        const int rest = p.view.row_length - locate(&p.view, slot, offset) * p.view.width;
        const int length = GPU ? rest : MIN(rest, p.view.width);
        realv label = ZERO;
        realintv valid = ZERO == ZERO;
        NO_UNROLL for (int along = 0; along < length; along += MIN(stride, length - along)) {
            const uint mask = prefix_mask(length - along);
            const int at = offset[ELEMENT] + along;
            if (labels && (along == 0 || STEP(LABELS))) {
                label = BROADCAST(LABEL, labels, LABELS);
                valid = is_valid(p.formula, label, p.label_limit);
                const uint bad = mask & ~mask_where(CONVERT(int, valid));
                if (bad) {
                    const int component = 31 - clz(bad);
                    const long value = READ(LABEL, PLACE(labels, LABELS) + component * STEP(LABELS), 0, 1).s0;
                    report_fault(fault, p.formula == ONE_VERSUS_REST ? BAD_LABEL : BAD_BINARY_LABEL, value,
                                 p.label_limit);
                }
            }
            const realv if_yes = positive_weight ? BROADCAST(real, positive_weight, POSITIVE_WEIGHT) : ONE;
            const Term term = term_of(p.formula, setting, LOAD(T, x + at, 1, mask),
                                      target ? LOAD(T, target + at, 1, mask) : ZERO, label, if_yes,
                                      CONVERT(real, offset[CLASS] + (along + COMPONENT) * STEP(CLASS)));
            const realv factor = valid ? (weight ? BROADCAST(real, weight, WEIGHT) : ONE) : ZERO;
            const realv upstream = factor * (p.dloss_step ? LOAD(T, dloss + at, 1, mask) : (realv)(scale));
            sum += is_in(mask) ? factor * term.loss : ZERO;
            if (terms) STORE(T, terms + at, 1, mask, factor * term.loss);
            if (dx) STORE(T, dx + at, 1, mask, upstream * term.dx);
            if (dtarget) STORE(T, dtarget + at, 1, mask, upstream * term.dtarget);
        }
    }
    real total = horizontal_sum(sum);
    GROUP_SUM(real, total, GROUP, 1, shared);
    if (sums && get_local_id(0) == 0) sums[get_group_id(0)] = total;
}
