// Random integers, and the steps of drawing from weights. Element i takes all four words of counter i.

#include "pointwise/random.cl"
#include "include/fault.cl"
#include "cores/tasks.cl"

typedef struct {
    int count;
    Divisor per_row;
} Draws;

INLINE ulong as_number(Words words) { return (ulong)words.of[1] << 32 | words.of[0]; }

INLINE ulong2 random_bits(int i, const Words *seed, const Words *stream) {
    uint word[4];
    philox(word, i, 0, stream->of, seed->of);
    return (ulong2)((ulong)word[1] << 32 | word[0], (ulong)word[3] << 32 | word[2]);
}

// From `low` on, `span` values, where 0 stands for all. With `totals`, each row has its own span. A fraction
// of 128 bits is scaled to it, which favours no value by more than 2^-64.
KERNEL draw_integers(TENSOR(long, totals), __global Fault *fault, TENSOR(long, y), const Words low,
                     const Words span, const Words seed, const Words stream, const Draws d) {
    EACH_TASK(i, d.count) {
        const int row = quotient(i, d.per_row);
        const ulong own = totals ? *GUARDED(totals + totals_offset + row) : as_number(span);
        if (totals && !own) report_fault(fault, TOO_FEW_WEIGHTS, row, 1);
        const ulong2 bits = random_bits(i, &seed, &stream);
        const ulong middle = bits.hi * own, whole = mul_hi(bits.hi, own);
        const ulong scaled = middle + mul_hi(bits.lo, own) < middle ? whole + 1 : whole;
        y[y_offset + i] = as_number(low) + (own ? scaled : bits.hi);
    }
}

// A bad one counts as 0.
INLINE real weight_at(const __global T *weights, int i, const Draws *d, __global Fault *fault) {
    const real weight = GET(weights + i);
    if (IS_FINITE(weight) && weight >= 0) return weight;
    int row = i;
    const int column = divmod(&row, d->per_row);
    report_fault(fault, BAD_WEIGHT, column, row);
    return 0;
}

// Sums of integers are exact, so a weight of 0 takes no room among the running sums.
KERNEL round_weights(TENSOR(T, weights), TENSOR(T, largest), __global Fault *fault, TENSOR(long, y),
                     const float scale, const Draws d) {
    SEEK(weights), SEEK(largest), SEEK(y);
    EACH_TASK(i, d.count) {
        const real weight = weight_at(weights, i, &d, fault), most = GET(largest + quotient(i, d.per_row));
        y[i] = weight > 0 && IS_FINITE(most) ? (long)(weight / most * scale) : 0;
    }
}

// The largest of log(weight / e), for exponential e, are a draw without replacement (Efraimidis and Spirakis,
// 2006). A small e lets any weight win, so it needs more than the 24 bits of a uniform float.
KERNEL race_weights(TENSOR(T, weights), __global Fault *fault, TENSOR(real, scores), const Words seed,
                    const Words stream, const Draws d) {
    SEEK(weights), SEEK(scores);
    EACH_TASK(i, d.count) {
        const real weight = weight_at(weights, i, &d, fault);
        const real fraction = (real)(random_bits(i, &seed, &stream).hi | 1) * 0x1p-64f;
        const real wait = -log1p(-MIN(fraction, 0x1.fffffep-1f));
        scores[i] = weight > 0 ? log(weight) - log(wait) : -INFINITY;
    }
}

// The count is that of the rows, each of which has its winning scores in descending order.
KERNEL check_winners(TENSOR(real, scores), __global Fault *fault, TENSOR(long, winners), const Draws d) {
    EACH_TASK(row, d.count) {
        const real last = scores[scores_offset + (row + 1) * d.per_row.value - 1];
        if (!IS_FINITE(last)) report_fault(fault, TOO_FEW_WEIGHTS, row, d.per_row.value);
    }
}
