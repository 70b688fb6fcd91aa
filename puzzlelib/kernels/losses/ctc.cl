// Connectionist temporal classification, for (frames, batch, classes) logarithms of probabilities.
//
// A target of L labels has L + 1 blanks around them, and pair i is blank i with label i, which follows it.
// The pairs of all samples lie side by side. Alpha and beta are the probabilities of all paths that reach a
// state at a frame, from the start (direction 0) and from the end (direction 1). Their product, over the
// likelihood of the target, is the state's posterior at that frame: `ctc_gradient` sums those by class.
//
// Probabilities are not kept as logarithms, whose digits run out as they grow with the number of frames, but
// scaled by an exponent of their own. So sums need no exp or log, and keep their relative precision.

#include "include/collectives.cl"
#include "include/fault.cl"
#include "losses/scaled.cl"

typedef struct {
    int frames, batch, classes, blank;
    int pairs;      // of all samples: one for each place in the targets, and one more for each sample
    int padded;     // the length of a row of targets, or -1 if they are joined
    int with_beta;  // whether beta is found too, and all frames are kept. If not, two rows take turns
    int averaged, zero_infinity;
    int dloss_step;  // 0 if one gradient serves all samples
} Ctc;

typedef struct {
    int first;  // pair
    int labels, frames;
} Sample;

// The table holds each Sample, then each pair's class, and then the chains that link a sample's equal labels.
#define CLASSES(table) (table + 3 * c.batch)
#define NEXT(table) (CLASSES(table) + c.pairs)  // -1 at the end
#define IS_FIRST(table) (NEXT(table) + c.pairs)

INLINE Sample sample_of(const __global int *table, int n) {
    return (Sample){table[3 * n], table[3 * n + 1], table[3 * n + 2]};
}

// A row holds the mantissas and the exponents of the blanks, and then those of the labels.
#define ROW(direction, frame) \
    (alpha_beta + s.first + ((direction) * (c.frames + 1) + ((frame) & (c.with_beta ? -1 : 1))) * 4 * c.pairs)
#define LABEL_PART (2 * c.pairs)

INLINE Scaled emissions(const __global T *frame, intv classes) {
    int each_class[VEC_SIZE];
    real each[VEC_SIZE];
    VSTORE(classes, each_class);
    UNROLL for (int i = 0; i < VEC_SIZE; i++) each[i] = GET(frame + each_class[i]);
    return scaled_exp(VLOAD(each));
}

// A group for each sample checks it and fills its table. A bad length counts as 0, a bad label as a blank.
KERNEL ctc_prepare(TENSOR(long, targets), TENSOR(long, input_lengths), TENSOR(long, target_lengths),
                   TENSOR(int, table), __global Fault *fault, const Ctc c) {
    __local long shared[GROUP];
    SEEK(targets), SEEK(input_lengths), SEEK(target_lengths), SEEK(table);
    const int n = GROUP_ID, id = get_local_id(0);
    const long places = c.pairs - c.batch;
    long earlier = 0;
    for (int i = id; c.padded < 0 && i < n; i += GROUP) earlier += clamp(target_lengths[i], 0L, places);
    GROUP_SUM(long, earlier, GROUP, 1, shared);
    const int start = c.padded < 0 ? MIN(earlier, places) : n * c.padded;
    const long room = c.padded < 0 ? places - start : c.padded;
    const long labels = target_lengths[n], frames = input_lengths[n];
    const bool labels_fit = labels >= 0 && labels <= room, frames_fit = frames >= 0 && frames <= c.frames;
    const bool fits = labels_fit && frames_fit;
    const Sample s = {start + n, fits ? labels : 0, fits ? frames : 0};
    if (id == 0) {
        if (!labels_fit) report_fault(fault, BAD_LENGTH, labels, room);
        if (!frames_fit) report_fault(fault, BAD_LENGTH, frames, c.frames);
        table[3 * n] = s.first, table[3 * n + 1] = s.labels, table[3 * n + 2] = s.frames;
    }
    targets += start;
    for (int i = id; i < s.labels; i += GROUP) {
        const long label = targets[i];
        const bool valid = label >= 0 && label < c.classes && label != c.blank;
        if (!valid) report_fault(fault, label == c.blank ? BLANK_LABEL : BAD_LABEL, label, c.classes);
        CLASSES(table)[s.first + i] = valid ? label : c.blank;
        if (c.with_beta) {
            int next = i + 1, previous = i - 1;
            while (next < s.labels && targets[next] != label) next++;
            while (previous >= 0 && targets[previous] != label) previous--;
            NEXT(table)[s.first + i] = next < s.labels ? next : -1;
            IS_FIRST(table)[s.first + i] = valid && previous < 0;
        }
    }
}

