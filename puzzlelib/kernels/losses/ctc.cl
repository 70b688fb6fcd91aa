// Connectionist temporal classification, for (frames, batch, classes) logarithms of probabilities.
//
// A target of L labels has L + 1 blanks around them, and pair i is blank i with label i, which follows it.
// The pairs of all samples lie side by side. `ctc_paths` sums the probabilities of all paths that reach each
// state at each frame, from the start (direction 0) and from the end (direction 1). Their product, over the
// probability of the whole target, is the state's share of the frame: `ctc_gradient` sums those by class.
//
// Probabilities are not kept as logarithms, whose digits run out as they grow with the number of frames, but
// with an exponent of their own. So sums need no exp or log, and keep their relative precision.

#include "include/group_sum.cl"
#include "include/fault.cl"
#include "losses/wide.cl"

typedef struct {
    int frames, batch, classes, blank;
    int pairs;   // of all samples: one for each place in the targets, and one more for each sample
    int padded;  // the length of a row of targets, or -1 if they are joined
    int both;    // whether both directions are found, and for all frames. If not, two rows take turns
    int averaged, zero_infinity;
    int dloss_step;  // 0 if one gradient serves all samples
} Ctc;

typedef struct {
    int first;  // pair
    int labels, frames;
} Sample;

// The notes hold each Sample, then each pair's class, and then the chains that link a sample's equal labels.
#define CLASSES(notes) (notes + 3 * c.batch)
#define NEXT(notes) (CLASSES(notes) + c.pairs)  // -1 at the end
#define IS_FIRST(notes) (NEXT(notes) + c.pairs)

INLINE Sample sample_of(const __global int *notes, int n) {
    return (Sample){notes[3 * n], notes[3 * n + 1], notes[3 * n + 2]};
}

// A row holds the mantissas and the exponents of the blanks, and then those of the labels.
#define ROW(direction, frame) \
    (paths + ((direction) * (c.frames + 1) + (c.both ? (frame) : (frame) & 1)) * 4 * c.pairs + s.first)
#define LABEL_PART (2 * c.pairs)

INLINE Wide emissions(const __global T *frame, intv classes) {
    int each_class[VEC_SIZE];
    real each[VEC_SIZE];
    VSTORE(classes, each_class);
    UNROLL for (int i = 0; i < VEC_SIZE; i++) each[i] = GET(frame + each_class[i]);
    return wide_exp(VLOAD(each));
}

DEFINE_GROUP_SUM(sum_lengths, long, GROUP)
DEFINE_GROUP_SUM(sum_shares, real, ROW_GROUP)

// A group for each sample checks it and takes its notes. A bad length counts as 0, and a bad label as a
// blank.
KERNEL ctc_notes(TENSOR(long, targets), TENSOR(long, input_lengths), TENSOR(long, target_lengths),
                 TENSOR(int, notes), __global Fault *fault, const Ctc c) {
    __local long shared[GROUP];
    SEEK(targets), SEEK(input_lengths), SEEK(target_lengths), SEEK(notes);
    const int n = GROUP_ID, id = get_local_id(0);
    const long places = c.pairs - c.batch;
    long earlier = 0;
    for (int i = id; c.padded < 0 && i < n; i += GROUP) earlier += clamp(target_lengths[i], 0L, places);
    earlier = sum_lengths(earlier, shared);
    const int start = c.padded < 0 ? MIN(earlier, places) : n * c.padded;
    const long room = c.padded < 0 ? places - start : c.padded;
    const long labels = target_lengths[n], frames = input_lengths[n];
    const bool labels_fit = labels >= 0 && labels <= room, frames_fit = frames >= 0 && frames <= c.frames;
    const Sample s =
        {start + n, labels_fit && frames_fit ? labels : 0, labels_fit && frames_fit ? frames : 0};
    if (id == 0) {
        if (!labels_fit) report_fault(fault, BAD_LENGTH, labels, room);
        if (!frames_fit) report_fault(fault, BAD_LENGTH, frames, c.frames);
        notes[3 * n] = s.first, notes[3 * n + 1] = s.labels, notes[3 * n + 2] = s.frames;
    }
    targets += start;
    for (int i = id; i < s.labels; i += GROUP) {
        const long label = targets[i];
        const bool valid = label >= 0 && label < c.classes && label != c.blank;
        if (!valid) report_fault(fault, label == c.blank ? BLANK_LABEL : BAD_LABEL, label, c.classes);
        CLASSES(notes)[s.first + i] = valid ? label : c.blank;
        if (c.both) {
            int next = i + 1, previous = i - 1;
            while (next < s.labels && targets[next] != label) next++;
            while (previous >= 0 && targets[previous] != label) previous--;
            NEXT(notes)[s.first + i] = next < s.labels ? next : -1;
            IS_FIRST(notes)[s.first + i] = valid && previous < 0;
        }
    }
}

