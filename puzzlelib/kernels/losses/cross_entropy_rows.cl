// GPU: cross-entropy of (samples, classes) scores. Each pass is one launch, which reads the scores once.
//
// A class's target is its weight times `smooth` + `confidence` · p, where p is 1 at the sample's label, or
// comes from `labels` if those are PROBABILITIES. The soft target is all of that but the label's part, and
// only with SOFT is there any.

#include "include/fault.cl"
#include "reducing/online_softmax.cl"

typedef struct {
    real confidence, smooth;
} Mix;

#if PROBABILITIES
DEFINE_LOAD_CHUNK(load_probabilities, LABEL)
#endif
DEFINE_LOAD_CHUNK(load_weights, real)

// For a chunk. It is 0 past the row's end.
INLINE void load_soft_target(realv *target, const __global LABEL *labels, const __global real *class_weight,
                             Mix mix, Chunk part, Segment s) {
    realv weight[MAX_CACHED];
#if PROBABILITIES
    load_probabilities(target, labels, part, s, 0);
#endif
    if (class_weight) load_weights(weight, class_weight, (Chunk){0, part.column, part.left}, s, 0);
    else EACH(j, MAX_CACHED) weight[j] = is_inside(part, s, j) ? ONE : ZERO;
    EACH(j, MAX_CACHED)
        target[j] = weight[j] * (PROBABILITIES ? target[j] * mix.confidence + mix.smooth : mix.smooth);
}

// Of the powers; and then of target · (peak − score), and of the targets.
#if SOFT
typedef realv Sums;
#define SUMS_OF(powers, gaps, targets) (realv)(powers, gaps, targets, 0)
#else
typedef real Sums;
#define SUMS_OF(powers, gaps, targets) (powers)
#endif

// A target of 0 asks nothing of its class, even of one whose score is −inf.
#define UNLESS_ZERO(target, gap) ((target) == 0 ? 0 : (target) * (gap))

// Leaves what cross_entropy.cl does for each sample. With a `count`, `loss` is of all samples, and divided by
// their weights if `averaged`. Several groups cannot do that, and leave their sums in `partials` instead.
KERNEL cross_entropy_rows(TENSOR(T, scores), TENSOR(LABEL, labels), TENSOR(real, class_weight),
                          TENSOR(real, row_max), TENSOR(real, log_sum), TENSOR(real, weight),
                          TENSOR(real, softmax_factor), TENSOR(real, target_factor), TENSOR(T, loss),
                          TENSOR(real, count), TENSOR(real, partials), const Mix mix, const long ignored,
                          const int averaged, __global Fault *fault, const Rows rows) {
    __local real peaks[GROUP];
    __local Sums shared[GROUP];
    __local pair totals[GROUP];
    SEEK(scores), SEEK(labels), SEEK(class_weight), SEEK(loss), SEEK(count), SEEK(partials);
    const Segment s = find_segment(&rows);
    pair total = 0;  // of the losses and of the weights
    NO_UNROLL for (int iteration = 0; iteration < rows.iterations; iteration++) {
        const Row row = find_row(&rows, s, iteration);
        const bool finishes = row.length && s.rank == 0;
#if !PROBABILITIES
        const long label = finishes ? labels[row.number] : ignored;
#endif
        real own_peak = NO_PEAK, sum = 0, gap_sum = 0, target_sum = 0;
        NO_UNROLL for (int chunk = 0; chunk < CHUNKS(rows, s); chunk++) {
            realv score[MAX_CACHED], power[MAX_CACHED], target[MAX_CACHED], gaps = ZERO, targets = ZERO;
            const real before = own_peak;
            const Chunk part = find_chunk(row, s, chunk);
            load_chunk(score, scores, part, s, -INFINITY);
            if (SOFT) load_soft_target(target, labels, class_weight, mix, part, s);
            add_powers(&own_peak, &sum, power, score, &rows);
            if (!SOFT) continue;
            EACH_CACHED(rows, j) gaps += UNLESS_ZERO(target[j], own_peak - score[j]), targets += target[j];
            gap_sum += UNLESS_ZERO(target_sum, own_peak - before) + horizontal_sum(gaps);
            target_sum += horizontal_sum(targets);
        }
        const real peak = highest_peak(own_peak, s, peaks);
        gap_sum += UNLESS_ZERO(target_sum, peak - own_peak);
        Sums sums = SUMS_OF(sum * exp(own_peak - peak), gap_sum, target_sum);
        GROUP_SUM(Sums, sums, 1 << s.bits, 1, shared);

        if (finishes) {
            const realv all = sums;
            real label_weight = 1, at_label = 0, score = 0;
#if PROBABILITIES
            const bool counts = true;
#else
            const bool counts = label != ignored && label >= 0 && label < rows.length;
            if (!counts && label != ignored) report_fault(fault, BAD_LABEL, label, rows.length);
            label_weight = counts && class_weight ? class_weight[label] : counts;
            at_label = mix.confidence * label_weight;
            if (counts) score = GET(scores + row.start + label);
#endif
            const real logarithm = log(all.x), soft = SOFT ? all.z : 0;
            real own = !PROBABILITIES && mix.confidence > 0 ? at_label * (peak - score + logarithm) : 0;
            if (SOFT) own += all.y + soft * logarithm;
            if (!counts) own = 0;
            row_max[row_max_offset + row.number] = peak;
            weight[weight_offset + row.number] = label_weight;
            softmax_factor[softmax_factor_offset + row.number] = counts ? (at_label + soft) / all.x : 0;
            if (SOFT) target_factor[target_factor_offset + row.number] = counts;
            if (PROBABILITIES) log_sum[log_sum_offset + row.number] = logarithm;
            if (!count && !partials) PUT(loss + row.number, own);
            total += (pair)(own, label_weight);
        }
    }

    GROUP_SUM(pair, total, GROUP >> s.bits, 1 << s.bits, totals);
    if (get_local_id(0) != 0) return;
    if (partials) {
        partials[get_group_id(0)] = total.x, partials[get_num_groups(0) + get_group_id(0)] = total.y;
    } else if (count) {
        *count = averaged ? total.y : 1;
        PUT(loss, total.x / (averaged ? total.y : 1));
    }
}