// A group for each sample and direction goes through the frames, and shares out the pairs of each.
// Row 0 is the state before any frame, in which only the outermost blank is reached. Going backward, a blank
// leads to the label before it, and is reached from the label after it.
KERNEL ctc_alpha_beta(TENSOR(T, log_probs), TENSOR(int, table), TENSOR(real, alpha_beta),
                      TENSOR(real, likelihoods), TENSOR(real, losses), const Ctc c) {
    SEEK(log_probs), SEEK(table), SEEK(alpha_beta), SEEK(likelihoods), SEEK(losses);
    const int backward = GROUP_ID >= c.batch, n = GROUP_ID - backward * c.batch;
    const Sample s = sample_of(table, n);
    const __global int *classes = CLASSES(table) + s.first;

    for (int done = 0; done <= s.frames; done++) {
        const int frame = backward ? s.frames - done : done - 1;
        for (int i = get_local_id(0) * VEC_SIZE; i <= s.labels; i += GROUP * VEC_SIZE) {
            const uint mask = prefix_mask(s.labels + 1 - i);
            const uint after = prefix_mask(s.labels - i), before = i == 0 ? mask & ~1u : mask;
            const uint ahead = backward ? before : after, behind = backward ? after : before;
            const int label_ahead = LABEL_PART + i - backward, label_behind = LABEL_PART + i - 1 + backward;
            Scaled blank = scaled_choice(i + COMPONENT == backward * s.labels, SCALED_ONE, SCALED_ZERO);
            Scaled label = SCALED_ZERO;
            if (done > 0) {
                const __global real *old = ROW(backward, done - 1);
                const __global T *scores = log_probs + (frame * c.batch + n) * c.classes;
                const intv class_after = READ(int, classes + i, 1, after);
                const intv class_before = READ(int, classes + i - 1, 1, before);
                const Scaled old_blank = read_scaled(old + i, c.pairs, mask);
                const Scaled old_label = read_scaled(old + label_behind, c.pairs, behind);
                const Scaled arrived = scaled_sum(old_blank, old_label);
                // Between two equal labels the blank cannot be skipped.
                const Scaled entering = scaled_choice(class_after == class_before, old_blank, arrived);
                const Scaled paths = scaled_sum(entering, read_scaled(old + label_ahead, c.pairs, ahead));
                const Scaled emitted = emissions(scores, backward ? class_before : class_after);
                set_scaled(&label, scaled_product(paths, emitted));
                set_scaled(&blank, scaled_product(arrived, scaled_exp((realv)(GET(scores + c.blank)))));
            }
            write_scaled(ROW(backward, done) + i, c.pairs, mask, blank);
            write_scaled(ROW(backward, done) + label_ahead, c.pairs, ahead, label);
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }

    if (!backward && get_local_id(0) == 0) {
        const __global real *last = ROW(0, s.frames) + s.labels;
        const Scaled in_label = read_scaled(last + LABEL_PART - 1, c.pairs, s.labels > 0);
        const Scaled likelihood = scaled_sum(read_scaled(last, c.pairs, 1), in_label);
        write_scaled(likelihoods + n, c.batch, 1, likelihood);
        const realv loss = (ZERO - scaled_log(likelihood)) / (real)(c.averaged ? MAX(s.labels, 1) : 1);
        STORE(real, losses + n, 1, 1, c.zero_infinity ? (likelihood.mantissa == ZERO ? ZERO : loss) : loss);
    }
}

// Both alpha and beta include the frame's own probability, which a path has only once.
INLINE realv posterior(const __global real *alpha, const __global real *beta, int pairs, uint mask,
                       Scaled emission, Scaled likelihood) {
    return scaled_ratio(scaled_product(read_scaled(alpha, pairs, mask), read_scaled(beta, pairs, mask)),
                        scaled_product(emission, likelihood));
}

// A group for each frame of each sample. The first label of a class gathers the others' posteriors.
KERNEL_OF(ROW_GROUP) ctc_gradient(TENSOR(T, dloss), TENSOR(T, log_probs), TENSOR(int, table),
                                  TENSOR(real, alpha_beta), TENSOR(real, likelihoods),
                                  TENSOR(real, posteriors), TENSOR(T, gradient), const Ctc c) {
    __local real shared[ROW_GROUP];
    SEEK(dloss), SEEK(log_probs), SEEK(table), SEEK(alpha_beta), SEEK(likelihoods);
    SEEK(posteriors), SEEK(gradient);
    const int row = GROUP_ID, frame = row / c.batch, n = row - frame * c.batch, id = get_local_id(0);
    const Sample s = sample_of(table, n);
    const Scaled likelihood = {(realv)(likelihoods[n]), (realv)(likelihoods[c.batch + n])};
    const bool within = frame < s.frames, possible = likelihoods[n] > 0;
    const int pairs = within && possible ? s.labels + 1 : 0;
    log_probs += row * c.classes, gradient += row * c.classes, posteriors += frame * c.pairs + s.first;

    const bool undefined = within && !possible && !(c.zero_infinity && likelihoods[n] == 0);
    for (int i = id * VEC_SIZE; i < c.classes; i += ROW_GROUP * VEC_SIZE) {
        STORE(T, gradient + i, 1, prefix_mask(c.classes - i), undefined ? (realv)(NAN) : ZERO);
    }
    realv blanks = ZERO;
    for (int i = id * VEC_SIZE; i < pairs; i += ROW_GROUP * VEC_SIZE) {
        const __global real *alpha = ROW(0, frame + 1) + i, *beta = ROW(1, s.frames - frame) + i;
        const uint mask = prefix_mask(pairs - i), labels = prefix_mask(s.labels - i);
        const Scaled of_blank = scaled_exp((realv)(GET(log_probs + c.blank)));
        const Scaled of_label = emissions(log_probs, READ(int, CLASSES(table) + s.first + i, 1, labels));
        blanks += posterior(alpha, beta, c.pairs, mask, of_blank, likelihood);
        STORE(real, posteriors + i, 1, labels,
              posterior(alpha + LABEL_PART, beta + LABEL_PART, c.pairs, labels, of_label, likelihood));
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    real blank_posterior = horizontal_sum(blanks);
    GROUP_SUM(real, blank_posterior, ROW_GROUP, 1, shared);

    const real count = c.averaged ? (real)c.batch * MAX(s.labels, 1) : 1;
    const real scale = -(dloss ? GET(dloss + n * c.dloss_step) : 1) / count;
    if (id == 0 && pairs) PUT(gradient + c.blank, blank_posterior * scale);
    for (int i = id; i < pairs - 1; i += ROW_GROUP) {
        if (IS_FIRST(table)[s.first + i]) {
            real sum = 0;
            for (int j = i; j >= 0; j = NEXT(table)[s.first + j]) sum += posteriors[j];
            PUT(gradient + CLASSES(table)[s.first + i], sum * scale);
        }
    }
}
