// The parts of cross-entropy that look up a sample's label; cross_entropy_classes.cl has those that cover all
// classes. Scores are (batch, classes, pixels), a sample is one (batch, pixel), and a component has a sample.
//
// With label smoothing, a sample's target is `confidence` at its label plus `smooth` at every class, each
// times the class's weight. Without `labels` it is all of the second kind, a soft target. Without `row_max`
// the scores are logarithms of probabilities already.

#include "include/decay.cl"
#include "include/fault.cl"

typedef struct {
    int samples, classes;
    int dloss_step;  // 0 if one gradient serves all samples
    Divisor pixels;
} Samples;

#define OF_SAMPLES(name) LOAD(real, name + name##_offset + first, 1, mask)
#define SET_SAMPLES(name, values) STORE(real, name + name##_offset + first, 1, mask, values)

INLINE int score_offset(const Samples *s, int sample, int label) {
    const int pixel = divmod(&sample, s->pixels);
    return (sample * s->classes + label) * s->pixels.value + pixel;
}

// Each sample's loss, its weight in a mean, and the factors of the softmax and of the soft target in its
// gradient. `gap_sum` and `target_sum` are those of soft_sums, and come only with a soft target.
KERNEL cross_entropy(TENSOR(T, scores), TENSOR(LABEL, labels), TENSOR(real, class_weight),
                     TENSOR(real, row_max), TENSOR(real, exp_sum), TENSOR(real, gap_sum),
                     TENSOR(real, target_sum), TENSOR(real, loss), TENSOR(real, weight),
                     TENSOR(real, softmax_factor), TENSOR(real, target_factor), const real confidence,
                     const real smooth, const long ignored, __global Fault *fault, const Samples s) {
    const int first = get_global_id(0) * VEC_SIZE;
    if (first >= s.samples) return;
    const uint mask = prefix_mask(s.samples - first);
    SEEK(scores), SEEK(labels), SEEK(class_weight);

    uint counted = mask;
    realv score = ZERO, label_weight = ONE;
    if (labels) {
        real each_score[VEC_SIZE], each_weight[VEC_SIZE];
        EACH_COMPONENT(i) {
            const long label = mask >> i & 1 ? labels[first + i] : ignored;
            const bool counts = label != ignored && label >= 0 && label < s.classes;
            if (!counts && label != ignored) report_fault(fault, BAD_LABEL, label, s.classes);
            if (!counts) counted &= ~(1u << i);
            each_score[i] = counts ? GET(scores + score_offset(&s, first + i, label)) : 0;
            each_weight[i] = counts && class_weight ? class_weight[label] : counts;
        }
        score = VLOAD(each_score), label_weight = VLOAD(each_weight);
    }

    realv losses = -label_weight * score;
    if (row_max) {
        const realv exp_sums = OF_SAMPLES(exp_sum), log_sum = log(exp_sums);
        realv total = confidence * label_weight;
        losses = confidence > 0 ? total * (OF_SAMPLES(row_max) - score + log_sum) : ZERO;
        if (target_sum) {
            const realv target_sums = OF_SAMPLES(target_sum);
            losses += smooth * (OF_SAMPLES(gap_sum) + target_sums * log_sum);
            total += smooth * target_sums;
            SET_SAMPLES(target_factor, is_in(counted) ? (realv)(smooth) : ZERO);
        }
        SET_SAMPLES(softmax_factor, is_in(counted) ? total / exp_sums : ZERO);
    }
    SET_SAMPLES(loss, is_in(counted) ? losses : ZERO);
    SET_SAMPLES(weight, label_weight);
}

// Overwrites the gradient at the label, where the target is `at_label` times the sample's weight.
// Subtracting there would cancel what a 16-bit float had already rounded.
KERNEL mark_labels(TENSOR(T, scores), TENSOR(LABEL, labels), TENSOR(real, row_max), TENSOR(real, weight),
                   TENSOR(real, softmax_factor), TENSOR(T, dloss), TENSOR(real, count), TENSOR(T, dscores),
                   const real at_label, const Samples s) {
    const int first = get_global_id(0) * VEC_SIZE;
    if (first >= s.samples) return;
    const uint mask = prefix_mask(s.samples - first);
    SEEK(scores), SEEK(labels), SEEK(dloss), SEEK(count), SEEK(dscores);

    int at[VEC_SIZE];
    real each[VEC_SIZE];
    const realv weights = OF_SAMPLES(weight);
    VSTORE(weights, each);
    EACH_COMPONENT(i) {
        const long label = each[i] != 0 ? labels[first + i] : -1;
        at[i] = label >= 0 && label < s.classes ? score_offset(&s, first + i, label) : -1;
        each[i] = row_max && at[i] >= 0 ? GET(scores + at[i]) : 0;
    }
    const realv predicted =
        row_max ? decay(VLOAD(each) - OF_SAMPLES(row_max)) * OF_SAMPLES(softmax_factor) : ZERO;
    const realv upstream = s.dloss_step ? LOAD(T, dloss + first, 1, mask) : (realv)(GET(dloss));
    VSTORE((predicted - at_label * weights) * (upstream / (count ? *GUARDED(count) : 1)), each);
    EACH_COMPONENT(i) if (at[i] >= 0) PUT(dscores + at[i], each[i]);
}
