// The parts of cross-entropy that look up a sample's label; cross_entropy_classes.cl has those that cover all
// classes. Scores are (batch, classes, pixels), a sample is one (batch, pixel), and a component has one sample.
//
// A sample's target is `kept` at its label plus `spread` at every class, each times the class's weight.
// Without `labels` it is all spread. Without `peak` the scores are logarithms of probabilities already.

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

// Each sample's loss, its weight in a mean, and the factors of softmax (gain) and of the spread target
// (share) in its gradient. `shortfall` and `mass` are those of soft_sums, and come only with a spread.
KERNEL cross_entropy(TENSOR(T, scores), TENSOR(LABEL, labels), TENSOR(real, class_weight), TENSOR(real, peak),
                     TENSOR(real, sum), TENSOR(real, shortfall), TENSOR(real, mass), TENSOR(real, loss),
                     TENSOR(real, weight), TENSOR(real, gain), TENSOR(real, share), const real kept,
                     const real spread, const long ignored, __global Fault *fault, const Samples s) {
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
    if (peak) {
        const realv sums = OF_SAMPLES(sum), log_sum = log(sums);
        realv total = kept * label_weight;
        losses = kept > 0 ? total * (OF_SAMPLES(peak) - score + log_sum) : ZERO;
        if (mass) {
            const realv masses = OF_SAMPLES(mass);
            losses += spread * (OF_SAMPLES(shortfall) + masses * log_sum);
            total += spread * masses;
            SET_SAMPLES(share, is_in(counted) ? (realv)(spread) : ZERO);
        }
        SET_SAMPLES(gain, is_in(counted) ? total / sums : ZERO);
    }
    SET_SAMPLES(loss, is_in(counted) ? losses : ZERO);
    SET_SAMPLES(weight, label_weight);
}

// Overwrites the gradient at the label, where the target is `at_label` times the sample's weight.
// Subtracting there would cancel what half had already rounded.
KERNEL mark_labels(TENSOR(T, scores), TENSOR(LABEL, labels), TENSOR(real, peak), TENSOR(real, weight),
                   TENSOR(real, gain), TENSOR(T, dloss), TENSOR(real, count), TENSOR(T, dscores),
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
        each[i] = peak && at[i] >= 0 ? GET(scores + at[i]) : 0;
    }
    const realv predicted = peak ? decay(VLOAD(each) - OF_SAMPLES(peak)) * OF_SAMPLES(gain) : ZERO;
    const realv upstream = s.dloss_step ? LOAD(T, dloss + first, 1, mask) : (realv)(GET(dloss));
    VSTORE((predicted - at_label * weights) * (upstream / (count ? *GUARDED(count) : 1)), each);
    EACH_COMPONENT(i) if (at[i] >= 0) PUT(dscores + at[i], each[i]);
}
