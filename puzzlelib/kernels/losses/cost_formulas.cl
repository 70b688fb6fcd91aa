// The costs that are a sum of one term for each element, for cost_pass.cl. The host defines the number of
// each formula. Conditions are written so that NaN takes the branch that hands it on.

#include "include/decay.cl"

typedef struct {
    realv loss, dx, dtarget;  // a term, and its derivatives by x and by the target
} Term;

INLINE Term of_difference(realv loss, realv dx) { return (Term){loss, dx, -dx}; }
INLINE realv sign_of(realv x) { return x > ZERO ? ONE : x < ZERO ? -ONE : x; }
INLINE realv positive_part(realv x) { return x < ZERO ? ZERO : x; }

INLINE Term smooth_l1_term(realv difference, real beta) {
    const realv size = fabs(difference), dx = size < beta ? difference * (1 / beta) : sign_of(difference);
    return of_difference(size < beta ? difference * dx / 2 : size - beta / 2, dx);
}

INLINE Term logistic_term(realv x, realv target, realv positive_weight) {
    const realv small = decay(-fabs(x)), likelier = ONE / (ONE + small), excess = log_one_plus(small);
    const realv if_no = positive_part(x) + excess, if_yes = positive_part(-x) + excess;
    const realv no = ONE - target, yes = positive_weight * target;
    const realv dx = x < ZERO ? no * small - yes : no - yes * small;
    return (Term){no * if_no + yes * if_yes, dx * likelier, positive_weight * if_yes - if_no};
}

// A target of 0 costs nothing, even where x is −inf.
INLINE Term divergence_term(realv x, realv target, bool is_log) {
    const realv probability = is_log ? exp(target) : target, gap = (is_log ? target : log(target)) - x;
    const realv dtarget = is_log ? probability * (gap + ONE) : gap + ONE;
    const realintv free = (probability == ZERO) & (x == x);
    return (Term){free ? ZERO : probability * gap, -probability, free ? ZERO : dtarget};
}

INLINE Term hinge_term(realv x, realv side, bool squared) {
    const realv shortfall = positive_part(ONE - side * x);
    return squared ? of_difference(shortfall * shortfall, -2 * side * shortfall)
                   : of_difference(shortfall, -side * sign_of(shortfall));
}

// Draws a `distance` of label 1 to 0, and pushes the others out to the margin. As in PyTorch, the margin
// itself is still pushed.
INLINE Term embedding_term(realv distance, realv label, real margin) {
    const realv pushed = -(distance > margin ? ZERO : ONE);
    return of_difference(label == ONE ? distance : positive_part(margin - distance),
                         label == ONE ? ONE : pushed);
}

INLINE Term l1_hinge_term(realv difference, realv label) {
    const realv size = fabs(difference), away = sign_of(difference), pushed = size >= ONE ? ZERO : -away;
    return of_difference(label == ONE ? size : positive_part(ONE - size), label == ONE ? away : pushed);
}

// `own_class` is the class that x is the score of.
INLINE Term term_of(int formula, real setting, realv x, realv target, realv label, realv positive_weight,
                    realv own_class) {
    switch (formula) {
        case SQUARE: return of_difference((x - target) * (x - target), 2 * (x - target));
        case SMOOTH_L1: return smooth_l1_term(x - target, setting);
        case LOGISTIC: return logistic_term(x, target, positive_weight);
        case DIVERGENCE: return divergence_term(x, target, setting != 0);
        case HINGE: return hinge_term(x, label, false);
        case EMBEDDING: return embedding_term(x, label, setting);
        case L1_HINGE: return l1_hinge_term(x - target, label);
        default: return hinge_term(x, label == own_class ? ONE : -ONE, setting != 0);
    }
}

// `limit` is the number of classes, or else the label that is allowed beside 1.
INLINE realintv is_valid(int formula, realv label, int limit) {
    if (formula == ONE_VERSUS_REST) return (label >= ZERO) & (label < (real)limit);
    return (label == ONE) | (label == (real)limit);
}