// Without a `count`, each sample has its own `dloss`.
KERNEL cross_entropy_rows_backward(TENSOR(T, scores), TENSOR(LABEL, labels), TENSOR(real, class_weight),
                                   TENSOR(real, row_max), TENSOR(real, weight), TENSOR(real, softmax_factor),
                                   TENSOR(real, target_factor), TENSOR(T, dloss), TENSOR(real, count),
                                   TENSOR(T, dscores), const Mix mix, const Rows rows) {
    SEEK(scores), SEEK(labels), SEEK(class_weight), SEEK(dloss), SEEK(count), SEEK(dscores);
    const Segment s = find_segment(&rows);
    NO_UNROLL for (int iteration = 0; iteration < rows.iterations; iteration++) {
        const Row row = find_row(&rows, s, iteration);
        if (!row.length) return;
        const real peak = row_max[row_max_offset + row.number];
        const real factor = softmax_factor[softmax_factor_offset + row.number];
        const real upstream = count ? GET(dloss) / *GUARDED(count) : GET(dloss + row.number);
        const bool counts = (SOFT ? target_factor[target_factor_offset + row.number] : factor) != 0;
#if !PROBABILITIES
        const int label = labels[row.number];
        const real at_label = mix.confidence * weight[weight_offset + row.number];
#endif
        NO_UNROLL for (int chunk = 0; chunk < CHUNKS(rows, s); chunk++) {
            const Chunk part = find_chunk(row, s, chunk);
            realv score[MAX_CACHED], target[MAX_CACHED];
            load_chunk(score, scores, part, s, 0);
            if (SOFT) load_soft_target(target, labels, class_weight, mix, part, s);
            EACH_CACHED(rows, j) {
                realv difference = exp(score[j] - peak) * factor;
                if (SOFT) difference -= target[j];
#if !PROBABILITIES
                const int first = part.column + j * STEP(s);
                difference -= CONVERT(realint, first + COMPONENT == label) ? (realv)(at_label) : ZERO;
#endif
                store_vector(dscores, part, s, j, counts ? difference * upstream : ZERO);
            }
        }
    }
}