// A group for each sample and direction goes through the frames, and shares out the pairs of each.
// Row 0 is the state before any frame, in which only the outermost blank is reached. Going backward, a blank
// leads to the label before it, and is reached from the label after it.
KERNEL ctc_paths(TENSOR(T, log_probs), TENSOR(int, notes), TENSOR(real, paths), TENSOR(real, likelihoods),
                 TENSOR(real, losses), const Ctc c) {
    SEEK(log_probs), SEEK(notes), SEEK(paths), SEEK(likelihoods), SEEK(losses);
    const int backward = GROUP_ID >= c.batch, n = GROUP_ID - backward * c.batch;
    const Sample s = sample_of(notes, n);
    const __global int *classes = CLASSES(notes) + s.first;

    for (int done = 0; done <= s.frames; done++) {
        const int frame = backward ? s.frames - done : done - 1;
        for (int i = get_local_id(0) * VEC_SIZE; i <= s.labels; i += GROUP * VEC_SIZE) {
            const uint mask = prefix_mask(s.labels + 1 - i);
            const uint after = prefix_mask(s.labels - i), before = i == 0 ? mask & ~1u : mask;
            const uint ahead = backward ? before : after, behind = backward ? after : before;
            const int label_ahead = LABEL_PART + i - backward, label_behind = LABEL_PART + i - 1 + backward;
            Wide blank = wide_choice(i + COMPONENT == backward * s.labels, WIDE_ONE, WIDE_ZERO), label = WIDE_ZERO;
            if (done > 0) {
                const __global real *old = ROW(backward, done - 1);
                const __global T *scores = log_probs + (frame * c.batch + n) * c.classes;
                const intv class_after = READ(int, classes + i, 1, after);
                const intv class_before = READ(int, classes + i - 1, 1, before);
                const Wide old_blank = read_wide(old + i, c.pairs, mask);
                const Wide arrived = wide_sum(old_blank, read_wide(old + label_behind, c.pairs, behind));
                // Between two equal labels the blank cannot be skipped.
                const Wide entering = wide_choice(class_after == class_before, old_blank, arrived);
                const Wide paths = wide_sum(entering, read_wide(old + label_ahead, c.pairs, ahead));
                const Wide emitted = emissions(scores, backward ? class_before : class_after);
                set_wide(&label, wide_product(paths, emitted));
                set_wide(&blank, wide_product(arrived, wide_exp((realv)(GET(scores + c.blank)))));
            }
            write_wide(ROW(backward, done) + i, c.pairs, mask, blank);
            write_wide(ROW(backward, done) + label_ahead, c.pairs, ahead, label);
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }

    if (!backward && get_local_id(0) == 0) {
        const __global real *last = ROW(0, s.frames) + s.labels;
        const Wide whole_target =
            wide_sum(read_wide(last, c.pairs, 1), read_wide(last + LABEL_PART - 1, c.pairs, s.labels > 0));
        write_wide(likelihoods + n, c.batch, 1, whole_target);
        const realv loss = (ZERO - wide_log(whole_target)) / (real)(c.averaged ? MAX(s.labels, 1) : 1);
        STORE(real, losses + n, 1, 1, c.zero_infinity ? (whole_target.mantissa == ZERO ? ZERO : loss) : loss);
    }
}

// Both directions include the frame's own probability, which a path has only once.
INLINE realv share_of(const __global real *from_start, const __global real *from_end, int pairs, uint mask,
                      Wide emission, Wide likelihood) {
    return wide_ratio(wide_product(read_wide(from_start, pairs, mask), read_wide(from_end, pairs, mask)),
                      wide_product(emission, likelihood));
}

// A group for each frame of each sample. The first label of a class gathers the shares of all the others.
KERNEL_OF(ROW_GROUP) ctc_gradient(TENSOR(T, dloss), TENSOR(T, log_probs), TENSOR(int, notes),
                                  TENSOR(real, paths),
                                  TENSOR(real, likelihoods), TENSOR(real, shares), TENSOR(T, gradient),
                                  const Ctc c) {
    __local real shared[ROW_GROUP];
    SEEK(dloss), SEEK(log_probs), SEEK(notes), SEEK(paths), SEEK(likelihoods), SEEK(shares), SEEK(gradient);
    const int row = GROUP_ID, frame = row / c.batch, n = row - frame * c.batch, id = get_local_id(0);
    const Sample s = sample_of(notes, n);
    const Wide likelihood = {(realv)(likelihoods[n]), (realv)(likelihoods[c.batch + n])};
    const bool within = frame < s.frames, possible = likelihoods[n] > 0;
    const int pairs = within && possible ? s.labels + 1 : 0;
    log_probs += row * c.classes, gradient += row * c.classes, shares += frame * c.pairs + s.first;

    const bool undefined = within && !possible && !(c.zero_infinity && likelihoods[n] == 0);
    for (int i = id * VEC_SIZE; i < c.classes; i += ROW_GROUP * VEC_SIZE) {
        STORE(T, gradient + i, 1, prefix_mask(c.classes - i), undefined ? (realv)(NAN) : ZERO);
    }
    realv blanks = ZERO;
    for (int i = id * VEC_SIZE; i < pairs; i += ROW_GROUP * VEC_SIZE) {
        const __global real *from_start = ROW(0, frame + 1) + i, *from_end = ROW(1, s.frames - frame) + i;
        const uint mask = prefix_mask(pairs - i), labels = prefix_mask(s.labels - i);
        const Wide of_blank = wide_exp((realv)(GET(log_probs + c.blank)));
        const Wide of_label = emissions(log_probs, READ(int, CLASSES(notes) + s.first + i, 1, labels));
        blanks += share_of(from_start, from_end, c.pairs, mask, of_blank, likelihood);
        STORE(real, shares + i, 1, labels,
              share_of(from_start + LABEL_PART, from_end + LABEL_PART, c.pairs, labels, of_label,
                       likelihood));
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    const real blank_share = sum_shares(horizontal_sum(blanks), shared);

    const real count = c.averaged ? (real)c.batch * MAX(s.labels, 1) : 1;
    const real scale = -(dloss ? GET(dloss + n * c.dloss_step) : 1) / count;
    if (id == 0 && pairs) PUT(gradient + c.blank, blank_share * scale);
    for (int i = id; i < pairs - 1; i += ROW_GROUP) {
        if (IS_FIRST(notes)[s.first + i]) {
            real sum = 0;
            for (int j = i; j >= 0; j = NEXT(notes)[s.first + j]) sum += shares[j];
            PUT(gradient + CLASSES(notes)[s.first + i], sum * scale);
        }
    }
}
